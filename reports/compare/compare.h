/* Two runs, or two kernels of one, paired case by case. */
#ifndef AFZ_REPORTS_COMPARE_COMPARE_H
#define AFZ_REPORTS_COMPARE_COMPARE_H

#include <stdio.h>

#include "core/base.h"

typedef struct afz_compare_request {
    const char *before, *after; /* each a run's folder or its results.jsonl */
    const char *only;           /* "precision", "time" or NULL */
    const char *margins;        /* as in "error=2 bias=0.01 time=10", or NULL */
    const char *const *pairs;   /* OLD=NEW; with none, kernels go by name */
    int pair_count;
} afz_compare_request;

typedef struct afz_comparison afz_comparison;

/* NULL, with a message, if a run cannot be read or there is nothing to compare. It borrows the
 * request's strings. */
afz_comparison *afz_comparison_make(const afz_compare_request *request, afz_error *error);
void afz_comparison_free(afz_comparison *comparison);

/* Times from another card are never a regression. */
bool afz_comparison_regressed(const afz_comparison *comparison);

/* For a terminal of 80 columns. The warnings are those of the runs' files. */
void afz_comparison_write(FILE *file, const afz_comparison *comparison);
void afz_comparison_warn(FILE *file, const afz_comparison *comparison);

#endif
