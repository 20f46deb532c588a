/* Matrix products as Hopper's tensor cores form them, for the loop's recipes. */
#include "kernels/cpu/loop.h"
#include "kernels/model/adder.h"

static const afz_adder tf32_adder = {.products = 8, .aligned = 25, .kept = 23};
static const afz_adder narrow_adder = {.products = 32, .aligned = 13, .kept = 13};

void afz_product_tf32(afz_matrix c, afz_matrix a, afz_matrix b, int rows, int columns, int depth) {
    afz_adder_multiply(c, &tf32_adder, AFZ_F32, a, b, rows, columns, depth);
}

/* What cutting to tf32 loses of the `n` values from x on. */
static void take_low(float *low, const float *x, int n) {
    for (int i = 0; i < n; i++) low[i] = x[i] - afz_tf32_of(x[i]);
}

void afz_product_tf32x3(afz_matrix c, afz_matrix a, afz_matrix b, int rows, int columns,
                        int depth) {
    float room[AFZ_DEPTH * AFZ_LANES];
    const afz_matrix low = {room, AFZ_LANES};
    for (int first = 0; first < depth; first += AFZ_DEPTH) {
        const int n = depth - first < AFZ_DEPTH ? depth - first : AFZ_DEPTH;
        const afz_matrix left = {a.at + first, a.pitch};
        const afz_matrix right = {afz_matrix_row(b, first), b.pitch};
        for (int i = 0; i < rows; i++) {
            take_low(room, afz_matrix_row(left, i), n);
            afz_product_tf32((afz_matrix){afz_matrix_row(c, i), c.pitch}, low, right, 1, columns,
                             n);
        }
        for (int j = 0; j < columns; j += AFZ_LANES) {
            for (int t = 0; t < n; t++)
                take_low(afz_matrix_row(low, t), afz_matrix_row(right, t) + j, AFZ_LANES);
            afz_product_tf32((afz_matrix){c.at + j, c.pitch}, left, low, rows, AFZ_LANES, n);
        }
    }
    afz_product_tf32(c, a, b, rows, columns, depth);
}

/* bf16 holds the values of both 8-bit formats. */
void afz_product_hopper8(afz_matrix c, afz_matrix a, afz_matrix b, int rows, int columns,
                         int depth) {
    afz_adder_multiply(c, &narrow_adder, AFZ_BF16, a, b, rows, columns, depth);
}
