/* Trials added up. The order in which they come makes no difference. */
#ifndef AFZ_REPORTS_TALLY_H
#define AFZ_REPORTS_TALLY_H

#include "core/record.h"
#include "reports/digest.h"
#include "reports/facets.h"
#include "reports/list.h"

/* A relative error below this counts as none. It is far below any output format's rounding, and
 * above the oracle's own error. */
#define AFZ_NO_ERROR 0x1p-32

/* Of one case: the root mean square of its errors, that over the exact values', and the mean error
 * away from zero in ulps. NaN if nothing was measured. */
typedef enum afz_figure { AFZ_RMS, AFZ_RELATIVE, AFZ_BIAS_ULPS, AFZ_FIGURES } afz_figure;

double afz_figure_of(const afz_errors *errors, afz_figure figure);

/* The median of one of a result's timings. NaN if it has none, or if the trial failed. */
static inline double afz_time_of(const afz_result *result, const afz_timing *timing) {
    return timing->samples > 0 && result->verdict != AFZ_FAIL ? timing->median_us : NAN;
}

/* Such a line only says that a known finding is fixed, and counts for nothing. */
static inline bool afz_is_no_trial(const afz_trial_record *line) {
    return line->fixed && line->result.verdict == AFZ_DECLINED;
}

typedef struct afz_tally {
    char *name;
    int64_t verdicts[AFZ_VERDICTS];
    double worst, spread;
    afz_errors errors;
    /* Case by case, since sums over cases would speak only for those with the largest values. */
    afz_digest figures[AFZ_FIGURES];
} afz_tally;

/* A group by key count or head size is named for the least power of two that is not below it. */
typedef enum afz_grouping {
    AFZ_BY_FAMILY,
    AFZ_BY_KEYS,
    AFZ_BY_HEAD_SIZE,
    AFZ_GROUPINGS
} afz_grouping;

enum { AFZ_MAX_GROUPS = 32 }; /* of one grouping, before "(others)" */

/* The trials of a kernel, or of one of its formats. */
typedef struct afz_account {
    afz_tally all, gradients;
    double gradient_worst[AFZ_GRADIENTS];
    afz_list groups[AFZ_GROUPINGS]; /* of afz_tally; only of a format */
} afz_account;

/* With `facets`, it also adds to the groups. Fails if memory ran out. */
bool afz_account_add(afz_account *account, const afz_result *result, const afz_facets *facets);
void afz_account_release(void *account);

static inline int64_t afz_tally_judged(const afz_tally *tally) {
    return tally->verdicts[AFZ_PASS] + tally->verdicts[AFZ_FAIL];
}

static inline int64_t afz_tally_cases(const afz_tally *tally) {
    return afz_tally_judged(tally) + tally->verdicts[AFZ_INCONCLUSIVE];
}

static inline double afz_tally_median(const afz_tally *tally, afz_figure figure) {
    return afz_digest_median(&tally->figures[figure]);
}

/* The bin that holds the element at this share of the way up; -1 if there is no element, or too
 * few to tell that share from the largest. */
int afz_bins_quantile(const uint64_t bins[AFZ_BINS], double share);

#endif
