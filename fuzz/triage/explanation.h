/* Says why a case fails, and when. */
#ifndef AFZ_FUZZ_TRIAGE_EXPLANATION_H
#define AFZ_FUZZ_TRIAGE_EXPLANATION_H

#include "core/case_file.h"
#include "fuzz/triage/cause.h"
#include "fuzz/triage/rounding.h"
#include "runner/explain_meanings.h"

/* What a kernel does in place of what it declares: a meaning, or a rounding, or neither. */
typedef struct afz_diagnosis {
    afz_meaning meaning;
    afz_remedy remedy;
} afz_diagnosis;

#define AFZ_UNEXPLAINED "no explanation fits"

/* A text is empty if there is nothing to say. */
typedef struct afz_explanation {
    afz_diagnosis diagnosis;
    int cases; /* on which the meaning was told from the declared one */
    char cause[600], conditions[300];
} afz_explanation;

typedef struct afz_explain_options {
    bool shrunk;   /* if it is not, features that the failure does not need are taken away first */
    bool thorough; /* spends several times what a finding's explanation may */
} afz_explain_options;

/* `result` is the failure of the last of the calls. */
void afz_explain(afz_explanation *explanation, afz_lab *lab, const afz_calls *calls,
                 const afz_result *result, afz_explain_options options);

/* Fit for a file's name; NULL for neither. */
const char *afz_diagnosis_name(const afz_diagnosis *diagnosis);

/* Whether both name something, and the same. */
bool afz_diagnoses_agree(const afz_diagnosis *a, const afz_diagnosis *b);

/* Whether it accounts for all that is wrong in a specimen. */
bool afz_diagnosis_covers(const afz_diagnosis *diagnosis, afz_lab *lab,
                          const afz_specimen *specimen);

#endif
