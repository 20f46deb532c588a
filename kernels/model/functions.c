#include "kernels/model/functions.h"

#include <math.h>

#include "kernels/cpu/lanes.h"

/* Rounds y to a multiple of 1 / `steps` of the power of two at or under max(|y|, least). */
static inline float on_grid(double y, double steps, double least) {
    const double size = fabs(y) > least ? fabs(y) : least;
    uint64_t bits;
    memcpy(&bits, &size, sizeof bits);
    bits &= 0x7FF0000000000000U;
    double binade;
    memcpy(&binade, &bits, sizeof binade);
    const double step = binade / steps;
    return (float)(size < INFINITY ? rint(y / step) * step : y);
}

/* 2^x within 2^-40, by Taylor's series. Past 2^+-250, float32 cannot tell. */
static inline double power_of(float x) {
    const float bounded = pick(x < -250, -250, pick(x > 250, 250, x));
    const float whole = rintf(pick(x == x, bounded, 0));
    const double rest = (bounded - whole) * M_LN2;
    double sum = 1;
#pragma GCC unroll 10
    for (int k = 10; k > 0; k--) sum = 1 + sum * rest * (1.0 / k);
    const int32_t half = (int32_t)whole / 2;
    return sum * afz_bits_float_((uint32_t)(127 + half) << 23) *
           afz_bits_float_((uint32_t)(127 + (int32_t)whole - half) << 23);
}

AFZ_VECTORISED void afz_approximate(float *x, int n, const afz_profile *profile,
                                    afz_function function) {
    /* Rounding to float32 takes 2^-24 of the error, and the grid half a step. */
    const double steps =
        ceil(0.5 / fmax(profile->errors[function] * (1 - 0x1p-16) - 0x1p-24, 0x1p-50));
    switch (function) {
    case AFZ_EX2:
#pragma omp simd
        for (int i = 0; i < n; i++) x[i] = on_grid(power_of(x[i]), steps, 0x1p-300);
        break;
    case AFZ_LG2:
        for (int i = 0; i < n; i++) x[i] = on_grid(log2((double)x[i]), steps, 1);
        break;
    case AFZ_RCP:
        for (int i = 0; i < n; i++) x[i] = on_grid(1.0 / x[i], steps, 0x1p-300);
        break;
    case AFZ_TANH:
        for (int i = 0; i < n; i++) x[i] = on_grid(tanh((double)x[i]), steps, 0x1p-300);
        break;
    }
}
