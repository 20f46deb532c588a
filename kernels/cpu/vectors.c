#include "kernels/cpu/vectors.h"

#include "kernels/cpu/lanes.h"

#include <math.h>

enum { PANEL_ROWS = 4, PANEL_COLUMNS = 4 * AFZ_LANES };

/* The callers of these three pass a constant format, so each call becomes a loop of its own. */
static inline void load_as(float *to, const void *data, int dtype, int64_t offset, int n) {
#pragma omp simd
    for (int c = 0; c < n; c++) to[c] = afz_value_load(data, dtype, offset + c);
}

static inline void store_as(void *data, int dtype, int64_t offset, const float *x, int n) {
#pragma omp simd
    for (int c = 0; c < n; c++) afz_value_store(data, dtype, offset + c, x[c]);
}

static inline void round_as(float *x, int n, int dtype) {
#pragma omp simd
    for (int c = 0; c < n; c++) x[c] = afz_value_round(x[c], dtype);
}

static inline void load_row(float *to, const afz_tensor *from, int64_t offset, int n) {
    if (from->stride[3] != 1) {
        for (int c = 0; c < n; c++)
            to[c] = afz_value_load(from->data, (int)from->dtype, offset + c * from->stride[3]);
        return;
    }
    switch (from->dtype) {
    case AFZ_F32: load_as(to, from->data, AFZ_F32, offset, n); break;
    case AFZ_F16: load_as(to, from->data, AFZ_F16, offset, n); break;
    case AFZ_BF16: load_as(to, from->data, AFZ_BF16, offset, n); break;
    case AFZ_E4M3: load_as(to, from->data, AFZ_E4M3, offset, n); break;
    case AFZ_E5M2: load_as(to, from->data, AFZ_E5M2, offset, n); break;
    default: load_as(to, from->data, AFZ_BOOL, offset, n); break;
    }
}

AFZ_VECTORISED void afz_matrix_load(afz_matrix to, const afz_tensor *from, const int64_t *offsets,
                                    int rows, int n) {
    for (int i = 0; i < rows; i++) {
        float *row = afz_matrix_row(to, i);
        const int loaded = offsets[i] == AFZ_NO_ROW ? 0 : n;
        if (loaded) load_row(row, from, offsets[i], n);
        if (loaded < to.pitch) memset(row + loaded, 0, (size_t)(to.pitch - loaded) * sizeof *row);
    }
}

AFZ_VECTORISED void afz_vector_store(const afz_tensor *to, int64_t offset, const float *x, int n) {
    if (to->stride[3] != 1) {
        for (int c = 0; c < n; c++)
            afz_value_store(to->data, (int)to->dtype, offset + c * to->stride[3], x[c]);
        return;
    }
    switch (to->dtype) {
    case AFZ_F16: store_as(to->data, AFZ_F16, offset, x, n); break;
    case AFZ_BF16: store_as(to->data, AFZ_BF16, offset, x, n); break;
    case AFZ_E4M3: store_as(to->data, AFZ_E4M3, offset, x, n); break;
    case AFZ_E5M2: store_as(to->data, AFZ_E5M2, offset, x, n); break;
    default: store_as(to->data, AFZ_F32, offset, x, n); break;
    }
}

AFZ_VECTORISED void afz_vector_round(float *x, int n, int dtype) {
    switch (dtype) {
    case AFZ_F16: round_as(x, n, AFZ_F16); break;
    case AFZ_BF16: round_as(x, n, AFZ_BF16); break;
    case AFZ_E4M3: round_as(x, n, AFZ_E4M3); break;
    case AFZ_E5M2: round_as(x, n, AFZ_E5M2); break;
    default: break;
    }
}

AFZ_VECTORISED void afz_matrix_transpose(afz_matrix to, afz_matrix from, int rows, int columns) {
    for (int top = 0; top < rows; top += AFZ_LANES) {
        const int height = rows - top < AFZ_LANES ? rows - top : AFZ_LANES;
        const float *strip = afz_matrix_row(from, top);
        for (int c = 0; c < columns; c++) {
            float *lanes = afz_matrix_row(to, c) + top;
            if (height == AFZ_LANES) {
#pragma GCC unroll 16
                for (int i = 0; i < AFZ_LANES; i++) lanes[i] = strip[i * from.pitch + c];
            } else {
                memset(lanes, 0, AFZ_LANES * sizeof *lanes);
                for (int i = 0; i < height; i++) lanes[i] = strip[i * from.pitch + c];
            }
        }
    }
}

/* One panel of c, whose constant size lets its sums stay in registers. */
static inline void multiply_panel(afz_matrix c, afz_matrix a, afz_matrix b, int rows, int columns,
                                  int depth) {
    float sums[PANEL_ROWS][PANEL_COLUMNS];
#pragma GCC unroll 4
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++) sums[i][j] = 0;
    for (int t = 0; t < depth; t++) {
        const float *right = afz_matrix_row(b, t);
#pragma GCC unroll 4
        for (int i = 0; i < rows; i++) {
            const float left = afz_matrix_row(a, i)[t];
#pragma GCC unroll 8
            for (int j = 0; j < columns; j += AFZ_LANES)
#pragma omp simd
                for (int l = 0; l < AFZ_LANES; l++)
                    sums[i][j + l] = fmaf(left, right[j + l], sums[i][j + l]);
        }
    }
#pragma GCC unroll 4
    for (int i = 0; i < rows; i++)
#pragma omp simd
        for (int j = 0; j < columns; j++) afz_matrix_row(c, i)[j] += sums[i][j];
}

static inline afz_matrix from_element(afz_matrix m, int i, int j) {
    return (afz_matrix){afz_matrix_row(m, i) + j, m.pitch};
}

static inline void multiply_strip(afz_matrix c, afz_matrix a, afz_matrix b, int rows, int columns,
                                  int depth) {
    int i = 0;
    for (; i + PANEL_ROWS <= rows; i += PANEL_ROWS)
        multiply_panel(from_element(c, i, 0), from_element(a, i, 0), b, PANEL_ROWS, columns, depth);
    for (; i < rows; i++)
        multiply_panel(from_element(c, i, 0), from_element(a, i, 0), b, 1, columns, depth);
}

/* The widest panel takes 16 registers of 16 lanes, which only AVX-512 has to spare. */
static inline bool has_wide_registers(void) {
#ifdef __x86_64__
    return __builtin_cpu_supports("avx512f");
#else
    return false;
#endif
}

AFZ_VECTORISED void afz_product_f32(afz_matrix c, afz_matrix a, afz_matrix b, int rows, int columns,
                                    int depth) {
    int j = 0;
    for (; has_wide_registers() && j + PANEL_COLUMNS <= columns; j += PANEL_COLUMNS)
        multiply_strip(from_element(c, 0, j), a, from_element(b, 0, j), rows, PANEL_COLUMNS, depth);
    for (; j < columns; j += AFZ_LANES)
        multiply_strip(from_element(c, 0, j), a, from_element(b, 0, j), rows, AFZ_LANES, depth);
}

static inline float sum_of_lanes(float *lanes) {
#pragma GCC unroll 4
    for (int half = AFZ_LANES / 2; half; half /= 2)
#pragma omp simd
        for (int l = 0; l < half; l++) lanes[l] += lanes[l + half];
    return lanes[0];
}

AFZ_VECTORISED void afz_vector_dots(float *dots, const float *x, afz_matrix m, int rows) {
    for (int j = 0; j < rows; j++) {
        const float *row = afz_matrix_row(m, j);
        float lanes[AFZ_LANES] = {0};
        for (int c = 0; c < m.pitch; c += AFZ_LANES)
#pragma omp simd
            for (int l = 0; l < AFZ_LANES; l++) lanes[l] = fmaf(x[c + l], row[c + l], lanes[l]);
        dots[j] = sum_of_lanes(lanes);
    }
}

AFZ_VECTORISED float afz_vector_sum(const float *x, int n) {
    float lanes[AFZ_LANES] = {0};
    for (int c = 0; c < n; c += AFZ_LANES)
#pragma omp simd
        for (int l = 0; l < AFZ_LANES; l++) lanes[l] += x[c + l];
    return sum_of_lanes(lanes);
}

AFZ_VECTORISED float afz_vector_max(const float *x, int n) {
    float lanes[AFZ_LANES];
    for (int l = 0; l < AFZ_LANES; l++) lanes[l] = -INFINITY;
    for (int c = 0; c < n; c += AFZ_LANES) {
#pragma omp simd
        for (int l = 0; l < AFZ_LANES; l++) lanes[l] = larger(x[c + l], lanes[l]);
    }
#pragma GCC unroll 4
    for (int half = AFZ_LANES / 2; half; half /= 2)
#pragma omp simd
        for (int l = 0; l < half; l++) lanes[l] = larger(lanes[l + half], lanes[l]);
    return lanes[0];
}

AFZ_VECTORISED void afz_vector_scale(float *x, int n, float factor) {
#pragma omp simd
    for (int c = 0; c < n; c++) x[c] *= factor;
}

/* Splits exp(x) into 2^n (1 + q), and returns q.
 * Requires: |x| <= 128.
 * Because:  r = x - n ln 2 is at most 0.347 in size, where Taylor's series to r^7 is off by less
 *           than 2^-27; ln 2 is held as two floats, and the first product cancels exactly. */
static inline float split_exp(int32_t *n, float x) {
    const float integers = 0x1.8p23F; /* a float of this size has no fraction */
    const float shifted = fmaf(x, 0x1.715476p0F, integers);
    const float whole = shifted - integers;
    const float r = fmaf(whole, 0x1.05c61p-29F, fmaf(whole, -0x1.62e43p-1F, x));
    float series = fmaf(r, 1.0F / 5040, 1.0F / 720);
    series = fmaf(r, series, 1.0F / 120);
    series = fmaf(r, series, 1.0F / 24);
    series = fmaf(r, series, 1.0F / 6);
    series = fmaf(r, series, 1.0F / 2);
    *n = (int32_t)(afz_float_bits_(shifted) - afz_float_bits_(integers));
    return fmaf(r * r, series, r);
}

static inline float power_of_two(int32_t n) {
    return afz_bits_float_(((uint32_t)n + 127U) << 23);
}

static inline float lane_exp(float x) {
    const int vanishes = x < -104.0F; /* exp(-104) is under half the least subnormal */
    int32_t n;
    const float q = split_exp(&n, pick(vanishes, 0, pick(x > 89.0F, 89.0F, x)));
    /* In two steps, as 2^n may be outside the normal range. */
    return pick(vanishes, 0, (1 + q) * power_of_two(n >> 1) * power_of_two(n - (n >> 1)));
}

/* tanh |x| = -e / (e + 2), where e = exp(-2 |x|) - 1 is formed without cancellation. */
static inline float lane_tanh(float x) {
    int32_t n;
    const float q = split_exp(&n, -2 * pick(fabsf(x) > 10.0F, 10.0F, fabsf(x)));
    const float e = fmaf(power_of_two(n), q, power_of_two(n) - 1);
    return copysignf(e / (e + 2), x);
}

AFZ_VECTORISED void afz_vector_exp(float *x, int n, float shift) {
#pragma omp simd
    for (int c = 0; c < n; c++) x[c] = lane_exp(x[c] - shift);
}

AFZ_VECTORISED void afz_vector_tanh(float *x, int n, float divisor) {
#pragma omp simd
    for (int c = 0; c < n; c++) x[c] = lane_tanh(x[c] / divisor);
}
