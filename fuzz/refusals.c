#include "fuzz/refusals.h"

/* After n refusals, a pair is still tried with the chance TRIES / n. So one that the kernel takes
 * only now and then is found in the end, and from then on is never avoided. */
enum { TRIES = 24, MOST_STEPS = 6 };

void afz_refusals_note(afz_refusals *refusals, const afz_case *c, bool declined) {
    const afz_trait_set traits = afz_traits_of(c);
    refusals->any |= declined;
    for (int i = 0; i < afz_trait_count; i++) {
        if (!(traits >> i & 1)) continue;
        if (!declined) refusals->taken[i] |= traits;
        for (int j = i; declined && j < afz_trait_count; j++)
            refusals->declined[i][j] += (int32_t)(traits >> j & 1);
    }
}

/* Returns the refusals of the pair that has most, and in `culprit` the trait to take out: one that
 * is refused alone, or else either. */
static int32_t most_refused(int *culprit, const afz_refusals *refusals, afz_trait_set traits,
                            afz_random *random) {
    int32_t most = 0;
    for (int i = 0; i < afz_trait_count; i++) {
        const afz_trait_set untaken = traits >> i & 1 ? traits & ~refusals->taken[i] : 0;
        for (int j = i; untaken && j < afz_trait_count; j++) {
            if (!(untaken >> j & 1) || refusals->declined[i][j] <= most) continue;
            most = refusals->declined[i][j];
            const bool i_alone = !(refusals->taken[i] >> i & 1);
            const bool j_alone = !(refusals->taken[j] >> j & 1);
            *culprit = i_alone || (!j_alone && afz_random_chance(random, 0.5)) ? i : j;
        }
    }
    return most;
}

void afz_refusals_avoid(afz_case *c, const afz_refusals *refusals, const afz_domain *domain,
                        afz_random *random) {
    for (int step = 0; refusals->any && step < MOST_STEPS; step++) {
        int culprit = 0;
        const int32_t count = most_refused(&culprit, refusals, afz_traits_of(c), random);
        if (count <= TRIES || afz_random_chance(random, (double)TRIES / count) ||
            !afz_trait_escape(c, culprit, domain))
            return;
    }
}
