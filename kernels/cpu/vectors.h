/* Vectorised float32 arithmetic on rows and tiles. */
#ifndef AFZ_KERNELS_CPU_VECTORS_H
#define AFZ_KERNELS_CPU_VECTORS_H

#include "attnfuzz/attnfuzz.h"

#include <stdbool.h>

enum { AFZ_LANES = 16 };

/* An offset that loads as a row of zeros. */
#define AFZ_NO_ROW INT64_MIN

static inline int afz_lanes_pad(int n) {
    return (n + AFZ_LANES - 1) / AFZ_LANES * AFZ_LANES;
}

/* The least exponent of a normal value. */
static inline int afz_least_exponent(int dtype) {
    return dtype == AFZ_E4M3 ? -6 : dtype == AFZ_F16 || dtype == AFZ_E5M2 ? -14 : -126;
}

/* Element [i][j] is at[i pitch + j]. The pitch is a multiple of AFZ_LANES. */
typedef struct afz_matrix {
    float *at;
    int64_t pitch;
} afz_matrix;

static inline float *afz_matrix_row(afz_matrix m, int i) {
    return m.at + i * m.pitch;
}

/* Row i becomes the `n` elements along the tensor's last axis from offsets[i], and then zeros. */
void afz_matrix_load(afz_matrix to, const afz_tensor *from, const int64_t *offsets, int rows,
                     int n);

/* Each of the `columns` rows of `to` is padded with zeros to whole lanes. */
void afz_matrix_transpose(afz_matrix to, afz_matrix from, int rows, int columns);

/* c += a b, where a is `rows` by `depth`, and `columns` is a multiple of AFZ_LANES. */
typedef void afz_product(afz_matrix c, afz_matrix a, afz_matrix b, int rows, int columns,
                         int depth);
afz_product afz_product_f32;

/* dots[j] = x . (row j of m), over the whole pitch. */
void afz_vector_dots(float *dots, const float *x, afz_matrix m, int rows);

void afz_vector_store(const afz_tensor *to, int64_t offset, const float *x, int n);

/* In the rest, `n` is a multiple of AFZ_LANES. */
void afz_vector_scale(float *x, int n, float factor);
void afz_vector_round(float *x, int n, int dtype);
float afz_vector_sum(const float *x, int n);
float afz_vector_max(const float *x, int n); /* passes over NaN */

/* x = exp(x - shift), within 2 ulp of the rounded difference's exponential; subnormals are kept. */
void afz_vector_exp(float *x, int n, float shift);

/* x = tanh(x / divisor), within 3 ulp of the rounded quotient's. */
void afz_vector_tanh(float *x, int n, float divisor);

#endif
