#include "reports/digest.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

/* A rank counts the numbers of three digits from zero, which has rank 0. Past the range of float32,
 * all is zero or infinite. */
enum { PER_DECADE = 900, LEAST_POWER = -46, INFINITE_RANK = (39 - LEAST_POWER) * PER_DECADE };

afz_rounded afz_digest_round(double x) {
    const double size = fabs(x);
    if (isnan(x)) return (afz_rounded){0, false};
    if (size < FLT_TRUE_MIN) return (afz_rounded){0, true};
    int32_t rank = INFINITE_RANK;
    if (size <= FLT_MAX) {
        const double power = floor(log10(size));
        rank =
            (int32_t)((power - LEAST_POWER) * PER_DECADE + round(size / pow(10, power - 2)) - 100);
    }
    return (afz_rounded){x < 0 ? -rank : rank, true};
}

/* Not exp10, whose last bit differs between versions of glibc, and would decide ties in print. */
static double value_of(int32_t rank) {
    const int32_t size = abs(rank);
    const int power = size / PER_DECADE + LEAST_POWER;
    const double value =
        size == INFINITE_RANK ? INFINITY : (100 + size % PER_DECADE) * pow(10, power - 2);
    return rank ? copysign(value, rank) : 0;
}

/* The rank's entry, or the free one that it would take. */
static struct afz_digest_entry *entry_of(const afz_digest *digest, int32_t rank) {
    for (uint64_t at = afz_mix((uint64_t)rank);; at++) {
        struct afz_digest_entry *entry = &digest->entries[at & (uint64_t)(digest->capacity - 1)];
        if (!entry->count || entry->rank == rank) return entry;
    }
}

static bool grow(afz_digest *digest) {
    afz_digest grown = *digest;
    grown.capacity = digest->capacity ? 2 * digest->capacity : 4;
    grown.entries = calloc((size_t)grown.capacity, sizeof *grown.entries);
    if (!grown.entries) return false;
    for (int i = 0; i < digest->capacity; i++)
        if (digest->entries[i].count)
            *entry_of(&grown, digest->entries[i].rank) = digest->entries[i];
    free(digest->entries);
    *digest = grown;
    return true;
}

bool afz_digest_add(afz_digest *digest, afz_rounded x) {
    if (!x.is_number) return true;
    if (4 * digest->count >= 3 * digest->capacity && !grow(digest)) return false;
    struct afz_digest_entry *entry = entry_of(digest, x.rank);
    digest->count += !entry->count;
    *entry = (struct afz_digest_entry){x.rank, entry->count + 1};
    digest->total++;
    return true;
}

/* The member that has `place` others before it, found by halving the ranks. */
static double member(const afz_digest *digest, int64_t place) {
    int32_t low = -INFINITE_RANK;
    for (int32_t high = INFINITE_RANK; low < high;) {
        const int32_t middle = low + (high - low) / 2;
        int64_t within = 0;
        for (int i = 0; i < digest->capacity; i++)
            within += digest->entries[i].rank <= middle ? digest->entries[i].count : 0;
        if (within > place)
            high = middle;
        else
            low = middle + 1;
    }
    return value_of(low);
}

double afz_digest_quantile(const afz_digest *digest, double share) {
    if (!digest->total) return NAN;
    const double place = share * (double)(digest->total - 1);
    const double below = member(digest, (int64_t)floor(place));
    const double above = member(digest, (int64_t)ceil(place));
    return below == above ? below : below + (above - below) * (place - floor(place));
}

void afz_digest_free(afz_digest *digest) {
    free(digest->entries);
}
