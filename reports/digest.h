/* The quantiles of a stream of numbers, to three significant digits. They do not depend on the
 * stream's order, and the memory does not grow with its length. */
#ifndef AFZ_REPORTS_DIGEST_H
#define AFZ_REPORTS_DIGEST_H

#include "core/base.h"

/* A number as digests keep it. Rounding costs more than adding, so it is done once for several. */
typedef struct afz_rounded {
    int32_t rank;
    bool is_number;
} afz_rounded;

afz_rounded afz_digest_round(double x);

/* A hash table of counts. All zero is empty. */
typedef struct afz_digest {
    struct afz_digest_entry {
        int32_t rank;
        uint32_t count;
    } * entries;
    int count, capacity;
    int64_t total;
} afz_digest;

/* Leaves out NaN. Fails if memory ran out. */
bool afz_digest_add(afz_digest *digest, afz_rounded x);

/* Between the two members that are nearest to this share of the way up; NaN if it is empty. */
double afz_digest_quantile(const afz_digest *digest, double share);

static inline double afz_digest_median(const afz_digest *digest) {
    return afz_digest_quantile(digest, 0.5);
}

void afz_digest_free(afz_digest *digest);

#endif
