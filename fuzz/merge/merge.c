#include "fuzz/merge/merge.h"

#include <libgen.h>
#include <sys/stat.h>

#include "fuzz/merge/kin.h"
#include "fuzz/merge/move.h"
#include "fuzz/merge/roll.h"
#include "fuzz/seen.h"

struct afz_merge {
    const char *const *runs;
    int count;
    afz_run_record header; /* its strings are its own */
    afz_error absent;
    afz_roll roll;
    afz_kin kin;
    afz_seen parts;   /* the runs and shards so far */
    afz_seen failing; /* each kernel, with the reasons of the known findings that it met */

    /* Of the run that is being read. */
    int source;
    char folder[PATH_MAX];
    uint64_t part; /* a hash of its first line, until its first trial has been read */
    uint64_t seed;
    int first_shard; /* of its own, in the roll */

    afz_folder *merged;
    uint64_t setting; /* of the last line that described a run there */
};

/* The texts of a run's first line. */
enum { TEXTS = 7 };
static const char **text_of(afz_run_record *run, int index) {
    const char **const texts[TEXTS] = {&run->version, &run->command, &run->gpu,  &run->driver,
                                       &run->mpfr,    &run->arch,    &run->probe};
    return texts[index];
}

static uint64_t fold(uint64_t hash, const char *text) {
    return afz_mix(hash + afz_text_hash(text ? text : ""));
}

/* A hash of the machine and the command. Runs that have one need only one line to describe them. */
static uint64_t setting_of(afz_run_record run) {
    uint64_t hash = run.probe_failed;
    for (int i = 0; i < TEXTS; i++) hash = fold(hash, *text_of(&run, i));
    return hash;
}

static uint64_t known_key(const char *kernel, const char *reason) {
    return fold(fold(0, kernel), reason);
}

static bool keep_header(afz_merge *m, afz_run_record run) {
    bool kept = true;
    m->header = (afz_run_record){.seed = run.seed, .probe_failed = run.probe_failed};
    for (int i = 0; i < TEXTS; i++)
        if (*text_of(&run, i)) kept &= !!(*text_of(&m->header, i) = strdup(*text_of(&run, i)));
    m->header.started = run.started ? strdup(run.started) : NULL;
    m->setting = setting_of(run);
    return kept;
}

static bool survey_run(void *state, const afz_run_record *run, afz_error *error) {
    afz_merge *m = state;
    if (!m->setting && !keep_header(m, *run)) return afz_fail(error, "out of memory");
    m->part = fold(fold(setting_of(*run) + run->seed, run->shard), run->started);
    m->seed = run->seed;
    m->first_shard = m->roll.count;
    return afz_roll_add(&m->roll, run->shard, afz_folder_is_finished(m->folder), error);
}

/* A run is known by its first line and first trial, and a shard, even inside a merged run, by its
 * seed and first kernel. */
static bool is_first_sight(afz_merge *m, const afz_trial_record *first) {
    bool fresh = afz_seen_add(&m->parts, fold(fold(m->part, first->kernel), first->case_text));
    for (int i = m->first_shard; i < m->roll.count; i++) {
        const afz_shard shard = m->roll.entries[i].shard;
        const uint64_t key =
            afz_mix(afz_mix(m->seed) + (uint64_t)shard.count) + (uint64_t)shard.index;
        fresh &= afz_seen_add(&m->parts, fold(key, first->kernel));
    }
    return fresh;
}

static bool survey_trial(void *state, const afz_trial_record *trial, afz_error *error) {
    afz_merge *m = state;
    if (m->part && !is_first_sight(m, trial))
        return afz_fail(error, "this %s is given twice, so its cases would count twice",
                        m->first_shard < m->roll.count ? "shard (N/N is 0/N)" : "run");
    m->part = 0;
    if (trial->known) afz_seen_add(&m->failing, known_key(trial->kernel, trial->known));
    return trial->result.verdict != AFZ_FAIL || trial->known ||
           afz_kin_add(&m->kin, trial, m->source, error);
}

static bool read_all(afz_merge *m, const afz_record_reader *reader, afz_error *error) {
    for (m->source = 0; m->source < m->count; m->source++) {
        const char *run = m->runs[m->source];
        char path[PATH_MAX];
        struct stat status;
        snprintf(path, sizeof path, "%s", run);
        const bool is_folder = stat(run, &status) == 0 && S_ISDIR(status.st_mode);
        snprintf(m->folder, sizeof m->folder, "%s", is_folder ? run : dirname(path));
        if (!afz_records_load(reader, run, error)) return false;
    }
    return true;
}

afz_merge *afz_merge_read(const char *const *runs, int count, afz_error *error) {
    afz_merge *m = calloc(1, sizeof *m);
    if (!m) return afz_error_set(error, "out of memory"), NULL;
    m->runs = runs;
    m->count = count;
    if (!read_all(m, &(afz_record_reader){survey_run, survey_trial, m, NULL}, error)) {
        afz_merge_free(m);
        return NULL;
    }
    afz_kin_group(&m->kin);
    afz_roll_call(&m->absent, &m->roll);
    m->header.shard = afz_roll_text(&m->roll);
    m->header.missing = *m->absent.text ? m->absent.text : NULL;
    return m;
}

const afz_run_record *afz_merge_header(const afz_merge *merge) {
    return &merge->header;
}

static bool copy_run(void *state, const afz_run_record *run, afz_error *error) {
    afz_merge *m = state;
    if (setting_of(*run) == m->setting) return true;
    m->setting = setting_of(*run);
    afz_run_record line = *run;
    line.shard = line.missing = NULL; /* the first line has them all */
    return afz_folder_add_run(m->merged, &line, error);
}

/* A known finding is fixed only if no run met it. A failure that a running shard has added since
 * the survey stays as it is. */
static bool copy_trial(void *state, const afz_trial_record *trial, afz_error *error) {
    afz_merge *m = state;
    if (trial->fixed && afz_seen_has(&m->failing, known_key(trial->kernel, trial->fixed)))
        return true;
    const bool is_new = trial->result.verdict == AFZ_FAIL && !trial->known;
    const afz_strain *head = is_new ? afz_kin_head(&m->kin, trial) : NULL;
    afz_trial_record line = *trial;
    if (head) line.signature = head->signature;
    if (head && (head->source != m->source || head->offset != trial->offset)) {
        line.finding = line.needs = line.replay = line.script = NULL;
        line.explanation = line.conditions = line.traceback = NULL;
    }
    return line.finding ? afz_finding_move(m->merged, &line, m->folder, error)
                        : afz_folder_add(m->merged, &line, error);
}

bool afz_merge_write(afz_merge *merge, afz_folder *folder, afz_error *error) {
    merge->merged = folder;
    return read_all(merge, &(afz_record_reader){copy_run, copy_trial, merge, NULL}, error);
}

void afz_merge_free(afz_merge *merge) {
    if (!merge) return;
    for (int i = 0; i < TEXTS; i++) free((char *)*text_of(&merge->header, i));
    free((char *)merge->header.started);
    free((char *)merge->header.shard);
    afz_roll_free(&merge->roll);
    afz_kin_free(&merge->kin);
    afz_seen_free(&merge->parts);
    afz_seen_free(&merge->failing);
    free(merge);
}
