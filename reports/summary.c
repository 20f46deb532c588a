#include "reports/summary.h"

#include <limits.h>
#include <stdlib.h>

#include "reports/probes.h"
#include "reports/words.h"

/* What keeps memory flat. docs/results.md states them. */
enum { MAX_RUNS = 8, MAX_KERNELS = 4096, MAX_FORMATS = 32 };
enum { MAX_REASONS = 64, MAX_FINDINGS = 1000, MAX_TIMED = 20000 };

typedef struct reading {
    afz_summary *summary;
    bool searched, from_file; /* the run is one of `fuzz`; of `verify` */
    bool torn;
} reading;

static bool count_name(afz_list *list, const char *name, int limit) {
    afz_counted *counted = afz_list_item(list, name, sizeof *counted, limit);
    if (counted) counted->count++;
    return counted;
}

static bool reason_add(afz_list *reasons, const afz_result *result) {
    char key[sizeof result->detail] = "";
    char *end = key;
    for (const char *at = result->detail; *at; at++) {
        const bool in_number = strchr("0123456789", *at) && (at == result->detail || at[-1] == ' ');
        if (in_number) at += strspn(at, "0123456789.e+-") - 1;
        *end++ = (char)(in_number ? '0' : *at);
    }
    afz_reason *reason = afz_list_item(reasons, key, sizeof *reason, MAX_REASONS);
    if (!reason) return false;
    if (reason->counted.count++ == 0) memcpy(reason->first, result->detail, sizeof reason->first);
    reason->varies |= strcmp(reason->first, result->detail) != 0;
    return true;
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

/* How much of a pattern a map can show. */
static int64_t map_detail(const afz_map *map) {
    return afz_imin(map->shape[2], AFZ_MAP_COLUMNS) * afz_imin(map->shape[3], AFZ_MAP_ROWS);
}

/* A finding is shown by the first line that stands for it, or else by its first line. */
static bool finding_add(afz_kernel_summary *kernel, const afz_trial_record *trial, bool shrinks) {
    const char *signature = trial->signature ? trial->signature : "";
    afz_finding *finding = afz_list_item(trial->known ? &kernel->known : &kernel->findings,
                                         signature, sizeof *finding, MAX_FINDINGS);
    if (!finding) return false;
    if (finding->count++ == 0 || (!finding->example.file && trial->finding)) {
        finding->example.shrunk = shrinks && trial->finding;
        if (!example_set(&finding->example, trial)) return false;
    }
    const int64_t best =
        afz_imax(map_detail(&finding->example.result.map), map_detail(&finding->widest.result.map));
    return map_detail(&trial->result.map) <= best ||
           example_set(&finding->widest,
                       &(afz_trial_record){.case_text = trial->case_text, .result = trial->result});
}

static bool timing_add(afz_summary *summary, const char *case_text, const afz_timed *timed) {
    if (timed->timing.samples <= 0) return true;
    if (summary->timings == MAX_TIMED) {
        summary->timings_left_out++;
        return true;
    }
    afz_timed_case *c = afz_list_item(&summary->timed, case_text, sizeof *c, INT_MAX);
    afz_timed *rows = c ? reallocarray(c->rows, (size_t)c->count + 1, sizeof *rows) : NULL;
    if (!rows) return false;
    c->rows = rows;
    rows[c->count++] = *timed;
    summary->timings++;
    return true;
}

static bool timings_add(afz_summary *summary, const afz_kernel_summary *kernel,
                        const afz_trial_record *trial) {
    const afz_result *r = &trial->result;
    const bool open = r->verdict == AFZ_INCONCLUSIVE;
    const afz_timed forward = {kernel, r->timing, afz_figure_of(&r->errors, AFZ_RELATIVE), open,
                               false};
    const afz_timed backward = {kernel, r->backward,
                                afz_figure_of(&r->gradient_errors, AFZ_RELATIVE), open, true};
    return timing_add(summary, trial->case_text, &forward) &&
           timing_add(summary, trial->case_text, &backward);
}

static void stretch(afz_reach *reach, int64_t size, bool first) {
    reach->least = first ? size : afz_imin(reach->least, size);
    reach->most = afz_imax(reach->most, size);
}

static void cover(afz_covered *covered, const afz_facets *facets, bool first) {
    stretch(&covered->nq, facets->nq, first);
    stretch(&covered->nk, facets->nk, first);
    stretch(&covered->d, facets->d, first);
    for (uint32_t left = facets->features; left; left &= left - 1)
        covered->features[__builtin_ctz(left)]++;
}

/* A search's cases make no sweep. */
static bool sort_trial(const reading *run, afz_kernel_summary *kernel,
                       const afz_trial_record *trial) {
    afz_summary *summary = run->summary;
    const afz_result *result = &trial->result;
    const afz_facets facets = afz_facets_of(trial->case_text);
    if (result->verdict != AFZ_INCONCLUSIVE)
        cover(&kernel->covered, &facets, afz_tally_judged(&kernel->total.all) == 1);
    if (!*facets.format || kernel->place >= AFZ_MAX_GROUPED_KERNELS) return true;
    afz_account *format =
        afz_list_item(&kernel->formats, facets.format, sizeof *format, MAX_FORMATS);
    if (!format || !afz_account_add(format, result, &facets) ||
        !count_name(&summary->formats, facets.format, MAX_FORMATS))
        return false;
    return run->searched || summary->timings_left_out ||
           afz_sweeps_add(&summary->sweeps, kernel->place, trial->case_text, &facets, result);
}

static bool trial_add(const reading *run, afz_kernel_summary *kernel,
                      const afz_trial_record *trial) {
    const afz_result *result = &trial->result;
    if (!kernel->contract && !replace(&kernel->contract, trial->contract)) return false;
    if (trial->fixed && !count_name(&kernel->fixed, trial->fixed, MAX_FINDINGS)) return false;
    if (afz_is_no_trial(trial)) return true;
    run->summary->trials++;
    if (!afz_account_add(&kernel->total, result, NULL)) return false;
    if (result->verdict == AFZ_DECLINED) return reason_add(&kernel->declines, result);
    if (!sort_trial(run, kernel, trial)) return false;
    if (result->verdict == AFZ_FAIL) return finding_add(kernel, trial, run->searched);
    if (!timings_add(run->summary, kernel, trial)) return false;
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
    afz_list *kernels = &run->summary->kernels;
    const int before = kernels->count;
    afz_kernel_summary *kernel = afz_list_item(kernels, trial.kernel, sizeof *kernel, MAX_KERNELS);
    if (kernel && kernels->count > before) kernel->place = before;
    const bool ok = kernel && trial_add(run, kernel, &trial);
    free(shorter);
    return ok || afz_fail(error, "out of memory");
}

static bool on_run(void *state, const afz_run_record *record, afz_error *error) {
    reading *run = state;
    const char *command = record->command ? record->command : "";
    run->searched = strcmp(command, "fuzz") == 0 || strcmp(command, "demo") == 0 || record->probe;
    run->from_file = strcmp(command, "verify") == 0;
    run->summary->lacks_shards |= record->missing != NULL;
    return (count_name(&run->summary->runs, afz_run_words(record).text, MAX_RUNS) &&
            afz_probes_add(run->summary, record) &&
            (!record->missing || count_name(&run->summary->warnings, record->missing, MAX_RUNS))) ||
           afz_fail(error, "out of memory");
}

static bool still_fails(const afz_kernel_summary *kernel, const char *reason) {
    AFZ_EACH (afz_finding, finding, kernel->known)
        if (strcmp(finding->example.known, reason) == 0) return true;
    return false;
}

/* A shard, or one sitting of a resumed run, calls a finding fixed that another may have met. */
static bool settle_fixed(afz_kernel_summary *kernel) {
    afz_list claimed = kernel->fixed;
    bool ok = true;
    kernel->fixed = (afz_list){0};
    AFZ_EACH (afz_counted, reason, claimed)
        if (!still_fails(kernel, reason->name))
            ok = ok && count_name(&kernel->fixed, reason->name, MAX_FINDINGS);
    afz_list_free(&claimed, NULL);
    return ok;
}

bool afz_summary_add(afz_summary *summary, FILE *file, const char *name, afz_error *error) {
    reading run = {.summary = summary};
    const afz_record_reader reader = {on_run, on_trial, &run, &run.torn};
    if (!(file ? afz_records_read(&reader, file, name, error)
               : afz_records_load(&reader, name, error)))
        return false;
    bool ok = !run.torn || count_name(&summary->warnings, afz_torn_words(name).text, MAX_RUNS);
    for (int i = 0; i < summary->kernels.count; i++)
        ok = ok && settle_fixed(summary->kernels.items[i]);
    return ok || afz_fail(error, "out of memory");
}

afz_summary *afz_summary_read(const char *const *runs, int count, afz_error *error) {
    afz_summary *summary = calloc(1, sizeof *summary);
    bool ok = summary || afz_fail(error, "out of memory");
    for (int i = 0; ok && i < count; i++) ok = afz_summary_add(summary, NULL, runs[i], error);
    if (ok) return summary;
    afz_summary_free(summary);
    return NULL;
}

static void finding_release(void *item) {
    example_clear(&((afz_finding *)item)->example);
    example_clear(&((afz_finding *)item)->widest);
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
    afz_account_release(&kernel->total);
    afz_list_free(&kernel->formats, afz_account_release);
    afz_list_free(&kernel->declines, NULL);
    afz_list_free(&kernel->fixed, NULL);
}

void afz_summary_free(afz_summary *summary) {
    if (!summary) return;
    afz_list_free(&summary->runs, NULL);
    afz_list_free(&summary->probes, NULL);
    afz_list_free(&summary->warnings, NULL);
    afz_list_free(&summary->formats, NULL);
    afz_sweeps_free(&summary->sweeps);
    afz_list_free(&summary->kernels, kernel_release);
    afz_list_free(&summary->timed, timed_release);
    free(summary);
}

int64_t afz_summary_judged(const afz_summary *summary) {
    int64_t judged = 0;
    AFZ_EACH (afz_kernel_summary, kernel, summary->kernels)
        judged += afz_tally_judged(&kernel->total.all);
    return judged;
}

int64_t afz_summary_findings(const afz_summary *summary) {
    int64_t findings = afz_probes_failed(summary);
    AFZ_EACH (afz_kernel_summary, kernel, summary->kernels) findings += kernel->findings.count;
    return findings;
}
