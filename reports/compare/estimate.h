/* The statistics of a comparison: where a set of paired differences lies, with an interval. */
#ifndef AFZ_REPORTS_COMPARE_ESTIMATE_H
#define AFZ_REPORTS_COMPARE_ESTIMATE_H

#include "core/base.h"

typedef struct afz_estimate {
    double middle, low, high;
} afz_estimate;

/* The t for which Student's variable with `freedom` degrees lies outside [-t, t] with this chance.
 * It is rounded up past 1,000 degrees, and infinite with none. */
double afz_student_bound(double chance, int64_t freedom);

/* The mean of `x` without its lowest and highest tenths. It sorts `x`.
 * Requires: n >= 1, and finite values that were drawn independently.
 * Ensures:  the population's trimmed mean is outside [low, high] with about this chance at most.
 * Because:  with h values kept, and W the sum of squared deviations once the others are moved to
 *           the nearest that is kept, the error over sqrt(W / (h (h - 1))) is close to Student's
 *           variable with h - 1 degrees (Tukey and McLaughlin), however heavy the tails.
 *           Values far above the rest would widen that interval, and so hide a rise. Cutting them
 *           down to `cap` can only lower the mean, so the low end of that mean's interval holds
 *           too, and the nearer is taken. Likewise for the high end, and -cap. */
afz_estimate afz_trimmed_mean(double *x, int64_t n, double chance, double cap);

#endif
