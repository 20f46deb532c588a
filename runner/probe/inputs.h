/* The dot products that the probe tries. */
#ifndef AFZ_RUNNER_PROBE_INPUTS_H
#define AFZ_RUNNER_PROBE_INPUTS_H

#include "kernels/model/adder.h"

/* All but the last have a few large terms, and small ones from 0 to 44 bits below them. The first
 * three hold no subnormal value. */
typedef enum afz_craft {
    AFZ_CANCELLING,        /* the large terms cancel, and leave what aligning spared */
    AFZ_ROUNDED,           /* one large term: the sum is inexact, or a tie */
    AFZ_CARRYING,          /* many large terms of one sign, so the sum needs more bits than they */
    AFZ_LARGE_ACCUMULATOR, /* it is up to 2^30 times the products */
    AFZ_SUBNORMAL_FACTORS,
    AFZ_UNDERFLOWING,
    AFZ_OVERFLOWING,
    AFZ_NOT_FINITE, /* infinities, NaNs and negative zeros */
    AFZ_RANDOM,     /* every factor, with exponents spread over one binade or up to all of them */
    AFZ_CRAFTS
} afz_craft;

enum { AFZ_PLAIN_CRAFTS = AFZ_LARGE_ACCUMULATOR };

/* Fills a batch from `seed`. Products from number `depth` on, a power of two, are zero. */
void afz_dots_draw(afz_dots *dots, int dtype, afz_craft craft, int depth, uint64_t seed);

#endif
