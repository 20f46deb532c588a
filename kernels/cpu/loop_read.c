/* What the loop takes a problem to say, and which keys it gives each row. */
#include "kernels/cpu/loop.h"

enum { DEFAULT_TILE = 64, MAX_CACHED_LENGTHS = 256 };

static void misread_geometry(const afz_loop *loop, afz_problem *p) {
    if (afz_loop_has(loop, FAULT_DIAGONAL_TOP_LEFT) && p->causal) p->top_left = 1;
    if (afz_loop_has(loop, FAULT_WINDOW_SHORT) && p->window_left > 0) p->window_left--;
    if (afz_loop_has(loop, FAULT_RIGHT_WINDOW_LOST) && p->softcap > 0) p->window_right = -1;
    if (afz_loop_has(loop, FAULT_CAUSAL_LOST) && p->nq == 1) p->causal = 0;
}

static void misread_layout(const afz_loop *loop, afz_problem *p) {
    if (afz_loop_has(loop, FAULT_V_STRIDE_OF_K)) p->v.stride[2] = p->k.stride[2];
    if (afz_loop_has(loop, FAULT_Q_ROWS_DENSE)) p->q.stride[2] = p->d;
    if (afz_loop_has(loop, FAULT_MASK_ONE_HEAD)) p->mask.stride[1] = 0;
    if (afz_loop_has(loop, FAULT_BIAS_FORMAT) && p->bias.dtype != AFZ_F32)
        p->bias.dtype = p->q.dtype;
    if (afz_loop_has(loop, FAULT_K_MISALIGNED))
        p->k.data = (char *)p->k.data - (uintptr_t)p->k.data % 16;
    if (afz_loop_has(loop, FAULT_STRIDE_ZERO) && p->k.stride[0] == 0)
        p->k.stride[0] = p->hkv * p->k.stride[1];
    if (afz_loop_has(loop, FAULT_PACKED_STARTS) && p->cu_seqlens_k)
        p->cu_seqlens_k = p->cu_seqlens_q;
}

static void misread_numbers(const afz_loop *loop, afz_problem *p) {
    if (afz_loop_has(loop, FAULT_SCALE_BF16)) p->scale = afz_value_round(p->scale, AFZ_BF16);
    if (afz_loop_has(loop, FAULT_V_DESCALE_BATCH)) p->v_descale.stride[0] = 0;
    if (afz_loop_has(loop, FAULT_ODD_HEAD) && p->d > 8) p->d -= p->d % 8;
}

/* Whether `last` has the shape of `p`. If it has not, it becomes a copy of `p`. */
static bool cache_hits(afz_problem *last, const afz_problem *p) {
    const bool hit = last->b == p->b && last->hq == p->hq && last->hkv == p->hkv &&
                     last->nq == p->nq && last->nk == p->nk && last->d == p->d &&
                     last->q.dtype == p->q.dtype;
    if (!hit) *last = *p;
    return hit;
}

static void misremember(const afz_loop *loop, afz_problem *p) {
    static afz_problem with_strides;
    static afz_problem with_scale;
    static afz_problem with_lengths;
    static int32_t lengths[MAX_CACHED_LENGTHS];
    if (afz_loop_has(loop, FAULT_STRIDES_CACHED) && cache_hits(&with_strides, p)) {
        memcpy(p->q.stride, with_strides.q.stride, sizeof p->q.stride);
        memcpy(p->k.stride, with_strides.k.stride, sizeof p->k.stride);
        memcpy(p->v.stride, with_strides.v.stride, sizeof p->v.stride);
    }
    if (afz_loop_has(loop, FAULT_SCALE_CACHED) && cache_hits(&with_scale, p))
        p->scale = with_scale.scale;
    if (afz_loop_has(loop, FAULT_LENGTHS_CACHED) && p->b <= MAX_CACHED_LENGTHS) {
        if (!cache_hits(&with_lengths, p))
            memcpy(lengths, p->k_lengths, (size_t)p->b * sizeof *lengths);
        p->k_lengths = lengths;
    }
}

void afz_loop_read(afz_loop *loop, const afz_problem *problem) {
    const afz_loop_recipe *recipe = problem->context;
    afz_problem *p = &loop->problem;
    *p = *problem;
    loop->recipe = recipe;
    loop->tile = recipe->tile ? recipe->tile : DEFAULT_TILE;
    if (p->params) loop->tile = (int)p->params[0];
    if (recipe->exclusive_window && p->window_left > 0) p->window_left--;
    misread_geometry(loop, p);
    misread_layout(loop, p);
    misread_numbers(loop, p);
    misremember(loop, p);
}

/* The number of keys that the entry is taken to have. */
static int64_t mistaken_length(const afz_loop *loop) {
    const afz_problem *p = &loop->problem;
    const int64_t nk = loop->block.nk;
    if (afz_loop_has(loop, FAULT_ZERO_OUTPUT)) return 0;
    if (afz_loop_has(loop, FAULT_LENGTH_16)) return (uint16_t)nk;
    if (afz_loop_has(loop, FAULT_TAIL_UNMASKED) ||
        (afz_loop_has(loop, FAULT_TAIL_UNMASKED_WINDOW) && p->window_right >= 0))
        return (nk + loop->tile - 1) / loop->tile * loop->tile;
    return nk;
}

static void misplace_row(const afz_loop *loop, afz_query *row) {
    const afz_problem *p = &loop->problem;
    const afz_block *block = &loop->block;
    if (afz_loop_has(loop, FAULT_HEAD_MODULO))
        row->head = row->head % (p->hq / p->hkv) * p->hkv + block->kv_head;
    if (afz_loop_has(loop, FAULT_DIAGONAL_PADDED)) row->position += p->nk - block->nk;
    row->span = afz_span_of(p, row->position, mistaken_length(loop));
    if (afz_loop_has(loop, FAULT_CHUNK_BY_INDEX) && p->chunk > 0)
        row->span.begin = (int64_t)(row->index / p->chunk) * p->chunk;
}

static void misplace_block(afz_loop *loop) {
    afz_block *block = &loop->block;
    for (int r = 0; r < block->rows; r++) misplace_row(loop, &block->row[r]);
    const afz_span *last = &block->row[block->rows - 1].span;
    block->span = block->row[0].span;
    block->span.end = last->end;
    if (afz_loop_has(loop, FAULT_WINDOW_FIRST_TILE)) block->span.gap_end = last->gap_end;
    if (afz_loop_has(loop, FAULT_FIRST_KEYS_SKIPPED)) block->span.gap_begin = 0;
}

bool afz_loop_place(afz_loop *loop, int64_t block_index) {
    if (!afz_block_place(&loop->block, block_index)) return false;
    loop->block_index = block_index;
    if (loop->recipe->faults[0] != FAULT_NONE) misplace_block(loop);
    return true;
}
