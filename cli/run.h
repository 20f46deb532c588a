/* What the commands that make a run share: its kernels, its folder, its reports and its status. */
#ifndef AFZ_CLI_RUN_H
#define AFZ_CLI_RUN_H

#include "cli/cli.h"
#include "cli/devices.h"
#include "fuzz/triage/ledger.h"

/* All zero but `options`, it is ready for afz_run_select. */
typedef struct afz_run {
    const afz_options *options;
    afz_subject *subjects;
    int subject_count;
    afz_machine machines[2]; /* by afz_device; the GPU's is known once a kernel needs it */
    afz_worker_options worker;
    afz_devices devices;
    afz_known known;
    afz_folder folder;
    bool is_open;
    bool may_end_early; /* nothing that was asked for is lost if it is interrupted now */
    uint64_t seed;
    char shard[48];    /* empty unless the run is one */
    const char *probe; /* for the first line of a sign-off */
    bool probe_failed;
    char replay_options[1024];
    int last_findings; /* of the kernel that was fuzzed last */
    int64_t findings;  /* of all, once the run has ended */
} afz_run;

extern volatile sig_atomic_t afz_interrupted;

/* Reads the options, and loads the kernels that `selectors` name: with none, the built-in ones
 * that suit this machine. Nothing is written yet. */
bool afz_run_select(afz_run *run, const char *const *selectors, int count, afz_error *error);

bool afz_run_has_gpu(afz_run *run, afz_error *why_not);

/* Makes the folder. A run that is resumed without --seed takes the folder's. From here on Ctrl-C
 * ends the run in good order. */
bool afz_run_open(afz_run *run, afz_error *error);

/* Makes the folder, with this first line. */
bool afz_run_open_as(afz_run *run, const afz_run_record *record, afz_error *error);

/* With --devices, one worker for each GPU. Timings never share a GPU, or the CPU. */
afz_crew afz_run_crew(const afz_run *run, const afz_subject *subject, bool timed);

void afz_run_ledger(afz_ledger *ledger, afz_run *run, const afz_subject *subject);

/* Writes and prints the reports of a run that is open, frees the run, and returns the exit status.
 * `error` is NULL unless something broke. */
int afz_run_end(afz_run *run, const afz_error *error);

/* Replaces the progress line, a few times a second, if standard error is a terminal. */
AFZ_PRINTF(1) void afz_progress(const char *format, ...);
void afz_progress_clear(void);

#endif
