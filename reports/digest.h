/* The quantiles of a stream of numbers, to three significant digits. They do not depend on the
 * stream's order, and the memory does not grow with its length. */
#ifndef AFZ_REPORTS_DIGEST_H
#define AFZ_REPORTS_DIGEST_H

#include "core/base.h"

/* All zero is empty. */
typedef struct afz_digest {
    struct afz_digest_entry {
        double value;
        int64_t count;
    } * entries; /* in rising order */
    int count;
    int64_t total;
} afz_digest;

/* Leaves out NaN. Fails if memory ran out. */
bool afz_digest_add(afz_digest *digest, double x);

/* Between the two members that are nearest to this share of the way up; NaN if it is empty. */
double afz_digest_quantile(const afz_digest *digest, double share);

static inline double afz_digest_median(const afz_digest *digest) {
    return afz_digest_quantile(digest, 0.5);
}

void afz_digest_free(afz_digest *digest);

#endif
