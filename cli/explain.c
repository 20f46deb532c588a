#include <stdio.h>
#include <stdlib.h>

#include "cli/cases.h"
#include "core/words.h"
#include "fuzz/triage/declaration.h"
#include "fuzz/triage/inquiry.h"

enum { LABEL_WIDTH = 12, LINE_WIDTH = 80 };
#define GIVEN_CASE_BUDGET 30.0 /* in the seconds of afz_case_cost */

/* Prose, folded at spaces. */
static void print_row(const char *label, const char *text) {
    for (const int room = LINE_WIDTH - LABEL_WIDTH; *text; label = "") {
        const char *space = (int)strlen(text) > room ? memrchr(text, ' ', room + 1) : NULL;
        const int length = (int)(space ? (size_t)(space - text) : strlen(text));
        printf("  %-*s%.*s\n", LABEL_WIDTH - 2, label, length, text);
        text += length + (space != NULL);
    }
}

/* A case stays on one line, to be pasted. */
static void print_case(const char *label, const afz_case *c) {
    char text[AFZ_CASE_TEXT];
    afz_case_format(text, c);
    printf("  %-*s%s\n", LABEL_WIDTH - 2, label, strchr(text, ' ') + 1);
}

static bool print_keyword(void *state, const afz_word *word, afz_error *error) {
    (void)state, (void)error;
    printf(word->has_value ? "\n    %s=\"%s\"," : "\n    %s=True%s,", word->key,
           word->has_value ? word->value : "");
    return true;
}

static void print_declaration(const afz_declaration *found, const afz_subject *given, bool python) {
    const afz_declared *d = &found->subject.declared;
    printf("%s: %s, on %d cases\n", given->declared.name,
           found->has_contract ? "the tightest contract that it meets" : "it meets no contract",
           found->cases);
    if (found->has_contract && python) {
        afz_error unused;
        afz_words_read(d->conventions, print_keyword, NULL, &unused);
        printf("\n    contract=\"%s\",\n\n", d->contract);
    } else if (found->has_contract) {
        printf("\n    .conventions = \"%s\",\n    .contract = \"%s\",\n\n", d->conventions,
               d->contract);
    }
    print_row("declared",
              *given->declared.conventions ? given->declared.conventions : "no conventions");
    print_row("", *given->declared.contract ? given->declared.contract : "flash");
    if (!found->has_failure) return;
    print_case("fails on", &found->failure);
    print_row("failure", found->result.detail);
    print_row("next", "no declaration excuses that: give the case to attnfuzz explain");
}

static int explain_kernel(afz_lab *lab) {
    static afz_declaration found;
    if (!afz_declaration_find(&found, lab)) return AFZ_EXIT_ERROR;
    if (!found.cases) {
        afz_error_set(lab->error, "no case of %s could be judged; the last: %s",
                      found.subject.declared.name, lab->result.detail);
        return AFZ_EXIT_ERROR;
    }
    print_declaration(&found, lab->worker->subject, lab->worker->is_python);
    return found.has_failure ? AFZ_EXIT_FINDING : AFZ_EXIT_CLEAN;
}

/* Shrinking leads to one fault, and the case as it was given may have several. */
static bool has_more(afz_lab *lab, const afz_finding *f, const afz_calls *given) {
    const afz_diagnosis *diagnosis = &f->explanation.diagnosis;
    lab->budget = GIVEN_CASE_BUDGET;
    if (given->count > 1 || !afz_diagnosis_name(diagnosis)) return false;
    afz_specimen *s = afz_lab_show(lab, given->of, 0);
    const bool more = s && !afz_diagnosis_covers(diagnosis, lab, s);
    afz_specimen_free(s);
    return more;
}

static void print_finding(const afz_finding *f, const afz_calls *given) {
    const afz_explanation *said = &f->explanation;
    const afz_case *smallest = afz_calls_last(&f->calls);
    char text[400] = "";
    for (const afz_case *c = f->calls.of; c < smallest; c++) print_case("after", c);
    if (afz_case_differs(smallest, afz_calls_last(given))) print_case("smallest", smallest);
    print_row("cause", *said->cause ? said->cause : AFZ_UNEXPLAINED);
    if (said->cases)
        afz_append(text, sizeof text,
                   "%d cases fit that within the limit, and cannot fit attention", said->cases);
    print_row("evidence", text);
    print_row("when", said->conditions);
    if (*said->conditions) return;
    afz_cause_describe(text, sizeof text, &f->cause);
    print_row("needs", text);
}

static int explain_failure(afz_lab *lab, afz_run *run, const afz_calls *given) {
    static afz_ledger ledger;
    static afz_finding finding;
    const afz_subject *subject = lab->worker->subject;
    for (int i = 0; i < given->count; i++)
        if (!afz_lab_try(lab, &given->of[i])) return AFZ_EXIT_ERROR;
    const afz_result result = lab->result;
    if (result.verdict == AFZ_DECLINED || result.verdict == AFZ_INCONCLUSIVE) {
        afz_error_set(lab->error, "the case is %s by %s: %s", afz_verdict_names[result.verdict],
                      subject->declared.name, result.detail);
        return AFZ_EXIT_ERROR;
    }
    printf("%s %s\n", result.verdict == AFZ_PASS ? "PASS" : "FAIL", subject->declared.name);
    print_case("case", afz_calls_last(given));
    if (result.verdict == AFZ_PASS) {
        print_row("cause", "none: there is no failure to explain");
        return AFZ_EXIT_CLEAN;
    }
    print_row(afz_kind_names[result.kind], result.detail);
    fflush(stdout);
    afz_run_ledger(&ledger, run, subject);
    ledger.domain = *given->of->tensors ? NULL : lab->domain;
    finding = (afz_finding){.result = result};
    afz_inquire(&finding, &ledger, lab);
    afz_explain(&finding.explanation, lab, &finding.calls, &finding.result,
                (afz_explain_options){.shrunk = ledger.domain, .thorough = true});
    const bool more = has_more(lab, &finding, given);
    if (lab->broken) return AFZ_EXIT_ERROR;
    print_finding(&finding, given);
    if (more) print_row("also", "that is not all that is wrong in the case as it was given");
    return AFZ_EXIT_FINDING;
}

static bool is_one_case(const afz_case_list *list, afz_error *error) {
    for (int i = 1; i < list->count; i++)
        if (!list->of[i].in_sequence || list->of[i].starts_sequence)
            return afz_fail(error, "explain takes one case, not %d; check explains many",
                            list->count);
    return true;
}

static int explain_subject(afz_run *run, const afz_subject *subject, const afz_case_list *list,
                           afz_error *error) {
    static afz_calls calls;
    static afz_worker worker;
    worker = (afz_worker){.subject = subject, .options = run->worker};
    afz_lab lab = {.worker = &worker, &subject->domain, &afz_interrupted, error};
    calls.count = list->count;
    for (int i = 0; i < list->count; i++) afz_listed_case(&calls.of[i], &list->of[i], subject);
    const int status = !afz_worker_start(&worker, error) ? AFZ_EXIT_ERROR
                       : list->count                     ? explain_failure(&lab, run, &calls)
                                                         : explain_kernel(&lab);
    afz_worker_stop(&worker);
    return status;
}

static int explain(const afz_options *options) {
    afz_run run = {.options = options};
    afz_case_list list = {0};
    afz_error error;
    const bool ready =
        (options->kernel_count || afz_fail(&error, "explain needs a kernel: -k KERNEL")) &&
        (!options->operand_count ||
         (afz_cases_given(&list, options, NULL, &error) && is_one_case(&list, &error))) &&
        afz_run_select(&run, options->kernels, options->kernel_count, &error);
    int status = ready ? AFZ_EXIT_CLEAN : AFZ_EXIT_ERROR;
    for (int i = 0; status != AFZ_EXIT_ERROR && i < run.subject_count; i++) {
        if (i) putchar('\n');
        status = (int)afz_imax(status, explain_subject(&run, &run.subjects[i], &list, &error));
    }
    afz_cases_free(&list);
    free(run.subjects);
    return status == AFZ_EXIT_ERROR ? afz_complain(&error) : status;
}

const afz_command afz_explain_command = {
    .name = "explain",
    .summary = "say why a case fails, or which contract a kernel meets",
    .options = " kernel contract arch timeout compile-timeout ",
    .usage = "-k KERNEL [key=value... | FILE]",
    .examples = "  attnfuzz explain -k ./mine.so RUN/findings/mine-limit-window.case\n"
                "  attnfuzz explain -k planted/tail_unmasked nq=77 nk=333\n"
                "  attnfuzz explain -k ./mine.so          # its conventions and contract\n",
    .run = explain,
};
