/* From a row of products to a row of scores: scale, cap, bias, ALiBi, masks. */
#include "kernels/cpu/loop.h"

#include <float.h>
#include <math.h>

static void round_scores(const afz_loop *loop, float *scores) {
    if (loop->recipe->rounded_scores)
        afz_vector_round(scores, loop->block.width,
                         loop->problem.q.dtype == AFZ_F16 ? AFZ_F16 : AFZ_BF16);
}

static void scale(const afz_loop *loop, float *scores, float factor) {
    afz_vector_scale(scores, loop->block.width, factor);
    round_scores(loop, scores);
}

/* To 11 significant bits: the most error that tanh.approx is documented to have. */
static float coarsen(float x) {
    return afz_bits_float_((afz_float_bits_(x) + 0x1000U) & ~0x1FFFU);
}

static void cap(const afz_loop *loop, float *scores) {
    const float softcap = loop->problem.softcap;
    const int width = loop->block.width;
    if (softcap <= 0) return;
    /* (exp(2 x) - 1) / (exp(2 x) + 1) is infinity over infinity from x = 44.4. */
    if (afz_loop_has(loop, FAULT_TANH_OVERFLOW))
        for (int j = 0; j < width; j++)
            if (isinf(expf(2 * scores[j] / softcap))) scores[j] = NAN;
    afz_vector_tanh(scores, width, softcap);
    if (loop->recipe->tanh_approx)
        for (int j = 0; j < width; j++) scores[j] = coarsen(scores[j]);
    scale(loop, scores, softcap);
}

static void scale_and_cap(const afz_loop *loop, float *scores) {
    const afz_block *block = &loop->block;
    if (afz_loop_has(loop, FAULT_DESCALE_AFTER_CAP)) {
        const float descale = afz_block_descale(block, &loop->problem.k_descale);
        scale(loop, scores, block->scale / descale);
        cap(loop, scores);
        scale(loop, scores, descale);
        return;
    }
    scale(loop, scores, block->scale);
    if (!afz_loop_has(loop, FAULT_CAP_AFTER_BIAS) && !afz_loop_has(loop, FAULT_CAP_AFTER_MASK))
        cap(loop, scores);
}

static void add_bias(afz_loop *loop, float *scores, int r) {
    afz_block *block = &loop->block;
    if (!loop->problem.bias.data) return;
    afz_scores_add_bias(block, r, afz_block_pair_offset(block, &loop->problem.bias, r));
    round_scores(loop, scores);
    if (afz_loop_has(loop, FAULT_BIAS_OVERFLOW))
        for (int j = 0; j < block->keys; j++)
            if (scores[j] * AFZ_LOG2E < -FLT_MAX) scores[j] = -INFINITY;
}

static void add_alibi(afz_loop *loop, float *scores, int r) {
    const afz_problem *p = &loop->problem;
    afz_block *block = &loop->block;
    const bool assumed = afz_loop_has(loop, FAULT_NULL_SLOPES) && p->softcap > 0 && p->causal;
    if (!p->alibi_slopes.data && !assumed) return;
    const int head =
        afz_loop_has(loop, FAULT_SLOPE_OF_KEY_HEAD) ? block->kv_head : block->row[r].head;
    const float slope = afz_head_value(&p->alibi_slopes, head);
    if (loop->recipe->alibi_by_key)
        for (int j = 0; j < block->keys; j++) scores[j] += slope * (float)(block->first_key + j);
    else
        afz_scores_add_alibi(block, r, slope);
    round_scores(loop, scores);
}

static void hide(afz_loop *loop, int r) {
    afz_block *block = &loop->block;
    const float hidden = afz_loop_has(loop, FAULT_FINITE_MASK) ? -10000.0F : -INFINITY;
    if (loop->problem.mask.data) {
        int64_t offset = afz_block_pair_offset(block, &loop->problem.mask, r);
        if (afz_loop_has(loop, FAULT_MASK_OFFSET_32)) offset = (int32_t)offset;
        afz_scores_apply_mask(block, r, offset, hidden);
    }
    afz_scores_apply_span(block, r, hidden);
}

void afz_loop_form_scores(afz_loop *loop, int r) {
    const afz_block *block = &loop->block;
    float *scores = afz_matrix_row(block->scores, r);
    round_scores(loop, scores);
    scale_and_cap(loop, scores);
    add_bias(loop, scores, r);
    if (afz_loop_has(loop, FAULT_CAP_AFTER_BIAS)) cap(loop, scores);
    add_alibi(loop, scores, r);
    hide(loop, r);
    if (afz_loop_has(loop, FAULT_CAP_AFTER_MASK)) {
        cap(loop, scores);
        for (int j = block->keys; j < block->width; j++) scores[j] = -INFINITY;
    }
}
