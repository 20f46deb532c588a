/* The backward pass, from the output and the LSE: a block of queries at a time, over its tiles. */
#include "kernels/cpu/backward.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

enum { FIRST_TILE_ROWS = 64 };

/* The loop's block holds dO in the place of the output, and P in that of the scores. */
typedef struct pass {
    afz_loop loop;
    const afz_backward_recipe *recipe;
    int operand; /* the format of P, dS and dO in the products */
    afz_backward_sums sums;
    float lse[AFZ_LOOP_ROWS], d[AFZ_LOOP_ROWS];
    afz_matrix dq, ds, turned, part;
} pass;

static bool has(const pass *x, afz_backward_fault fault) {
    return x->recipe->fault == fault;
}

static float dot_of_row(const pass *x, int r) {
    const afz_problem *p = &x->loop.problem;
    int64_t offsets[] = {afz_block_query_offset(&x->loop.block, &p->out, r),
                         afz_block_query_offset(&x->loop.block, &p->grad_out, r)};
    const int index = x->loop.block.row[r].index;
    const int back = has(x, BACKWARD_D_WRONG_ROW) ? index - index % FIRST_TILE_ROWS : 0;
    const afz_matrix out = {x->part.at, afz_lanes_pad(p->dv)};
    const afz_matrix dout = {out.at + out.pitch, out.pitch};
    offsets[0] -= back * p->out.stride[2];
    offsets[1] -= back * p->grad_out.stride[2];
    afz_matrix_load(out, &p->out, &offsets[0], 1, p->dv);
    afz_matrix_load(dout, &p->grad_out, &offsets[1], 1, p->dv);
    float d;
    afz_vector_dots(&d, dout.at, out, 1);
    return has(x, BACKWARD_D_OMITTED) ? 0 : d;
}

static void begin_block(pass *x) {
    const afz_problem *p = &x->loop.problem;
    afz_block *block = &x->loop.block;
    int64_t offsets[AFZ_LOOP_ROWS];
    afz_loop_load_queries(&x->loop);
    for (int r = 0; r < block->rows; r++) {
        offsets[r] = afz_block_query_offset(block, &p->grad_out, r);
        x->d[r] = dot_of_row(x, r);
        x->lse[r] = ((const float *)p->lse.data)[afz_block_query_offset(block, &p->lse, r)];
        if (x->recipe->forward.lse_base2) x->lse[r] *= (float)M_LN2;
        if (isinf(x->lse[r]) && !has(x, BACKWARD_EMPTY_ROW)) x->lse[r] = 0;
        if (!p->sinks.data) continue;
        const float weight = expf(afz_head_value(&p->sinks, block->row[r].head) - x->lse[r]);
        x->sums.sinks[block->row[r].head] +=
            (has(x, BACKWARD_SINK_SIGN) ? 1.0F : -1.0F) * weight * x->d[r];
    }
    afz_matrix_load(block->out, &p->grad_out, offsets, block->rows, p->dv);
    afz_vector_round(block->out.at, block->rows * (int)block->out.pitch, x->operand);
    memset(x->dq.at, 0, sizeof(float) * block->rows * x->dq.pitch);
}

static void add_to_bias(pass *x, int r, const float *ds) {
    const afz_block *block = &x->loop.block;
    const afz_tensor *sums = &x->sums.bias;
    if (!x->loop.problem.grad_bias.data) return;
    float *to = (float *)sums->data + afz_block_pair_offset(block, sums, r);
    for (int j = 0; j < block->keys; j++, to += sums->stride[3])
        *to = ds[j] + (has(x, BACKWARD_BIAS_UNSUMMED) ? 0 : *to);
}

/* Turns row r's products into P, and makes its dS. */
static void differentiate(pass *x, int r) {
    const afz_problem *p = &x->loop.problem;
    afz_block *block = &x->loop.block;
    float *weights = afz_matrix_row(block->scores, r);
    float *ds = afz_matrix_row(x->ds, r);
    float tangent[AFZ_MAX_TILE] = {0};
    if (p->softcap > 0 && !has(x, BACKWARD_CAP_DERIVATIVE)) {
        for (int j = 0; j < block->width; j++) tangent[j] = weights[j] * block->scale;
        afz_vector_tanh(tangent, block->width, p->softcap);
    }
    afz_loop_form_scores(&x->loop, r);
    afz_vector_exp(weights, block->width, x->lse[r]);
    if (x->recipe->grad_rounded_p) afz_vector_round(weights, block->width, x->operand);
    memset(ds, 0, sizeof(float) * block->width);
    afz_vector_dots(ds, afz_matrix_row(block->out, r), block->v, block->keys);
    const float descale = afz_block_descale(block, &p->v_descale);
    for (int j = 0; j < block->keys; j++) ds[j] = weights[j] * (ds[j] * descale - x->d[r]);
    if (!has(x, BACKWARD_BIAS_CAPPED)) add_to_bias(x, r, ds);
    for (int j = 0; j < block->keys; j++) ds[j] *= 1 - tangent[j] * tangent[j];
    if (has(x, BACKWARD_BIAS_CAPPED)) add_to_bias(x, r, ds);
    afz_vector_round(weights, block->width, x->operand);
    afz_vector_round(ds, block->width, has(x, BACKWARD_DS_BF16) ? AFZ_BF16 : x->operand);
}

/* sums += weights times operand, with the roundings that the recipe has for a gradient's sums. */
static void accumulate(const pass *x, afz_matrix sums, afz_matrix weights, afz_matrix operand,
                       int rows, int depth, const afz_tensor *gradient) {
    const afz_matrix part = {x->part.at, sums.pitch};
    const int count = rows * (int)sums.pitch;
    if (!gradient->data) return;
    memset(part.at, 0, sizeof(float) * count);
    afz_product_f32(part, weights, operand, rows, (int)sums.pitch, depth);
    if (x->recipe->grad_partials) afz_vector_round(part.at, count, (int)gradient->dtype);
    for (int at = 0; at < count; at++) sums.at[at] += part.at[at];
    if (x->recipe->grad_accumulator) afz_vector_round(sums.at, count, (int)gradient->dtype);
}

static void add_to_keys(const pass *x, afz_matrix sums, afz_matrix weights, afz_matrix operand,
                        const afz_tensor *gradient) {
    const afz_problem *p = &x->loop.problem;
    const afz_block *block = &x->loop.block;
    const int64_t left = block->nk - block->first_key;
    sums.at +=
        (((int64_t)block->entry * p->hkv + block->kv_head) * p->nk + block->first_key) * sums.pitch;
    afz_matrix_transpose(x->turned, weights, block->rows, block->keys);
    accumulate(x, sums, x->turned, operand, left < block->keys ? (int)left : block->keys,
               block->rows, gradient);
}

static void add_tile(pass *x) {
    const afz_problem *p = &x->loop.problem;
    afz_block *block = &x->loop.block;
    afz_block_multiply_keys(block, afz_product_f32);
    for (int r = 0; r < block->rows; r++) differentiate(x, r);
    accumulate(x, x->dq, x->ds, block->k, block->rows, block->keys, &p->grad_q);
    for (int r = 0; has(x, BACKWARD_GROUP_UNSUMMED) && r < block->rows; r++)
        if ((block->row[r].head + 1) % (p->hq / p->hkv))
            afz_vector_scale(afz_matrix_row(x->ds, r), block->width, 0);
    add_to_keys(x, x->sums.k, x->ds, block->q, &p->grad_k);
    add_to_keys(x, x->sums.v, block->scores, block->out, &p->grad_v);
}

static void end_block(const pass *x) {
    const afz_problem *p = &x->loop.problem;
    const afz_block *block = &x->loop.block;
    for (int r = 0; p->grad_q.data && r < block->rows; r++) {
        float *dq = afz_matrix_row(x->dq, r);
        afz_vector_scale(dq, (int)x->dq.pitch, p->scale * afz_block_descale(block, &p->k_descale));
        afz_vector_store(&p->grad_q, afz_block_query_offset(block, &p->grad_q, r), dq, p->d);
        if (has(x, BACKWARD_DOUT_OVERWRITTEN) && p->d == p->dv)
            afz_vector_store(&p->grad_out, afz_block_query_offset(block, &p->grad_out, r), dq,
                             p->d);
    }
}

static void run_block(pass *x) {
    const afz_block *block = &x->loop.block;
    const int tile = x->loop.tile;
    begin_block(x);
    for (int64_t first = 0; first < block->nk; first += tile) {
        if (!afz_span_meets(block->span, first, tile)) continue;
        afz_loop_load_tile(&x->loop, first);
        add_tile(x);
    }
    end_block(x);
}

static void read_problem(pass *x, afz_loop_recipe *scoring, const afz_problem *problem) {
    afz_problem p = *problem;
    x->recipe = problem->context;
    *scoring = x->recipe->forward;
    scoring->faults[0] = x->recipe->rescoring;
    p.context = scoring;
    if (has(x, BACKWARD_CAUSAL_IGNORED)) p.causal = 0;
    if (has(x, BACKWARD_DEFAULT_SCALE)) p.scale = (float)(1 / sqrt(p.d));
    if (has(x, BACKWARD_DOUT_STRIDES)) memcpy(p.grad_out.stride, p.out.stride, sizeof p.out.stride);
    afz_loop_read(&x->loop, &p);
    x->operand = scoring->p == AFZ_P_F32 ? AFZ_F32 : (int)p.q.dtype;
}

/* Returns the memory of the pass's own matrices, to be freed. */
static float *allocate(pass *x) {
    const int d = afz_lanes_pad(x->loop.problem.d), dv = afz_lanes_pad(x->loop.problem.dv);
    const int dq = AFZ_LOOP_ROWS * d, ds = AFZ_LOOP_ROWS * AFZ_TILE_PITCH,
              turned = AFZ_MAX_TILE * AFZ_LOOP_ROWS;
    const size_t floats = dq + ds + turned + AFZ_MAX_TILE * (d > dv ? d : dv);
    float *memory = aligned_alloc(AFZ_LANES * sizeof *memory, floats * sizeof *memory);
    if (!memory) return NULL;
    x->dq = (afz_matrix){memory, d};
    x->ds = (afz_matrix){x->dq.at + dq, AFZ_TILE_PITCH};
    x->turned = (afz_matrix){x->ds.at + ds, AFZ_LOOP_ROWS};
    x->part.at = x->turned.at + turned;
    return memory;
}

int afz_backward_launch(const afz_problem *problem, void *stream) {
    (void)stream;
    pass x;
    afz_loop_recipe scoring;
    read_problem(&x, &scoring, problem);
    const size_t bytes = afz_backward_place_sums(&x.sums, problem);
    const size_t kept = has(&x, BACKWARD_DIRTY_SUMS) ? sizeof(float) * problem->hq : 0;
    memset(problem->workspace, 0, bytes - kept);
    float *memory = allocate(&x);
    const bool ready = memory && afz_block_init(&x.loop.block, &x.loop.problem, AFZ_LOOP_ROWS);
    for (int64_t index = 0; ready && index < afz_block_count(problem, AFZ_LOOP_ROWS); index++)
        if (afz_loop_place(&x.loop, index)) run_block(&x);
    if (ready) {
        afz_backward_store_sums(&x.sums, problem);
        afz_block_free(&x.loop.block);
    }
    free(memory);
    return ready ? 0 : ENOMEM;
}
