#include "reports/summary.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

/* What keeps memory flat. docs/results.md states them. */
enum { MAX_RUNS = 8, MAX_KERNELS = 4096, MAX_GROUPS = 64, MAX_FINDINGS = 1000, MAX_TIMED = 20000 };

typedef struct reading {
    afz_summary *summary;
    bool shrinks, from_file; /* the run is one of `fuzz`; of `verify` */
} reading;

static bool count_name(afz_list *list, const char *name, int limit) {
    afz_counted *counted = afz_list_item(list, name, sizeof *counted, limit);
    if (counted) counted->count++;
    return counted;
}

static void tally_add(afz_tally *tally, const afz_result *result) {
    tally->verdicts[result->verdict]++;
    if (result->verdict == AFZ_DECLINED) return;
    tally->worst = fmax(tally->worst, result->worst);
    tally->spread = fmax(tally->spread, result->spread);
    const afz_errors *errors = &result->errors;
    afz_errors_merge(&tally->errors, errors);
    afz_sample_add(&tally->bias, errors->outward / errors->ulp_sum);
    afz_sample_add(&tally->relative, sqrt(errors->error_squares / errors->exact_squares));
}

/* Adds a trial to the group that the case's word `key` names. */
static bool group_add(afz_list *groups, const char *text, const char *key,
                      const afz_result *result) {
    const char *word = strstr(text, key);
    if (!word) return true;
    word += strlen(key);
    char name[32] = "";
    const size_t length = strspn(word, "abcdefghijklmnopqrstuvwxyz0123456789_-");
    memcpy(name, word, length < sizeof name ? length : sizeof name - 1);
    afz_tally *group = afz_list_item(groups, name, sizeof *group, MAX_GROUPS);
    if (group) tally_add(group, result);
    return group;
}

static bool replace(char **text, const char *with) {
    free(*text);
    *text = with ? strdup(with) : NULL;
    return *text || !with;
}

static bool example_set(afz_example *example, const afz_trial_record *trial) {
    example->result = trial->result;
    example->earlier_calls = trial->earlier_calls;
    return replace(&example->case_text, trial->case_text) &&
           replace(&example->contract, trial->contract) && replace(&example->known, trial->known) &&
           replace(&example->file, trial->finding) && replace(&example->needs, trial->needs) &&
           replace(&example->replay, trial->replay) &&
           replace(&example->explanation, trial->explanation) &&
           replace(&example->conditions, trial->conditions) &&
           replace(&example->script, trial->script) &&
           replace(&example->traceback, trial->traceback);
}

static void example_clear(afz_example *example) {
    (void)example_set(example, &(afz_trial_record){0});
}

/* A finding is shown by the first line that stands for it, or else by its first line. */
static bool finding_add(afz_kernel_summary *kernel, const afz_trial_record *trial, bool shrinks) {
    const char *signature = trial->signature ? trial->signature : "";
    afz_finding *finding = afz_list_item(trial->known ? &kernel->known : &kernel->findings,
                                         signature, sizeof *finding, MAX_FINDINGS);
    if (!finding) return false;
    if (finding->count++ && (finding->example.file || !trial->finding)) return true;
    finding->example.shrunk = shrinks && trial->finding;
    return example_set(&finding->example, trial);
}

static bool timing_add(afz_summary *summary, afz_kernel_summary *kernel,
                       const afz_trial_record *trial) {
    if (summary->timings == MAX_TIMED) {
        summary->timings_left_out++;
        return true;
    }
    afz_timed_case *c = afz_list_item(&summary->timed, trial->case_text, sizeof *c, INT_MAX);
    afz_timed *rows = c ? reallocarray(c->rows, (size_t)c->count + 1, sizeof *rows) : NULL;
    if (!rows) return false;
    const afz_timing *timing = &trial->result.timing;
    c->rows = rows;
    rows[c->count++] = (afz_timed){kernel, *timing, trial->result.verdict == AFZ_INCONCLUSIVE};
    summary->timings++;
    kernel->timings++;
    return true;
}

static bool trial_add(const reading *run, afz_kernel_summary *kernel,
                      const afz_trial_record *trial) {
    const afz_result *result = &trial->result;
    const char *text = trial->case_text;
    if (!kernel->contract && !replace(&kernel->contract, trial->contract)) return false;
    if (trial->fixed && !count_name(&kernel->fixed, trial->fixed, MAX_FINDINGS)) return false;
    if (trial->fixed && result->verdict == AFZ_DECLINED) return true; /* a remark, not a trial */
    run->summary->trials++;
    tally_add(&kernel->all, result);
    if (result->verdict == AFZ_DECLINED)
        return count_name(&kernel->declines, result->detail, MAX_GROUPS);
    if (!group_add(&kernel->dtypes, text, " dtype=", result)) return false;
    if (!group_add(&kernel->families, text, " values=", result)) return false;
    if (result->verdict == AFZ_FAIL) return finding_add(kernel, trial, run->shrinks);
    if (result->timing.samples > 0 && !timing_add(run->summary, kernel, trial)) return false;
    const bool closer = !kernel->closest.case_text || result->worst > kernel->closest.result.worst;
    return !closer || example_set(&kernel->closest, trial);
}

/* Saved tensors have no input family or seed, though the text of every case ends with both. */
static bool on_trial(void *state, const afz_trial_record *record, afz_error *error) {
    const reading *run = state;
    afz_trial_record trial = *record;
    const char *family = run->from_file ? strstr(trial.case_text, " values=") : NULL;
    char *shorter = family ? strndup(trial.case_text, (size_t)(family - trial.case_text)) : NULL;
    if (shorter) trial.case_text = shorter;
    afz_kernel_summary *kernel =
        afz_list_item(&run->summary->kernels, trial.kernel, sizeof *kernel, MAX_KERNELS);
    const bool ok = kernel && trial_add(run, kernel, &trial);
    free(shorter);
    return ok || afz_fail(error, "out of memory");
}

static bool on_run(void *state, const afz_run_record *record, afz_error *error) {
    reading *run = state;
    const char *command = record->command ? record->command : "";
    run->shrinks = strcmp(command, "fuzz") == 0 || strcmp(command, "demo") == 0;
    run->from_file = strcmp(command, "verify") == 0;
    char *line = NULL;
    if (asprintf(&line, "attnfuzz %s, %s%s%s%s%s, seed %" PRIu64,
                 record->version ? record->version : "", record->gpu ? record->gpu : "CPU",
                 record->driver ? ", driver " : "", record->driver ? record->driver : "",
                 record->mpfr ? ", MPFR " : "", record->mpfr ? record->mpfr : "", record->seed) < 0)
        line = NULL;
    const bool ok = line && count_name(&run->summary->runs, line, MAX_RUNS);
    free(line);
    return ok || afz_fail(error, "out of memory");
}

bool afz_summary_add(afz_summary *summary, FILE *file, const char *name, afz_error *error) {
    reading run = {.summary = summary};
    return afz_records_read(&(afz_record_reader){on_run, on_trial, &run, NULL}, file, name, error);
}

static bool read_run(afz_summary *summary, const char *run, afz_error *error) {
    struct stat status;
    const bool is_folder = stat(run, &status) == 0 && S_ISDIR(status.st_mode);
    char path[PATH_MAX + sizeof "/results.jsonl"];
    snprintf(path, sizeof path, "%s%s", run, is_folder ? "/results.jsonl" : "");
    FILE *file = fopen(path, "re");
    if (!file) return afz_fail(error, "cannot read %s: %s", path, strerror(errno));
    const bool ok = afz_summary_add(summary, file, path, error);
    fclose(file);
    return ok;
}

afz_summary *afz_summary_read(const char *const *runs, int count, afz_error *error) {
    afz_summary *summary = calloc(1, sizeof *summary);
    bool ok = summary || afz_fail(error, "out of memory");
    for (int i = 0; ok && i < count; i++) ok = read_run(summary, runs[i], error);
    if (ok) return summary;
    afz_summary_free(summary);
    return NULL;
}

static void finding_release(void *item) {
    example_clear(&((afz_finding *)item)->example);
}

static void timed_release(void *item) {
    free(((afz_timed_case *)item)->rows);
}

static void kernel_release(void *item) {
    afz_kernel_summary *kernel = item;
    free(kernel->contract);
    example_clear(&kernel->closest);
    afz_list_free(&kernel->findings, finding_release);
    afz_list_free(&kernel->known, finding_release);
    afz_list_free(&kernel->dtypes, NULL);
    afz_list_free(&kernel->families, NULL);
    afz_list_free(&kernel->declines, NULL);
    afz_list_free(&kernel->fixed, NULL);
}

void afz_summary_free(afz_summary *summary) {
    if (!summary) return;
    afz_list_free(&summary->runs, NULL);
    afz_list_free(&summary->kernels, kernel_release);
    afz_list_free(&summary->timed, timed_release);
    free(summary);
}

int64_t afz_summary_judged(const afz_summary *summary) {
    int64_t judged = 0;
    AFZ_EACH (afz_kernel_summary, kernel, summary->kernels)
        judged += afz_tally_judged(&kernel->all);
    return judged;
}

int64_t afz_summary_findings(const afz_summary *summary) {
    int64_t findings = 0;
    AFZ_EACH (afz_kernel_summary, kernel, summary->kernels) findings += kernel->findings.count;
    return findings;
}
