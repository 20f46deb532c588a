#include "reports/compare/estimate.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_FREEDOM = 1000, HALVINGS = 50, TRIMMED_ONE_IN = 10 };

/* The chance that Student's variable lies within sqrt(freedom) tan(angle) of 0. For whole degrees
 * its density integrates to a finite series in the angle's cosine. */
static double chance_within(double angle, int64_t freedom) {
    const bool odd = freedom % 2;
    const double cosine = cos(angle);
    double sum = 0;
    double term = odd ? cosine : 1;
    for (int64_t power = odd; power <= freedom - 2; power += 2) {
        sum += term;
        term *= cosine * cosine * (double)(power + 1) / (double)(power + 2);
    }
    return odd ? (angle + sin(angle) * sum) / M_PI_2 : sin(angle) * sum;
}

double afz_student_bound(double chance, int64_t freedom) {
    if (freedom < 1) return INFINITY;
    freedom = afz_imin(freedom, MOST_FREEDOM);
    double low = 0;
    double high = M_PI_2;
    for (int i = 0; i < HALVINGS; i++) {
        const double middle = (low + high) / 2;
        *(chance_within(middle, freedom) < 1 - chance ? &low : &high) = middle;
    }
    return sqrt((double)freedom) * tan(high);
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Of sorted values, with each first moved into [least, most]. `bound` is Student's. */
static afz_estimate estimate_within(const double *x, int64_t n, double bound, double least,
                                    double most) {
    const int64_t cut = n / TRIMMED_ONE_IN;
    const int64_t kept = n - 2 * cut;
    const double first = fmin(fmax(x[cut], least), most);
    const double last = fmin(fmax(x[n - 1 - cut], least), most);
    double sum = 0;
    double squares = 0;
    for (int64_t i = 0; i < n; i++) sum += fmin(fmax(x[i], first), last);
    for (int64_t i = 0; i < n; i++)
        squares += pow(fmin(fmax(x[i], first), last) - sum / (double)n, 2);
    const double middle = (sum - (double)cut * (first + last)) / (double)kept;
    const double radius = kept > 1 ? bound * sqrt(squares / (double)(kept * (kept - 1))) : INFINITY;
    return (afz_estimate){middle, middle - radius, middle + radius};
}

afz_estimate afz_trimmed_mean(double *x, int64_t n, double chance, double cap) {
    qsort(x, (size_t)n, sizeof *x, by_value);
    const double bound = afz_student_bound(chance / 2, n - 2 * (n / TRIMMED_ONE_IN) - 1);
    afz_estimate estimate = estimate_within(x, n, bound, -INFINITY, INFINITY);
    if (n < TRIMMED_ONE_IN) return estimate; /* a few values may all be past the cap by chance */
    estimate.low = fmax(estimate.low, estimate_within(x, n, bound, -INFINITY, cap).low);
    estimate.high = fmin(estimate.high, estimate_within(x, n, bound, -cap, INFINITY).high);
    return estimate;
}
