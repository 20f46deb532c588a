/* The one model of results that every report prints. Its strings are UTF-8, and are the user's. */
#ifndef AFZ_REPORTS_SUMMARY_H
#define AFZ_REPORTS_SUMMARY_H

#include "reports/report.h"
#include "reports/sweeps.h"

typedef struct afz_counted {
    char *name;
    int64_t count;
} afz_counted;

/* Reasons that differ only in their numbers count as one, and the first stands for them. */
typedef struct afz_reason {
    afz_counted counted;
    char first[sizeof((afz_result *)0)->detail];
    bool varies;
} afz_reason;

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
    afz_example widest; /* the failure whose map shows the most, if that is not the example */
} afz_finding;

typedef struct afz_reach {
    int64_t least, most;
} afz_reach;

/* Of the cases that got a pass or a fail. */
typedef struct afz_covered {
    afz_reach nq, nk, d;
    int64_t features[32]; /* cases, by the feature's place in afz_feature_names */
} afz_covered;

enum { AFZ_MAX_GROUPED_KERNELS = 256 }; /* later kernels have no `formats` */

typedef struct afz_kernel_summary {
    afz_account total; /* its name is the kernel's */
    int place;         /* in the summary's list */
    char *contract;
    afz_list formats;         /* of afz_account */
    afz_list findings, known; /* of afz_finding */
    afz_list declines;        /* of afz_reason */
    afz_list fixed;           /* of afz_counted, by reason */
    afz_example closest;      /* to its limit, of the cases that ran and did not fail */
    afz_covered covered;
} afz_kernel_summary;

/* The time of a trial that did not fail. */
typedef struct afz_timed {
    const afz_kernel_summary *kernel;
    afz_timing timing;
    double relative; /* the error of what was timed */
    bool inconclusive, backward;
} afz_timed;

typedef struct afz_timed_case {
    char *case_text;
    afz_timed *rows;
    int count;
} afz_timed_case;

struct afz_summary {
    afz_list runs;     /* of afz_counted, by the line that describes the machine and the seed */
    afz_list warnings; /* of afz_counted: what the reader should know of the files */
    afz_list probes;   /* of afz_probe_summary */
    afz_list kernels;  /* of afz_kernel_summary */
    afz_list formats;  /* of afz_counted */
    afz_list timed;    /* of afz_timed_case */
    afz_sweeps sweeps;
    int64_t trials, timings, timings_left_out;
    bool lacks_shards; /* the warnings name them */
};

static inline const char *afz_kernel_name(const afz_kernel_summary *kernel) {
    return kernel->total.all.name;
}

/* A known finding counts too: the kernel is excused, and no less wrong. */
static inline bool afz_kernel_is_wrong(const afz_kernel_summary *kernel) {
    return kernel->total.all.verdicts[AFZ_FAIL] > 0;
}

#endif
