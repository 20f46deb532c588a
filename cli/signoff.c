#include <stdio.h>
#include <stdlib.h>

#include "cli/cases.h"
#include "cli/probe.h"
#include "cli/search.h"
#include "core/words.h"
#include "reports/compare/compare.h"

enum { DEFAULT_RUNS = 1000, DEFAULT_SEED = 1 };

typedef struct signoff {
    afz_run run;
    afz_probe_report probe;
    afz_case_list corpus[2], timed; /* by afz_device: the long cases would take a CPU hours */
} signoff;

static bool take_seed(void *seed, const afz_run_record *record, afz_error *error) {
    (void)error;
    *(uint64_t *)seed = record->seed;
    return true;
}

/* The baseline's seed gives its cases again. */
static bool choose_seed(afz_run *run, afz_error *error) {
    const afz_options *o = run->options;
    const afz_record_reader reader = {.on_run = take_seed, .state = &run->seed};
    run->seed = DEFAULT_SEED;
    if (o->baseline && !afz_records_load(&reader, o->baseline, error)) return false;
    if (o->seed >= 0) run->seed = (uint64_t)o->seed;
    return true;
}

/* A mistake must not wait for the end of the run, so the baseline is first held against itself. */
static bool check_baseline(const afz_options *o, afz_error *error) {
    if (!o->baseline)
        return !(o->pair_count || o->only || o->margin) ||
               afz_fail(error, "--pair, --only and --margin need --baseline RUN");
    const afz_compare_request request = {
        .before = o->baseline, .after = o->baseline, .only = o->only, .margins = o->margin};
    afz_comparison *comparison = afz_comparison_make(&request, error);
    const bool made = comparison;
    afz_comparison_free(comparison);
    return made;
}

/* Each variant of each GPU kernel but the planted faults, or else the model; then the user's. */
static bool select_kernels(afz_run *run, afz_error *error) {
    static afz_declared shipped[AFZ_MAX_SUBJECTS];
    const afz_options *o = run->options;
    const afz_worker_options worker = {.compile_timeout = o->compile_timeout};
    const char *selectors[AFZ_MAX_SUBJECTS + AFZ_MAX_SELECTORS];
    char model[AFZ_NAME_SIZE] = "model/";
    int count = 0;
    if (o->model) {
        afz_append(model, sizeof model, "%s", o->model);
        selectors[count++] = model;
    } else {
        if (!afz_run_has_gpu(run, error))
            return afz_fail(error, "signoff needs a GPU, or --model: %s", error->text);
        const int all = afz_worker_select(shipped, "!(planted/*)", &worker, error);
        if (!all) return false;
        for (const afz_declared *d = shipped; d < shipped + all; d++)
            if (d->device == AFZ_CUDA && (d->variant >= 0 || !d->variant_count))
                selectors[count++] = d->name;
    }
    for (int i = 0; i < o->kernel_count; i++) selectors[count++] = o->kernels[i];
    return afz_run_select(run, selectors, count, error);
}

static bool prepare(signoff *s, afz_error *error) {
    const afz_options *o = s->run.options;
    if (!o->arch) return afz_fail(error, "signoff needs the expected profile: --arch NAME|FILE");
    if (o->operand_count)
        return afz_fail(error, "signoff takes no cases; it runs the whole corpus");
    if (!(check_baseline(o, error) && choose_seed(&s->run, error) &&
          select_kernels(&s->run, error) &&
          afz_cases_given(&s->corpus[AFZ_CPU], o, "quick", error) &&
          afz_cases_given(&s->corpus[AFZ_CUDA], o, ".", error) &&
          afz_cases_given(&s->timed, o, "timing", error) && afz_probe_run(&s->probe, o, error)))
        return false;
    s->run.probe = s->probe.text;
    s->run.probe_failed = s->probe.failed;
    char path[PATH_MAX] = "";
    if (!afz_run_open(&s->run, error)) return false;
    afz_append(path, sizeof path, "%s/measured.profile", s->run.folder.path);
    return afz_text_save(path, s->probe.text, error);
}

/* A small card gets the cases that it has the memory for. */
static void add_fitting(afz_case_list *fitting, const afz_case_list *list, const afz_run *run,
                        const afz_subject *subject) {
    for (const afz_listed *listed = list->of; listed < list->of + list->count; listed++) {
        afz_case c;
        afz_error why;
        afz_listed_case(&c, listed, subject);
        if (afz_case_fits(&c, &run->machines[subject->declared.device], &why))
            fitting->of[fitting->count++] = *listed;
        else
            fprintf(stderr, "attnfuzz: %s: leaving out %s: %s\n", subject->declared.name,
                    listed->text, why.text);
    }
}

/* One worker takes both lists. The timed cases go first, as a case that comes again is not run. */
static bool run_corpus(signoff *s, const afz_subject *subject, afz_error *error) {
    const afz_case_list *corpus = &s->corpus[subject->declared.device];
    afz_case_list fitting = {
        .of = calloc((size_t)s->timed.count + corpus->count, sizeof *corpus->of)};
    if (!fitting.of) return afz_fail(error, "out of memory");
    add_fitting(&fitting, &s->timed, &s->run, subject);
    for (int i = 0; i < fitting.count; i++) fitting.of[i].timed = true;
    add_fitting(&fitting, corpus, &s->run, subject);
    const bool fine = afz_cases_run(&fitting, &s->run, subject, false, error);
    free(fitting.of);
    return fine;
}

static bool try_kernel(signoff *s, int number, afz_error *error) {
    afz_run *run = &s->run;
    const afz_subject *subject = &run->subjects[number];
    const double runs = run->options->runs;
    const afz_campaign plan = {.seed = run->seed, .runs = runs > 0 ? (int64_t)runs : DEFAULT_RUNS};
    const double start = afz_seconds();
    if (!run_corpus(s, subject, error)) return false;
    const double middle = afz_seconds();
    if (afz_interrupted) return true;
    if (!afz_search(run, subject, &plan, "", error)) return false;
    fprintf(stderr, "%d of %d, %s: corpus %.1f s, fuzzing %.1f s\n", number + 1, run->subject_count,
            subject->declared.name, middle - start, afz_seconds() - middle);
    return true;
}

static int sign_off(const afz_options *options) {
    afz_options shrinking = *options;
    shrinking.shrink = true;
    signoff s = {.run.options = &shrinking};
    afz_error error;
    bool fine = prepare(&s, &error);
    for (int i = 0; fine && i < s.run.subject_count && !afz_interrupted; i++)
        fine = try_kernel(&s, i, &error);
    afz_cases_free(&s.corpus[AFZ_CPU]);
    afz_cases_free(&s.corpus[AFZ_CUDA]);
    afz_cases_free(&s.timed);
    int status = afz_run_end(&s.run, fine ? NULL : &error);
    if (status != AFZ_EXIT_ERROR && options->baseline) {
        putchar('\n');
        status =
            (int)afz_imax(status, afz_compare_runs(options->baseline, s.run.folder.path, options));
    }
    if (status != AFZ_EXIT_ERROR)
        printf("\n%s as %s\n", status ? "NOT SIGNED OFF" : "signed off", options->arch);
    return status;
}

const afz_command afz_signoff_command = {
    .name = "signoff",
    .summary = "validate a card: probe, corpus, fuzzing and timing in one report",
    .options = " kernel output known arch model baseline only pair margin runs seed timeout "
               "compile-timeout min-judged ",
    .usage = "[-k KERNEL]... --arch EXPECTED [--baseline RUN]",
    .examples = "  attnfuzz signoff --arch hopper -k ./mine.so -o before\n"
                "  attnfuzz signoff --arch hopper -k ./mine.so --baseline before\n"
                "  attnfuzz signoff --arch hopper --model proposal.profile\n",
    .run = sign_off,
};
