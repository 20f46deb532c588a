/* What changed between two kernels on the cases that both ran. docs/regressions.md has the method.
 */
#ifndef AFZ_REPORTS_COMPARE_PAIR_H
#define AFZ_REPORTS_COMPARE_PAIR_H

#include "reports/compare/estimate.h"
#include "reports/compare/side.h"

/* A part of the cases, other than a format, must change by this many margins: another order of
 * tiles moves a single input family or length by more than one. */
enum { AFZ_PART_MARGINS = 4, AFZ_PLACES = 4 };

/* The interval lies beyond the margin on one side; within it on both; or across it. */
typedef enum afz_trend { AFZ_SAME, AFZ_UNCLEAR, AFZ_BETTER, AFZ_WORSE } afz_trend;

typedef struct afz_change {
    char part[64];         /* as in "values=tail"; empty for all the cases, and for a single one */
    const char *case_text; /* of a single one */
    int64_t cases;         /* 0 if there is no change to tell */
    double before, after;
    afz_estimate by;
    afz_trend trend;
} afz_change;

typedef struct afz_changes {
    afz_change whole;
    afz_change places[AFZ_PLACES]; /* where a change for the worse is concentrated, most first */
    afz_change extreme;            /* the case that became worse by the most */
} afz_changes;

typedef struct afz_rules {
    double margins[AFZ_MEASURES]; /* the least change that counts; NaN leaves a measure out */
    double chance;                /* that any of the pair's intervals misses */
} afz_rules;

typedef struct afz_pair {
    const afz_side_kernel *before, *after;
    int64_t common, broken, mended, dropped; /* cases: both ran; fail now; no more; declined now */
    const afz_outcome *first_broken;
    afz_changes of[AFZ_MEASURES];
} afz_pair;

/* Fills in all but the two kernels. Fails if memory ran out. */
bool afz_pair_compare(afz_pair *pair, const afz_rules *rules);

static inline bool afz_pair_is_timed(const afz_pair *pair) {
    return pair->of[AFZ_OF_TIME].whole.cases || pair->of[AFZ_OF_BACKWARD].whole.cases;
}

bool afz_changes_are_worse(const afz_changes *changes);

#endif
