/* The lines of results.jsonl: one that describes the run, then one for each trial. */
#ifndef AFZ_CORE_RECORD_H
#define AFZ_CORE_RECORD_H

#include <stdio.h>

#include "core/result.h"

enum { AFZ_RUN_FORMAT = 1, AFZ_RECORD_LINE = 1 << 20 /* bytes that hold any line */ };

/* JSON has no infinity. This stands for it in a field that is always a number. */
#define AFZ_RECORD_HUGE 1e300

/* The character for each value of a map's cell, and the key of each view. */
#define AFZ_RECORD_CELLS ".0123456789abcdefghijklmnopqrstuv"
#define AFZ_RECORD_VIEW(view) ((view) == AFZ_BY_HEAD ? "by_head" : "by_channel")

static inline double afz_bins_total(const uint64_t bins[AFZ_BINS]) {
    double total = 0;
    for (int bin = 0; bin < AFZ_BINS; bin++) total += (double)bins[bin];
    return total;
}

/* Strings are borrowed. One that is absent is NULL. */
typedef struct afz_run_record {
    const char *version, *command; /* of attnfuzz; `fuzz`, `check`, ... */
    const char *gpu, *driver, *mpfr, *arch, *started;
    uint64_t seed;
    const char *probe; /* of a sign-off: what `attnfuzz probe` prints */
    bool probe_failed;
    const char *shard;   /* "I/N"; of a merged run, each of its shards, with spaces between */
    const char *missing; /* of a merged run: words on the shards that it lacks */
} afz_run_record;

typedef struct afz_trial_record {
    const char *kernel, *case_text;
    const char *contract; /* only in a kernel's first line and in findings */
    afz_result result;    /* `saw` and `launches` are not stored */

    /* Only for a failure. */
    const char *signature; /* equal for failures with one cause */
    const char *known;     /* the reason, if the known-findings file expects this failure */

    /* Only in the one line of each cause that stands for it; in a fuzz run that line comes first,
     * and holds the shrunk case. */
    const char *finding; /* its file, from the run's folder: findings/NAME.case */
    const char *needs;   /* what a case needs to fail so, in words */
    const char *replay;  /* the command that repeats it, quoted for a shell */
    int earlier_calls;   /* calls that the file holds before the failing one */
    bool shrunk;         /* the case is not the search's own, which the next line has */

    /* The reason of a known finding that did not fail in this run; on the kernel's last line. */
    const char *fixed;

    /* Only for a failure, and as a rule only in the line that stands for its cause. */
    const char *explanation; /* what the kernel computes instead */
    const char *conditions;  /* as in "only when nk % 64 != 0" */
    const char *script;      /* the path of a reproduction in PyTorch */
    const char *traceback;   /* a Python kernel's, of many lines; the last 64 KiB are kept */

    int64_t offset; /* of its line in the file; set by the reader */
} afz_trial_record;

/* Each makes one line, with its line end, to be freed; NULL if memory ran out. Bytes that are not
 * UTF-8 do not make it fail. */
char *afz_run_record_line(const afz_run_record *run);
char *afz_trial_record_line(const afz_trial_record *trial);

/* A callback returns false, with a message, to stop the reading. */
typedef struct afz_record_reader {
    bool (*on_run)(void *state, const afz_run_record *run, afz_error *error);
    bool (*on_trial)(void *state, const afz_trial_record *trial, afz_error *error);
    void *state;
    bool *torn; /* may be NULL; set if the last line was cut short */
} afz_record_reader;

/* Reads in constant memory. A last line that was cut short, as by a kill or a full disk, is left
 * out. `name` is for messages. */
bool afz_records_read(const afz_record_reader *reader, FILE *file, const char *name,
                      afz_error *error);

/* The same, from a run's folder or its results.jsonl. */
bool afz_records_load(const afz_record_reader *reader, const char *path, afz_error *error);

#endif
