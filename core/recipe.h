/* A case's values as a pure function of their logical coordinates, for the CPU and the GPU alike.
 *
 * What this file, families.h and patterns.h compute for a case of format=1 must never change: users
 * keep cases in place of tensors. They use only operations that IEEE 754 rounds in one way, and are
 * built without contraction.
 */
#ifndef AFZ_CORE_RECIPE_H
#define AFZ_CORE_RECIPE_H

#include <math.h>

#include "core/source.h"

AFZ_BEGIN_C

typedef struct afz_recipe {
    uint64_t seed;
    int32_t family, strength, position, dout;
    int32_t hq, hkv, nq, nk, d, dv;
    int32_t dtype[AFZ_ROLES];
    float top[AFZ_ROLES]; /* the format's largest value */
    int32_t repeat[AFZ_ROLES];
    int32_t shared_keys; /* every batch entry has the first entry's keys up to here */
    float scale;
    afz_geometry geometry;
    int32_t mask, mask_empty, bias, density, block;
    const int32_t *q_lengths, *k_lengths; /* in the memory of the device that generates */
} afz_recipe;

/* `problem` is afz_case_problem's, with the host's lengths set; the recipe borrows those. */
void afz_recipe_make(afz_recipe *recipe, afz_facts *facts, const afz_case *c,
                     const afz_problem *problem);

/* How many keys the entries of a case with pages=shared have in common. */
int64_t afz_case_shared_keys(const afz_case *c);

/* Close to N(0, 1): Tukey's lambda distribution for lambda = 1/8, which needs only square roots,
 * with a cubic for (1 - tail)^(1/8). The lowest bit is the sign, and touches nothing else. */
AFZ_INLINE float afz_normal_of(uint32_t word) {
    const float tail = ((float)(int32_t)(word >> 9) + 0.5F) * 0x1p-24F;
    const float upper = 1 - tail * (0.125F + tail * (0.0546875F + tail * 0.05459F));
    const float size = 5.38672F * (upper - sqrtf(sqrtf(sqrtf(tail))));
    return word & 1 ? -size : size;
}

AFZ_INLINE float afz_uniform_of(uint32_t word) {
    return (float)(int32_t)(word >> 8) * 0x1p-24F;
}

/* A whole number under `count`. */
AFZ_INLINE int32_t afz_pick_of(uint32_t word, int32_t count) {
    return (int32_t)((uint64_t)word * (uint32_t)count >> 32);
}

AFZ_INLINE float afz_power_of_two(int exponent) {
    return afz_bits_float_((uint32_t)(127 + exponent) << 23);
}

/* Thirty-two bits for a choice that is not a value of Q, K or V. */
AFZ_INLINE uint32_t afz_choice(const afz_recipe *r, int topic, int64_t b, int64_t h, int64_t i,
                               int64_t j) {
    const uint64_t head =
        afz_mix(afz_mix(r->seed + ((uint64_t)topic << 56)) + (uint64_t)(b << 32 | h));
    return (uint32_t)(afz_mix(head + (uint64_t)(i << 32 | j) * 0x9E3779B97F4A7C15ULL) >> 32);
}

AFZ_END_C
#endif
