#include "fuzz/triage/group.h"

#define COVERING_BUDGET 2.0 /* in the seconds of afz_case_cost */
/* Unshrunk failures that no explanation covers are looked into until so many in a row have shown
 * nothing new. */
enum { MOST_IDLE_INQUIRIES = 3 };

static bool is_explained(const afz_ledger *ledger, int cause) {
    return afz_diagnosis_name(&ledger->diagnoses[cause]) != NULL;
}

static const afz_cause *covering_cause(const afz_ledger *ledger, afz_lab *lab, const afz_case *c) {
    int first = 0;
    while (first < ledger->cause_count && !is_explained(ledger, first)) first++;
    lab->budget = COVERING_BUDGET;
    afz_specimen *s = first < ledger->cause_count ? afz_lab_show(lab, c, 0) : NULL;
    const afz_cause *cause = NULL;
    for (int i = first; s && s->exhibit.result.verdict == AFZ_FAIL && i < ledger->cause_count; i++)
        if (!cause && afz_diagnosis_covers(&ledger->diagnoses[i], lab, s))
            cause = &ledger->causes[i];
    afz_specimen_free(s);
    return cause;
}

static int accounting_cause(const afz_ledger *ledger, const afz_case *c, const afz_result *result,
                            bool explained_too) {
    const afz_trait_set traits = afz_traits_of(c);
    for (int i = 0; i < ledger->cause_count; i++)
        if ((explained_too || !is_explained(ledger, i)) &&
            afz_cause_explains(&ledger->causes[i], traits, result))
            return i;
    return -1;
}

const afz_cause *afz_group_failure(const afz_ledger *ledger, afz_lab *lab, const afz_case *c,
                                   const afz_result *result) {
    const bool by_explanation = !ledger->domain && afz_is_wrong_value(result->kind);
    const bool is_full = ledger->cause_count == AFZ_MAX_CAUSES;
    const afz_cause *cause = by_explanation ? covering_cause(ledger, lab, c) : NULL;
    if (cause || (by_explanation && ledger->idle_inquiries < MOST_IDLE_INQUIRIES && !is_full))
        return cause;
    int found = accounting_cause(ledger, c, result, ledger->domain);
    if (found < 0 && by_explanation) found = accounting_cause(ledger, c, result, true);
    return found >= 0 ? &ledger->causes[found]
           : is_full  ? &ledger->causes[AFZ_MAX_CAUSES - 1]
                      : NULL;
}

static int signed_alike(const afz_ledger *ledger, const char *signature) {
    for (int i = 0; i < ledger->cause_count; i++)
        if (strcmp(ledger->causes[i].signature, signature) == 0) return i;
    return -1;
}

static int needing_alike(const afz_ledger *ledger, const afz_finding *f) {
    const afz_trait_set traits = afz_traits_of(afz_calls_last(&f->calls));
    for (int i = 0; i < ledger->cause_count; i++)
        if (afz_causes_are_one(&ledger->causes[i], &f->cause, traits)) return i;
    return signed_alike(ledger, f->cause.signature);
}

static void sign_with(afz_cause *cause, const char *name, const afz_ledger *ledger) {
    afz_append(cause->signature, sizeof cause->signature, "-%s", name);
    if (signed_alike(ledger, cause->signature) >= 0)
        afz_append(cause->signature, sizeof cause->signature, "-%d", ledger->findings + 1);
}

int afz_group_finding(afz_finding *finding, const afz_ledger *ledger, afz_lab *lab) {
    const bool shrunk = ledger->domain;
    const int alike = needing_alike(ledger, finding);
    /* To vary a crash or a hang is dear, and is done only where shrinking is. */
    const bool explicable =
        finding->cause.theme != AFZ_CHANCE && (shrunk || afz_is_wrong_value(finding->result.kind));
    if (!explicable || (shrunk && alike >= 0)) return alike;
    afz_explain(&finding->explanation, lab, &finding->calls, &finding->result,
                (afz_explain_options){.shrunk = shrunk});
    const afz_diagnosis *diagnosis = &finding->explanation.diagnosis;
    for (int i = 0; i < ledger->cause_count; i++)
        if (afz_diagnoses_agree(diagnosis, &ledger->diagnoses[i])) return i;
    if (shrunk) return -1;
    if (afz_diagnosis_name(diagnosis)) {
        sign_with(&finding->cause, afz_diagnosis_name(diagnosis), ledger);
        return -1;
    }
    return alike >= 0
               ? alike
               : accounting_cause(ledger, afz_calls_last(&finding->calls), &finding->result, false);
}
