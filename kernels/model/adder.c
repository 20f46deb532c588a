/* Terms are float64, which holds every product, and every sum of 65 terms of 42 bits, exactly.
 * Infinities and NaNs pass through it as they do through the hardware. */
#include "kernels/model/adder.h"

#include <math.h>

#include "kernels/cpu/lanes.h"

enum { NO_EXPONENT = -1000, NO_FLOOR = -300, VIA_DEPTH = 32 };

/* Factors, each with the exponent that it is aligned by. */
typedef struct factors {
    double value[AFZ_DEPTH * AFZ_LANES];
    int32_t exponent[AFZ_DEPTH * AFZ_LANES];
} factors;

static inline int32_t larger_whole(int32_t x, int32_t y) {
    return x > y ? x : y;
}

static inline double power_of_two(int64_t exponent) {
    const int64_t bits = (exponent + 1023) << 52;
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static inline int32_t exponent_of(float x) {
    return (int32_t)(bits_of(x) >> 23 & 0xFF) - 127;
}

static inline double to_whole(double x, afz_rounding rounding) {
    if (rounding == AFZ_TOWARD_ZERO) return trunc(x);
    return rounding == AFZ_TO_NEAREST ? rint(x) : floor(x);
}

/* Sets `n` factors from number `at` on. */
static inline void take(factors *to, int at, const float *x, int n, const afz_adder *adder,
                        int dtype) {
    const int32_t least = afz_least_exponent(adder->via_f16 ? AFZ_F16 : dtype);
    const int32_t flushed = adder->flushes ? least : NO_EXPONENT;
#pragma omp simd
    for (int i = 0; i < n; i++) {
        const float factor = pick(exponent_of(x[i]) < flushed, 0, afz_tf32_of(x[i]));
        const int32_t exponent = larger_whole(exponent_of(factor), least);
        to->value[at + i] = factor;
        to->exponent[at + i] = factor != 0 ? exponent : NO_EXPONENT;
    }
}

static inline void clear(factors *to, int begin, int end) {
    for (int i = begin; i < end; i++) to->value[i] = 0, to->exponent[i] = NO_EXPONENT;
}

/* The product that is added at step t. */
static inline int product_at(int t, bool via_f16) {
    return via_f16 ? (t & ~30) | (t & 14) << 1 | (t & 16) >> 3 : t;
}

/* Rounds to `kept` fraction bits, in float32's range of exponents. */
static inline float keep(double sum, int kept, afz_rounding rounding) {
    int64_t bits;
    memcpy(&bits, &sum, sizeof bits);
    const int64_t exponent = (bits >> 52 & 0x7FF) - 1023;
    const int64_t bounded = exponent < -126 ? -126 : exponent > 128 ? 128 : exponent;
    const double places = to_whole(sum * power_of_two(kept - bounded), rounding);
    return (float)(places * power_of_two(bounded - kept)) + 0.0F;
}

/* Adds one block, from step `first` on. `a` has one factor for each step, or for each lane too. */
static inline void add_block(float *sums, const factors *a, int a_lanes, const factors *b,
                             int first, const afz_adder *adder, afz_rounding aligning,
                             afz_rounding rounding) {
    const int32_t flushed = adder->flushes ? -126 : NO_EXPONENT;
    const int32_t lowest = adder->floor ? adder->floor : NO_FLOOR;
    const int end = first + adder->products;
    int32_t top[AFZ_LANES];
    double per_place[AFZ_LANES];
    double total[AFZ_LANES];
#pragma omp simd
    for (int l = 0; l < AFZ_LANES; l++) {
        sums[l] = pick(exponent_of(sums[l]) < flushed, 0, sums[l]);
        top[l] = sums[l] != 0 ? larger_whole(exponent_of(sums[l]), -126) : lowest;
    }
    for (int step = first; step < end; step++) {
        const int t = product_at(step, adder->via_f16);
#pragma omp simd
        for (int l = 0; l < AFZ_LANES; l++)
            top[l] = larger_whole(top[l], a->exponent[t * a_lanes + (a_lanes > 1 ? l : 0)] +
                                              b->exponent[t * AFZ_LANES + l]);
    }
#pragma omp simd
    for (int l = 0; l < AFZ_LANES; l++) {
        per_place[l] = power_of_two(adder->aligned - top[l]);
        total[l] = to_whole(sums[l] * per_place[l], aligning);
    }
    for (int step = first; step < end; step++) {
        const int t = product_at(step, adder->via_f16);
#pragma omp simd
        for (int l = 0; l < AFZ_LANES; l++)
            total[l] += to_whole(a->value[t * a_lanes + (a_lanes > 1 ? l : 0)] *
                                     b->value[t * AFZ_LANES + l] * per_place[l],
                                 aligning);
    }
#pragma omp simd
    for (int l = 0; l < AFZ_LANES; l++) {
        const double sum = total[l] * power_of_two(top[l] - adder->aligned);
        const float kept = keep(sum, adder->kept, rounding);
        sums[l] = pick(exponent_of(kept) < flushed, 0, kept);
    }
}

/* Real adders cut toward zero twice, so that has a loop of its own. */
static inline void add_blocks(float *sums, const factors *a, int a_lanes, const factors *b,
                              int begin, int end, const afz_adder *adder) {
    const bool cuts = adder->aligning == AFZ_TOWARD_ZERO && adder->rounding == AFZ_TOWARD_ZERO;
    for (int first = begin; first < end; first += adder->products)
        if (cuts)
            add_block(sums, a, a_lanes, b, first, adder, AFZ_TOWARD_ZERO, AFZ_TOWARD_ZERO);
        else
            add_block(sums, a, a_lanes, b, first, adder, adder->aligning, adder->rounding);
}

static inline void add_all(float *sums, const factors *a, int a_lanes, const factors *b, int depth,
                           const afz_adder *adder) {
    const int stride = adder->via_f16 ? VIA_DEPTH : depth;
    for (int first = 0; first < depth; first += stride) {
        float part[AFZ_LANES];
#pragma omp simd
        for (int l = 0; l < AFZ_LANES; l++) part[l] = pick(adder->via_f16, 0, sums[l]);
        add_blocks(part, a, a_lanes, b, first, first + stride, adder);
#pragma omp simd
        for (int l = 0; l < AFZ_LANES; l++)
            sums[l] = pick(adder->via_f16, sums[l] + part[l], part[l]);
    }
}

AFZ_VECTORISED void afz_adder_dots(float d[AFZ_LANES], const afz_adder *adder, int dtype,
                                   const afz_dots *dots) {
    const afz_adder own = *adder; /* which no store can alias */
    factors a;
    factors b;
    for (int t = 0; t < AFZ_DEPTH; t++) {
        take(&a, t * AFZ_LANES, dots->a[t], AFZ_LANES, &own, dtype);
        take(&b, t * AFZ_LANES, dots->b[t], AFZ_LANES, &own, dtype);
    }
    memcpy(d, dots->c, sizeof dots->c);
    add_all(d, &a, AFZ_LANES, &b, AFZ_DEPTH, &own);
}

AFZ_VECTORISED void afz_adder_multiply(afz_matrix c, const afz_adder *adder, int dtype,
                                       afz_matrix a, afz_matrix b, int rows, int columns,
                                       int depth) {
    const afz_adder own = *adder;
    const int block = own.via_f16 ? VIA_DEPTH : own.products;
    factors left;
    factors right;
    for (int first = 0; first < depth; first += AFZ_DEPTH) {
        const int n = depth - first < AFZ_DEPTH ? depth - first : AFZ_DEPTH;
        const int padded = (n + block - 1) / block * block;
        clear(&left, n, padded);
        clear(&right, n * AFZ_LANES, padded * AFZ_LANES);
        for (int j = 0; j < columns; j += AFZ_LANES) {
            for (int t = 0; t < n; t++)
                take(&right, t * AFZ_LANES, afz_matrix_row(b, first + t) + j, AFZ_LANES, &own,
                     dtype);
            for (int i = 0; i < rows; i++) {
                take(&left, 0, afz_matrix_row(a, i) + first, n, &own, dtype);
                add_all(afz_matrix_row(c, i) + j, &left, 1, &right, padded, &own);
            }
        }
    }
}
