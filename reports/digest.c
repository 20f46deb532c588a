#include "reports/digest.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

/* Past the range of float32, all is zero or infinite. */
static double to_three_digits(double x) {
    if (fabs(x) < FLT_TRUE_MIN) return 0;
    if (fabs(x) > FLT_MAX) return copysign(INFINITY, x);
    const double unit = exp10(floor(log10(fabs(x))) - 2);
    return round(x / unit) * unit;
}

/* The first entry that is not below `value`. */
static int place_of(const afz_digest *digest, double value) {
    int low = 0;
    for (int high = digest->count; low < high;) {
        const int middle = (low + high) / 2;
        if (digest->entries[middle].value < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool afz_digest_add(afz_digest *digest, double x) {
    if (isnan(x)) return true;
    const double value = to_three_digits(x);
    const int at = place_of(digest, value);
    if (at == digest->count || digest->entries[at].value != value) {
        struct afz_digest_entry *entries =
            reallocarray(digest->entries, (size_t)digest->count + 1, sizeof *entries);
        if (!entries) return false;
        memmove(entries + at + 1, entries + at, (size_t)(digest->count++ - at) * sizeof *entries);
        entries[at] = (struct afz_digest_entry){value, 0};
        digest->entries = entries;
    }
    digest->entries[at].count++;
    digest->total++;
    return true;
}

static double member(const afz_digest *digest, int64_t rank) {
    const struct afz_digest_entry *entry = digest->entries;
    for (; rank >= entry->count; entry++) rank -= entry->count;
    return entry->value;
}

double afz_digest_quantile(const afz_digest *digest, double share) {
    if (!digest->total) return NAN;
    const double rank = share * (double)(digest->total - 1);
    const double below = member(digest, (int64_t)floor(rank));
    const double above = member(digest, (int64_t)ceil(rank));
    return below == above ? below : below + (above - below) * (rank - floor(rank));
}

void afz_digest_free(afz_digest *digest) {
    free(digest->entries);
}
