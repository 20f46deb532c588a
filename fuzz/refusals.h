/* Learns which traits, and pairs of them, a kernel declines, so that few trials are spent on them.
 * Many kernels cannot declare all that they refuse, as when a library decides. */
#ifndef AFZ_FUZZ_REFUSALS_H
#define AFZ_FUZZ_REFUSALS_H

#include "fuzz/random.h"
#include "fuzz/traits.h"

enum { AFZ_MAX_TRAITS = 8 * sizeof(afz_trait_set) };

/* All zero knows nothing. A pair is at [i][j] with i <= j, and a trait alone at [i][i]. */
typedef struct afz_refusals {
    int32_t declined[AFZ_MAX_TRAITS][AFZ_MAX_TRAITS];
    afz_trait_set taken[AFZ_MAX_TRAITS]; /* bit j of [i]: a case with the pair was not declined */
    bool any;
} afz_refusals;

void afz_refusals_note(afz_refusals *refusals, const afz_case *c, bool declined);

/* Most times, takes out of the case what has been declined often and never taken. */
void afz_refusals_avoid(afz_case *c, const afz_refusals *refusals, const afz_domain *domain,
                        afz_random *random);

#endif
