/* Runs the cases that follow a failure, within a budget. No clock enters it, so that a seeded run
 * repeats, unless a Python kernel is slow. */
#ifndef AFZ_FUZZ_TRIAGE_LAB_H
#define AFZ_FUZZ_TRIAGE_LAB_H

#include <signal.h>

#include "runner/explain_specimen.h"

typedef struct afz_lab {
    afz_worker *worker;
    const afz_domain *domain; /* that varied cases stay in */
    const volatile sig_atomic_t *interrupted;
    afz_error *error;
    bool broken;       /* the harness failed, and `error` says how */
    bool hurried;      /* a search is waiting, so Python's delays cost more */
    double budget;     /* in the seconds of afz_case_cost */
    afz_result result; /* of the last case */
} afz_lab;

static inline bool afz_lab_is_open(const afz_lab *lab) {
    return !lab->broken && !*lab->interrupted;
}

/* A whole trial. Returns whether there is a result. */
bool afz_lab_try(afz_lab *lab, const afz_case *c);

/* Whether a trial is within the budget, and fails as `kind` may. */
bool afz_lab_fails(afz_lab *lab, const afz_case *c, afz_kind kind);

/* One launch's outputs, with that byte in the memory that the kernel must not use; NULL if it left
 * none, or is past the budget. */
afz_specimen *afz_lab_show(afz_lab *lab, const afz_case *c, int poison);

/* What that costs. The host judges it, whichever device the kernel is for. */
double afz_lab_show_cost(const afz_lab *lab, const afz_case *c);

/* Shows the case with no poison, and keeps the specimen unless the contract declines it. */
afz_specimen *afz_specimens_add(afz_specimens *specimens, afz_lab *lab, const afz_case *c);

#endif
