/* What the vectorised files share: one copy of a function for each instruction set, and scalar
 * helpers without branches, which the compiler can spread over lanes. */
#ifndef AFZ_KERNELS_CPU_LANES_H
#define AFZ_KERNELS_CPU_LANES_H

#include "attnfuzz/attnfuzz.h"

/* Levels 4 and 3 are AVX-512 and AVX2, each with fused multiply-adds. */
#if defined(__x86_64__) && __GNUC__ >= 12
#define AFZ_VECTORISED                                                                             \
    __attribute__((flatten, target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define AFZ_VECTORISED __attribute__((flatten))
#endif

static inline float pick(int condition, float yes, float no) {
    const uint32_t mask = 0U - (uint32_t)condition;
    return afz_bits_float_((afz_float_bits_(yes) & mask) | (afz_float_bits_(no) & ~mask));
}

static inline float larger(float x, float y) {
    return x > y ? x : y;
}

#endif
