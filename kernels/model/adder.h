/* Products as a profile's tensor cores form them, bit for bit. */
#ifndef AFZ_KERNELS_MODEL_ADDER_H
#define AFZ_KERNELS_MODEL_ADDER_H

#include "kernels/cpu/vectors.h"

enum { AFZ_DEPTH = 64 }; /* a multiple of every adder's and every instruction's */

/* One dot product in each lane: d = c + a . b. */
typedef struct afz_dots {
    float a[AFZ_DEPTH][AFZ_LANES], b[AFZ_DEPTH][AFZ_LANES], c[AFZ_LANES], d[AFZ_LANES];
} afz_dots;

static inline float afz_tf32_of(float x) {
    return afz_bits_float_(afz_float_bits_(x) & ~0x1FFFU);
}

/* In both, the factors are values of `dtype`. This one does not touch `dots->d`. */
void afz_adder_dots(float d[AFZ_LANES], const afz_adder *adder, int dtype, const afz_dots *dots);

/* An afz_product. */
void afz_adder_multiply(afz_matrix c, const afz_adder *adder, int dtype, afz_matrix a, afz_matrix b,
                        int rows, int columns, int depth);

#endif
