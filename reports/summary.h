/* The one model of results that every report prints. Its strings are UTF-8, and are the user's. */
#ifndef AFZ_REPORTS_SUMMARY_H
#define AFZ_REPORTS_SUMMARY_H

#include "core/record.h"
#include "reports/list.h"
#include "reports/report.h"
#include "reports/sample.h"

/* Trials added up: those of a kernel, or of one of its formats or input families. */
typedef struct afz_tally {
    char *name;
    int64_t verdicts[AFZ_VERDICTS];
    double worst, spread;
    afz_errors errors;

    /* Of each case, since sums over cases would speak only for those with the largest values: the
     * mean error away from zero in ulps, and the errors' norm over the exact values'. */
    afz_sample bias, relative;
} afz_tally;

typedef struct afz_counted {
    char *name;
    int64_t count;
} afz_counted;

/* One trial, kept whole. A string that is absent is NULL. */
typedef struct afz_example {
    char *case_text, *contract, *known, *file, *needs, *replay;
    char *explanation, *conditions, *script, *traceback;
    int earlier_calls;
    bool shrunk;
    afz_result result;
} afz_example;

typedef struct afz_finding {
    char *signature;
    int64_t count;
    afz_example example;
} afz_finding;

typedef struct afz_kernel_summary {
    afz_tally all;
    char *contract;
    afz_list dtypes, families; /* of afz_tally */
    afz_list findings, known;  /* of afz_finding */
    afz_list declines, fixed;  /* of afz_counted, by reason */
    afz_example closest;       /* to its limit, of the cases that ran and did not fail */
    int64_t timings;
} afz_kernel_summary;

/* The time of a trial that did not fail. */
typedef struct afz_timed {
    const afz_kernel_summary *kernel;
    afz_timing timing;
    bool inconclusive;
} afz_timed;

typedef struct afz_timed_case {
    char *case_text;
    afz_timed *rows;
    int count;
} afz_timed_case;

struct afz_summary {
    afz_list runs;    /* of afz_counted, by the line that describes the machine and the seed */
    afz_list kernels; /* of afz_kernel_summary */
    afz_list timed;   /* of afz_timed_case */
    int64_t trials, timings, timings_left_out;
};

static inline int64_t afz_tally_judged(const afz_tally *tally) {
    return tally->verdicts[AFZ_PASS] + tally->verdicts[AFZ_FAIL];
}

static inline int64_t afz_tally_cases(const afz_tally *tally) {
    return afz_tally_judged(tally) + tally->verdicts[AFZ_INCONCLUSIVE];
}

#endif
