/* How the loop brings in Q, and each tile of K and V. */
#include "kernels/cpu/loop.h"

#include <math.h>

void afz_flush_subnormals(float *x, int n, int dtype) {
    const float least_normal = ldexpf(1, afz_least_exponent(dtype));
#pragma omp simd
    for (int c = 0; c < n; c++) x[c] = fabsf(x[c]) < least_normal ? 0 : x[c];
}

void afz_loop_load_queries(afz_loop *loop) {
    afz_block *block = &loop->block;
    const int dtype = (int)loop->problem.q.dtype;
    const int n = block->rows * (int)block->q.pitch;
    afz_block_load_queries(block);
    if (loop->recipe->flush) afz_flush_subnormals(block->q.at, n, dtype);
    if (loop->recipe->scaled_q) {
        afz_vector_scale(block->q.at, n, block->scale);
        afz_vector_round(block->q.at, n, dtype);
        block->scale = 1;
    }
}

/* The keys that have memory of the entry's own, whatever it holds. */
static int64_t capacity(const afz_block *block) {
    const afz_problem *p = block->problem;
    if (p->page_size > 0)
        return ((int64_t)block->nk + p->page_size - 1) / p->page_size * p->page_size;
    return p->cu_seqlens_k ? block->nk : p->nk;
}

static int keys_before(const afz_loop *loop, int64_t first_key, int64_t end) {
    return end - first_key < loop->tile ? (int)(end - first_key) : loop->tile;
}

static void misaddress(const afz_loop *loop, int64_t *offsets, const afz_tensor *tensor, int read) {
    const afz_block *block = &loop->block;
    const bool is_k = tensor == &loop->problem.k;
    const bool paged = loop->problem.page_size > 0;
    const int size = afz_dtype_size((int)tensor->dtype);
    if (afz_loop_has(loop, FAULT_K_OFFSET_32) && is_k)
        for (int j = 0; j < read; j++) offsets[j] = (int32_t)offsets[j];
    if (afz_loop_has(loop, FAULT_V_BYTES_32) && !is_k)
        for (int j = 0; j < read; j++) offsets[j] = (uint32_t)(offsets[j] * size) / size;
    if (afz_loop_has(loop, FAULT_PAGE_OFFSET_32) && paged)
        for (int j = 0; j < read; j++) offsets[j] = (int32_t)offsets[j];
    if (afz_loop_has(loop, FAULT_PAGE_STRADDLED))
        for (int j = 0; j < read; j++)
            offsets[j] = offsets[j - j % 16] + j % 16 * tensor->stride[2];
    if (afz_loop_has(loop, FAULT_FREE_PAGE) && paged)
        for (int j = read; j < block->keys; j++) offsets[j] = block->kv_head * tensor->stride[1];
}

/* Reads the tile's first `read` rows, and fills the rest with zeros. */
static void load_rows(afz_loop *loop, afz_matrix to, const afz_tensor *from, int channels,
                      int read) {
    const afz_block *block = &loop->block;
    int64_t offsets[AFZ_MAX_TILE];
    afz_block_key_offsets(offsets, block, from, block->first_key, read);
    for (int j = read; j < block->keys; j++) offsets[j] = AFZ_NO_ROW;
    misaddress(loop, offsets, from, read);
    afz_matrix_load(to, from, offsets, block->keys, channels);
    if (loop->recipe->flush)
        afz_flush_subnormals(to.at, block->keys * (int)to.pitch, (int)from->dtype);
}

void afz_loop_load_tile(afz_loop *loop, int64_t first_key) {
    const afz_problem *p = &loop->problem;
    afz_block *block = &loop->block;
    const int64_t readable = loop->recipe->reads_tail ? capacity(block) : block->nk;
    int keys = keys_before(loop, first_key, loop->recipe->reads_tail ? readable : block->span.end);
    if (afz_loop_has(loop, FAULT_FREE_PAGE)) keys = loop->tile;
    const int read = first_key + keys <= readable ? keys : (int)(readable - first_key);
    afz_block_set_tile(block, first_key, keys);
    load_rows(loop, block->k, &p->k, p->d, read);
    load_rows(loop, block->v, &p->v, p->dv, read);
    afz_vector_round(block->v.at, keys * (int)block->v.pitch, (int)loop->recipe->v);
}
