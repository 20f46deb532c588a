/* Runs a list of cases on each kernel. */
#include <stdlib.h>

#include "cli/cases.h"
#include "fuzz/cost.h"
#include "fuzz/seen.h"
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

static bool all_fit_in_memory(const afz_case_list *list, const afz_run *run, bool timed,
                              afz_error *error) {
    for (const afz_subject *s = run->subjects; s < run->subjects + run->subject_count; s++)
        for (int i = 0; i < list->count; i++) {
            afz_case c;
            afz_listed_case(&c, &list->of[i], s);
            afz_machine share = run->machines[s->declared.device];
            const afz_crew crew = afz_run_crew(run, s, timed);
            share.memory /= fmin(afz_crew_sharing(&crew, s), list->count);
            if (!afz_case_fits(&c, &share, error))
                return afz_fail(error, "%s: %s", error->text, list->of[i].text);
        }
    return true;
}

/* One kernel's way through a list. */
typedef struct pass {
    const afz_case_list *list;
    afz_ledger *ledger;
    bool timed;
    afz_turns turns;
    afz_seen tried;
    int next;
    int last_lane; /* that took a case; the calls of a sequence must meet in one process */
    const afz_listed *wanted; /* the next case to start, if it has been looked for */
    afz_case c;
    afz_case running[]; /* in each lane */
} pass;

static bool note_recorded(void *state, const afz_trial_record *trial, afz_error *error) {
    (void)error;
    pass *p = state;
    if (!trial->fixed && strcmp(trial->kernel, p->ledger->subject->declared.name) == 0)
        afz_seen_add(&p->tried, afz_text_hash(trial->case_text));
    return true;
}

static void find_wanted(pass *p) {
    while (!p->wanted && p->next < p->list->count) {
        const afz_listed *listed = &p->list->of[p->next++];
        afz_listed_case(&p->c, listed, p->ledger->subject);
        if (afz_seen_add(&p->tried, afz_case_hash(&p->c)) || listed->in_sequence)
            p->wanted = listed;
    }
}

/* Starts the next case that is wanted, if there is one, and looks for another while it runs. */
static bool start_trial(void *state, int lane, afz_error *error) {
    pass *p = state;
    find_wanted(p);
    if (!p->wanted || afz_interrupted) return true;
    if (p->wanted->in_sequence && !p->wanted->starts_sequence && p->last_lane != lane) return true;
    if (p->wanted->starts_sequence) afz_worker_stop(&p->turns.lanes[lane].worker);
    p->last_lane = lane;
    p->running[lane] = p->c;
    const bool timed = p->timed || p->wanted->timed;
    p->wanted = NULL;
    if (!afz_turns_submit(&p->turns, lane, &p->c, timed, error)) return false;
    find_wanted(p);
    return true;
}

/* Only a failure needs the worker again, so any other result is recorded during the next trial. */
static bool finish_trial(void *state, int lane, afz_error *error) {
    pass *p = state;
    afz_worker *worker = &p->turns.lanes[lane].worker;
    const afz_case c = p->running[lane];
    afz_result result;
    if (!afz_worker_collect(&result, worker, error)) return false;
    const bool going = result.verdict == AFZ_FAIL || start_trial(p, lane, error);
    afz_progress("%s: case %d of %d, %lld failed", worker->subject->declared.name, p->next,
                 p->list->count, (long long)p->ledger->failures);
    return afz_ledger_add(p->ledger, worker, &c, &result, error) && going;
}

bool afz_cases_run(const afz_case_list *list, afz_run *run, const afz_subject *subject, bool timed,
                   afz_error *error) {
    static afz_ledger ledger;
    afz_run_ledger(&ledger, run, subject);
    if (run->options->shrink) ledger.domain = &subject->domain;
    const afz_crew crew = afz_run_crew(run, subject, timed);
    pass *p = malloc(sizeof *p + sizeof *p->running * (size_t)crew.count);
    if (!p) return afz_fail(error, "out of memory");
    *p = (pass){.list = list,
                .ledger = &ledger,
                .timed = timed,
                .turns = {.start = start_trial, .finish = finish_trial, .state = p}};
    const afz_record_reader reader = {.on_trial = note_recorded, .state = p};
    const bool fine =
        (!run->options->resume || afz_records_load(&reader, run->folder.path, error)) &&
        afz_turns_open(&p->turns, subject, &crew, error) && afz_turns_take(&p->turns, error);
    afz_turns_close(&p->turns);
    afz_seen_free(&p->tried);
    free(p);
    return fine && afz_ledger_close(&ledger, error);
}

static bool save_tensors(const afz_case_list *list, const afz_run *run, afz_error *error) {
    const afz_options *o = run->options;
    if (list->count != 1 || (o->kernel_count && run->subject_count != 1))
        return afz_fail(error, "--save-tensors takes one case, and at most one kernel");
    /* With no kernel named, the vectors are for the case as it is, under the default contract. */
    const afz_subject *subject = o->kernel_count ? run->subjects : NULL;
    afz_verify_options options = afz_options_verifying(o);
    if (subject) {
        options.contract = subject->declared.contract;
        options.conventions = subject->declared.conventions;
    }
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
                all_fit_in_memory(&list, &run, timed, &error) &&
                (!options->save_tensors || save_tensors(&list, &run, &error)) &&
                afz_run_open(&run, &error);
    for (int i = 0; fine && i < run.subject_count; i++)
        fine = afz_cases_run(&list, &run, &run.subjects[i], timed, &error);
    afz_cases_free(&list);
    return afz_run_end(&run, fine ? NULL : &error);
}
