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
    return (int32_t)(afz_float_bits_(x) >> 23 & 0xFF) - 127;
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

/* The step at which product t is added. */
static inline int step_of(int t, const afz_adder *adder) {
    return adder->via_f16 ? (t & ~30) | (t & 28) >> 1 | (t & 2) << 3 : t;
}

/* One factor for each step: `n` from x, and then zeros. */
static inline void take_row(factors *to, const float *x, int n, const afz_adder *adder, int dtype) {
    float row[AFZ_DEPTH];
    const bool ready = n == AFZ_DEPTH && !adder->via_f16;
    for (int t = 0; !ready && t < AFZ_DEPTH; t++) row[step_of(t, adder)] = t < n ? x[t] : 0;
    take(to, 0, ready ? x : row, AFZ_DEPTH, adder, dtype);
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

/* What is a constant where a block is inlined. */
typedef struct manner {
    int a_lanes; /* `a` has one factor for each step, or one for each lane too */
    int at_once; /* steps for each pass over the lanes: a divisor of the block's */
    afz_rounding aligning, rounding;
} manner;

static inline int64_t index_of(int64_t step, int lanes, int lane) {
    return lanes > 1 ? step * lanes + lane : step;
}

/* Adds one block, from step `first` on. */
static inline void add_block(float *sums, const factors *a, const factors *b, int64_t first,
                             const afz_adder *adder, manner m) {
    const int32_t flushed = adder->flushes ? -126 : NO_EXPONENT;
    const int32_t lowest = adder->floor ? adder->floor : NO_FLOOR;
    int32_t top[AFZ_LANES];
    double per_place[AFZ_LANES];
    double total[AFZ_LANES];
#pragma omp simd
    for (int l = 0; l < AFZ_LANES; l++) {
        sums[l] = pick(exponent_of(sums[l]) < flushed, 0, sums[l]);
        top[l] = sums[l] != 0 ? larger_whole(exponent_of(sums[l]), -126) : lowest;
    }
    for (int64_t t = first; t < first + adder->products; t += m.at_once)
#pragma omp simd
        for (int l = 0; l < AFZ_LANES; l++)
            for (int u = 0; u < m.at_once; u++)
                top[l] = larger_whole(top[l], a->exponent[index_of(t + u, m.a_lanes, l)] +
                                                  b->exponent[index_of(t + u, AFZ_LANES, l)]);
#pragma omp simd
    for (int l = 0; l < AFZ_LANES; l++) {
        per_place[l] = power_of_two(adder->aligned - top[l]);
        total[l] = to_whole(sums[l] * per_place[l], m.aligning);
    }
    for (int64_t t = first; t < first + adder->products; t += m.at_once)
#pragma omp simd
        for (int l = 0; l < AFZ_LANES; l++) {
            double part = -0.0;
            for (int u = 0; u < m.at_once; u++)
                part += to_whole(a->value[index_of(t + u, m.a_lanes, l)] *
                                     b->value[index_of(t + u, AFZ_LANES, l)] * per_place[l],
                                 m.aligning);
            total[l] += part;
        }
#pragma omp simd
    for (int l = 0; l < AFZ_LANES; l++) {
        const double sum = total[l] * power_of_two(top[l] - adder->aligned);
        const float kept = keep(sum, adder->kept, m.rounding);
        sums[l] = pick(exponent_of(kept) < flushed, 0, kept);
    }
}

/* Real adders have four products or more and cut toward zero twice, so they get loops of their own.
 */
static inline void add_blocks(float *sums, const factors *a, int a_lanes, const factors *b,
                              int begin, int end, const afz_adder *adder) {
    const bool usual = adder->products >= 4 && adder->aligning == AFZ_TOWARD_ZERO &&
                       adder->rounding == AFZ_TOWARD_ZERO;
    for (int first = begin; first < end; first += adder->products)
        if (usual)
            add_block(sums, a, b, first, adder,
                      (manner){a_lanes, 4, AFZ_TOWARD_ZERO, AFZ_TOWARD_ZERO});
        else
            add_block(sums, a, b, first, adder,
                      (manner){a_lanes, 1, adder->aligning, adder->rounding});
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
        take(&a, step_of(t, &own) * AFZ_LANES, dots->a[t], AFZ_LANES, &own, dtype);
        take(&b, step_of(t, &own) * AFZ_LANES, dots->b[t], AFZ_LANES, &own, dtype);
    }
    memcpy(d, dots->c, sizeof dots->c);
    add_all(d, &a, AFZ_LANES, &b, AFZ_DEPTH, &own);
}

AFZ_VECTORISED void afz_adder_multiply(afz_matrix c, const afz_adder *adder, int dtype,
                                       afz_matrix a, afz_matrix b, int rows, int columns,
                                       int depth) {
    const afz_adder own = *adder;
    const int block = own.via_f16 ? VIA_DEPTH : own.products;
    static const float zeros[AFZ_LANES];
    factors left;
    factors right;
    for (int first = 0; first < depth; first += AFZ_DEPTH) {
        const int n = depth - first < AFZ_DEPTH ? depth - first : AFZ_DEPTH;
        const int padded = (n + block - 1) / block * block;
        for (int j = 0; j < columns; j += AFZ_LANES) {
            for (int t = 0; t < padded; t++)
                take(&right, step_of(t, &own) * AFZ_LANES,
                     t < n ? afz_matrix_row(b, first + t) + j : zeros, AFZ_LANES, &own, dtype);
            for (int i = 0; i < rows; i++) {
                take_row(&left, afz_matrix_row(a, i) + first, n, &own, dtype);
                add_all(afz_matrix_row(c, i) + j, &left, 1, &right, padded, &own);
            }
        }
    }
}
