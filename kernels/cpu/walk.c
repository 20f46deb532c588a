#include "kernels/cpu/walk.h"

#include <errno.h>
#include <math.h>
#include <stdatomic.h>

/* Takes blocks from a shared count until none is left. Later queries see more keys, so they go
 * first. A thread that gets no memory takes none. */
static void work(const afz_problem *problem, int height, void (*attend)(afz_block *),
                 atomic_int_least64_t *left) {
    afz_block block;
    if (!afz_block_init(&block, problem, height)) return;
    for (int64_t index; (index = atomic_fetch_sub(left, 1) - 1) >= 0;) {
        if (!afz_block_place(&block, index)) continue;
        afz_block_load_queries(&block);
        afz_block_clear(&block);
        afz_block_set_tile(&block, block.span.begin, 0);
        attend(&block);
    }
    afz_block_free(&block);
}

int afz_walk_blocks(const afz_problem *problem, int height, double least_work,
                    void (*attend)(afz_block *block)) {
    const afz_problem *p = problem;
    atomic_int_least64_t left = afz_block_count(p, height);
    if (left > 1 && (double)p->b * p->hq * p->nq * p->nk * (p->d + p->dv) >= least_work) {
#pragma omp parallel
        work(p, height, attend, &left);
    } else {
        work(p, height, attend, &left);
    }
    return left > 0 ? ENOMEM : 0;
}

bool afz_walk_next_tile(afz_block *block, int tile) {
    const afz_problem *p = block->problem;
    int64_t first = block->keys ? block->first_key + tile : block->first_key / tile * tile;
    while (first < block->span.end && !afz_span_meets(block->span, first, tile)) first += tile;
    const int64_t left = block->span.end - first;
    if (left <= 0) return false;
    int64_t offsets[AFZ_MAX_TILE];
    afz_block_set_tile(block, first, left < tile ? (int)left : tile);
    afz_block_key_offsets(offsets, block, &p->k, first, block->keys);
    afz_matrix_load(block->k, &p->k, offsets, block->keys, p->d);
    afz_block_key_offsets(offsets, block, &p->v, first, block->keys);
    afz_matrix_load(block->v, &p->v, offsets, block->keys, p->dv);
    return true;
}

void afz_walk_finish_scores(afz_block *block, int r) {
    const afz_problem *p = block->problem;
    if (p->bias.data) afz_scores_add_bias(block, r, afz_block_pair_offset(block, &p->bias, r));
    if (p->alibi_slopes.data)
        afz_scores_add_alibi(block, r, afz_head_value(&p->alibi_slopes, block->row[r].head));
    if (p->mask.data)
        afz_scores_apply_mask(block, r, afz_block_pair_offset(block, &p->mask, r), -INFINITY);
    afz_scores_apply_span(block, r, -INFINITY);
}

void afz_walk_store(const afz_block *block, int r, float lse) {
    const afz_problem *p = block->problem;
    afz_vector_store(&p->out, afz_block_query_offset(block, &p->out, r),
                     afz_matrix_row(block->out, r), p->dv);
    if (p->lse.data) ((float *)p->lse.data)[afz_block_query_offset(block, &p->lse, r)] = lse;
}
