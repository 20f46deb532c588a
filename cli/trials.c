/* Runs a list of cases on each kernel. */
#include <search.h>
#include <stdlib.h>

#include "cli/cases.h"
#include "fuzz/cost.h"
#include "runner/captured.h"
#include "runner/golden.h"

/* Fitting may multiply a case's sizes, as when 65,536 tiny heads meet a kernel that needs long
 * rows. Then it gives up batch entries and heads, as far as the domain lets it. */
static void restrain(afz_case *fitted, const afz_case *given, const afz_domain *domain) {
    const afz_machine any = {.memory = INFINITY};
    const double allowed = fmax(4 * afz_case_cost(given, &any), 1);
    for (int heads = 0; heads < 2 && afz_case_cost(fitted, &any) > allowed;) {
        afz_case smaller = *fitted;
        afz_error why;
        if (heads) smaller.hkv = (smaller.hkv + 1) / 2;
        if (heads) smaller.hq = (smaller.hq + 1) / 2;
        if (!heads) smaller.b = (smaller.b + 1) / 2;
        if (afz_domain_fit(&smaller, domain, &why) &&
            afz_case_cost(&smaller, &any) < afz_case_cost(fitted, &any))
            *fitted = smaller;
        else
            heads++;
    }
}

void afz_listed_case(afz_case *c, const afz_listed *listed, const afz_subject *subject) {
    afz_error why;
    afz_case_parse(c, NULL, listed->text, &why);
    afz_case fitted = *c;
    if (subject && *c->tensors) afz_captured_fit(c, &subject->domain);
    if (!subject || *c->tensors || !afz_domain_fit(&fitted, &subject->domain, &why)) return;
    if (!listed->fixed) restrain(&fitted, c, &subject->domain);
    for (const afz_key *key = afz_keys; key->name; key++)
        if ((listed->fixed & afz_key_bit(key)) && !afz_key_equal(key, c, &fitted)) return;
    *c = fitted;
}

static bool all_fit_in_memory(const afz_case_list *list, const afz_run *run, afz_error *error) {
    for (const afz_subject *s = run->subjects; s < run->subjects + run->subject_count; s++)
        for (int i = 0; i < list->count; i++) {
            afz_case c;
            afz_listed_case(&c, &list->of[i], s);
            afz_machine share = run->machines[s->declared.device];
            share.memory /= fmin(run->options->jobs, list->count);
            if (!afz_case_fits(&c, &share, error))
                return afz_fail(error, "%s: %s", error->text, list->of[i].text);
        }
    return true;
}

/* One kernel's way through a list. */
typedef struct pass {
    const afz_case_list *list;
    const char *kernel;
    void *tried; /* a tree of the hashes of the cases that it has had */
    int next;
    const void *last_lane; /* that took a case; the calls of a sequence must meet in one process */
    const afz_listed *wanted; /* the next case to start, if it has been looked for */
    afz_case c;
} pass;

typedef struct lane {
    afz_worker worker;
    afz_case c;
    bool busy;
} lane;

static int by_address(const void *a, const void *b) {
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static void keep_node(void *node) {
    (void)node;
}

/* Returns whether it is new. */
static bool note(pass *p, const char *text) {
    const void *hash = (const void *)afz_text_hash(text); /* NOLINT(performance-no-int-to-ptr) */
    return !tfind(hash, &p->tried, by_address) && tsearch(hash, &p->tried, by_address);
}

static bool note_recorded(void *state, const afz_trial_record *trial, afz_error *error) {
    (void)error;
    pass *p = state;
    if (!trial->fixed && strcmp(trial->kernel, p->kernel) == 0) note(p, trial->case_text);
    return true;
}

static void find_wanted(pass *p, const afz_subject *subject) {
    while (!p->wanted && p->next < p->list->count) {
        const afz_listed *listed = &p->list->of[p->next++];
        char text[AFZ_CASE_TEXT];
        afz_listed_case(&p->c, listed, subject);
        afz_case_format(text, &p->c);
        if (note(p, text) || listed->in_sequence) p->wanted = listed;
    }
}

/* Starts the next case that is wanted, if there is one, and looks for another while it runs. */
static bool start_trial(lane *l, pass *p, bool timed, afz_error *error) {
    find_wanted(p, l->worker.subject);
    if (!p->wanted || afz_interrupted) return true;
    if (p->wanted->in_sequence && !p->wanted->starts_sequence && p->last_lane != l) return true;
    if (p->wanted->starts_sequence) afz_worker_stop(&l->worker);
    p->last_lane = l;
    l->c = p->c;
    l->busy = true;
    p->wanted = NULL;
    if (!afz_worker_submit(&l->worker, &l->c, timed, error)) return false;
    find_wanted(p, l->worker.subject);
    return true;
}

/* Only a failure needs the worker again, so any other result is recorded during the next trial. */
static bool finish_trial(lane *l, pass *p, afz_ledger *ledger, bool timed, afz_error *error) {
    const afz_case c = l->c;
    afz_result result;
    l->busy = false;
    if (!afz_worker_collect(&result, &l->worker, error)) return false;
    const bool going = result.verdict == AFZ_FAIL || start_trial(l, p, timed, error);
    return afz_ledger_add(ledger, &l->worker, &c, &result, error) && going;
}

static bool take_turns(lane *lanes, int jobs, pass *p, afz_ledger *ledger, bool timed,
                       afz_error *error) {
    for (bool busy = true; busy;) {
        busy = false;
        for (lane *l = lanes; l < lanes + jobs; l++) {
            if (l->busy && !finish_trial(l, p, ledger, timed, error)) return false;
            if (!l->busy && !start_trial(l, p, timed, error)) return false;
            busy |= l->busy;
        }
        afz_progress("%s: case %d of %d, %lld failed", p->kernel, p->next, p->list->count,
                     (long long)ledger->failures);
    }
    return true;
}

bool afz_cases_run(const afz_case_list *list, afz_run *run, const afz_subject *subject, bool timed,
                   afz_error *error) {
    static afz_ledger ledger;
    afz_run_ledger(&ledger, run, subject);
    if (run->options->shrink) ledger.domain = &subject->domain;
    const int jobs = (int)run->options->jobs;
    lane *lanes = calloc((size_t)jobs, sizeof *lanes);
    if (!lanes) return afz_fail(error, "out of memory");
    for (int i = 0; i < jobs; i++) {
        lanes[i].worker.subject = subject;
        lanes[i].worker.options = run->worker;
    }
    pass p = {.list = list, .kernel = subject->declared.name};
    const afz_record_reader reader = {.on_trial = note_recorded, .state = &p};
    const bool fine =
        (!run->options->resume || afz_records_load(&reader, run->folder.path, error)) &&
        take_turns(lanes, jobs, &p, &ledger, timed, error);
    for (int i = 0; i < jobs; i++) afz_worker_stop(&lanes[i].worker);
    free(lanes);
    tdestroy(p.tried, keep_node);
    return fine && afz_ledger_close(&ledger, error);
}

static bool save_tensors(const afz_case_list *list, const afz_run *run, afz_error *error) {
    const afz_options *o = run->options;
    if (list->count != 1 || (o->kernel_count && run->subject_count != 1))
        return afz_fail(error, "--save-tensors takes one case, and at most one kernel");
    /* With no kernel named, the vectors are for the case as it is, under the default contract. */
    const afz_subject *subject = o->kernel_count ? run->subjects : NULL;
    const afz_verify_options options = {
        .contract = subject ? subject->declared.contract : o->contract,
        .conventions = subject ? subject->declared.conventions : NULL,
        .profile = o->arch ? &o->profile : NULL,
        .tier = afz_options_mpfr_only(o) ? AFZ_TIER_MPFR : AFZ_TIER_CPU};
    afz_case c;
    afz_listed_case(&c, list->of, subject);
    return afz_golden_save(o->save_tensors, &c, &options, error);
}

int afz_cases_command(const afz_options *options, const char *otherwise, bool timed) {
    afz_run run = {.options = options};
    afz_case_list list = {0};
    afz_error error;
    bool fine = afz_cases_given(&list, options, otherwise, &error) &&
                afz_run_select(&run, options->kernels, options->kernel_count, &error) &&
                all_fit_in_memory(&list, &run, &error) &&
                (!options->save_tensors || save_tensors(&list, &run, &error)) &&
                afz_run_open(&run, &error);
    for (int i = 0; fine && i < run.subject_count; i++)
        fine = afz_cases_run(&list, &run, &run.subjects[i], timed, &error);
    afz_cases_free(&list);
    return afz_run_end(&run, fine ? NULL : &error);
}
