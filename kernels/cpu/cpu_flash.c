/* cpu_flash: tiled online softmax, with every value in float32 until the output is stored. */
#include "kernels/builtin.h"
#include "kernels/cpu/walk.h"
#include "kernels/cpu/words.h"

#include <math.h>

enum { ROWS = 128, TILE = 64 };

/* Multiply-adds under which waking threads costs more than it saves. */
static const double threaded_work = 0x1p24;

static void form_scores(afz_block *block, int r) {
    const afz_problem *p = block->problem;
    float *scores = afz_matrix_row(block->scores, r);
    afz_vector_scale(scores, block->width, block->scale);
    if (p->softcap > 0) {
        afz_vector_tanh(scores, block->width, p->softcap);
        afz_vector_scale(scores, block->width, p->softcap);
    }
    afz_walk_finish_scores(block, r);
}

/* Turns a row's scores into weights, relative to its running maximum. */
static void absorb(afz_block *block, int r) {
    afz_query *row = &block->row[r];
    float *scores = afz_matrix_row(block->scores, r);
    const float max = afz_vector_max(scores, block->width);
    if (max > row->max) afz_query_rescale(block, r, max, expf(row->max - max));
    afz_vector_exp(scores, block->width, row->max == -INFINITY ? 0 : row->max);
    row->sum += afz_vector_sum(scores, block->width);
}

static void store_row(afz_block *block, int r) {
    const afz_problem *p = block->problem;
    if (p->sinks.data) afz_query_add_sink(block, r, afz_head_value(&p->sinks, block->row[r].head));
    const float lse = afz_query_normalise(block, r, afz_block_descale(block, &p->v_descale));
    afz_walk_store(block, r, lse);
}

static void attend(afz_block *block) {
    while (afz_walk_next_tile(block, TILE)) {
        afz_block_multiply_keys(block, afz_product_f32);
        for (int r = 0; r < block->rows; r++) {
            form_scores(block, r);
            absorb(block, r);
        }
        afz_block_multiply_values(block, afz_product_f32);
    }
    for (int r = 0; r < block->rows; r++) store_row(block, r);
}

static int launch(const afz_problem *p, void *stream) {
    (void)stream;
    return afz_walk_blocks(p, ROWS, threaded_work, attend);
}

const afz_kernel *afz_cpu_flash_kernel(int index) {
    static const afz_kernel kernel = {
        .version = AFZ_INTERFACE_VERSION,
        .size = sizeof(afz_kernel),
        .name = "cpu_flash",
        .summary = "online softmax in float32, vectorised; every forward feature",
        .device = AFZ_CPU,
        .formats = WIDE " " BYTE,
        .features = EVERYTHING " kv_dtype",
        .conventions = EVERY_MEANING,
        .contract = "f32",
        .launch = launch,
    };
    return index == 0 ? &kernel : NULL;
}
