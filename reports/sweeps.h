/* Cases that differ only in a length and the seed, with every kernel's error and time on them. */
#ifndef AFZ_REPORTS_SWEEPS_H
#define AFZ_REPORTS_SWEEPS_H

#include "reports/tally.h"

typedef enum afz_sweep_value {
    AFZ_SWEPT_RELATIVE,
    AFZ_SWEPT_BIAS,
    AFZ_SWEPT_US,
    AFZ_SWEPT_TFLOPS,
    AFZ_SWEPT_BACKWARD_US,
    AFZ_SWEPT_VALUES
} afz_sweep_value;

/* What was not measured is NaN. */
typedef struct afz_sweep_point {
    int kernel; /* its place in the summary */
    double length, of[AFZ_SWEPT_VALUES];
} afz_sweep_point;

typedef struct afz_length_sweep {
    char *name;       /* the cases' words, with N for the length and no seed */
    const char *axis; /* what the length counts */
    afz_sweep_point *points;
    int count;
    double shortest, longest;
    bool is_curve; /* it has a length between those two */
} afz_length_sweep;

/* All zero is empty. */
typedef struct afz_sweeps {
    afz_list all; /* of afz_length_sweep */
    int64_t untimed;
} afz_sweeps;

/* A failed trial's time is left out. Fails if memory ran out. */
bool afz_sweeps_add(afz_sweeps *sweeps, int kernel, const char *case_text, const afz_facets *facets,
                    const afz_result *result);

/* Whether the case lies on a curve, short of its end. */
bool afz_sweeps_pass_through(const afz_sweeps *sweeps, const char *case_text);

void afz_sweeps_free(afz_sweeps *sweeps);

#endif
