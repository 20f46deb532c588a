/* The sums of dK, dV and the gradients of the bias and the sinks, and their way out. */
#include "kernels/cpu/backward.h"

size_t afz_backward_place_sums(afz_backward_sums *sums, const afz_problem *problem) {
    const afz_problem *p = problem;
    const int64_t keys = (int64_t)p->b * p->hkv * p->nk;
    *sums = (afz_backward_sums){
        .k.pitch = afz_lanes_pad(p->d), .v.pitch = afz_lanes_pad(p->dv), .bias = p->grad_bias};
    int64_t biases = p->grad_bias.data != NULL;
    for (int axis = 3; axis >= 0; axis--) {
        if (!p->grad_bias.stride[axis]) sums->bias.shape[axis] = 1;
        if (p->grad_bias.stride[axis]) sums->bias.stride[axis] = biases;
        biases *= sums->bias.shape[axis];
    }
    if (p->workspace) {
        sums->k.at = p->workspace;
        sums->v.at = sums->k.at + keys * sums->k.pitch;
        sums->sinks = sums->v.at + keys * sums->v.pitch;
        sums->bias.data = sums->sinks + p->hq;
    }
    return sizeof(float) * (size_t)(keys * (sums->k.pitch + sums->v.pitch) + p->hq + biases);
}

size_t afz_backward_workspace_size(const afz_problem *problem) {
    afz_backward_sums sums;
    return problem->grad_out.data ? afz_backward_place_sums(&sums, problem) : 0;
}

static void store_keys(const afz_tensor *to, afz_matrix sums, const afz_problem *p, int b, int h,
                       float factor) {
    const int keys = p->k_lengths ? p->k_lengths[b] : p->nk;
    const int64_t start = p->cu_seqlens_k && !p->page_size ? p->cu_seqlens_k[b] : 0;
    for (int j = 0; to->data && j < keys; j++) {
        float *row = sums.at + (((int64_t)b * p->hkv + h) * p->nk + j) * sums.pitch;
        afz_vector_scale(row, (int)sums.pitch, factor);
        afz_vector_store(to, b * to->stride[0] + h * to->stride[1] + (start + j) * to->stride[2],
                         row, (int)to->shape[3]);
    }
}

static void store_bias(const afz_tensor *to, const afz_tensor *sums) {
    const float *row = sums->data;
    for (int64_t b = 0; b < sums->shape[0]; b++)
        for (int64_t h = 0; h < sums->shape[1]; h++)
            for (int64_t i = 0; i < sums->shape[2]; i++, row += sums->shape[3])
                afz_vector_store(to, b * to->stride[0] + h * to->stride[1] + i * to->stride[2], row,
                                 (int)sums->shape[3]);
}

void afz_backward_store_sums(const afz_backward_sums *sums, const afz_problem *problem) {
    const afz_problem *p = problem;
    const bool scaled_q = ((const afz_loop_recipe *)p->context)->scaled_q;
    for (int b = 0; b < p->b; b++) {
        if (afz_backward_has(p, BACKWARD_EMPTY_ENTRY) && p->q_lengths[b] == 0) continue;
        for (int h = 0; h < p->hkv; h++) {
            const afz_block head = {.entry = b, .kv_head = h};
            const float factor = scaled_q ? 1 / afz_block_descale(&head, &p->k_descale)
                                          : p->scale * afz_block_descale(&head, &p->q_descale);
            store_keys(&p->grad_k, sums->k, p, b, h, factor);
            store_keys(&p->grad_v, sums->v, p, b, h, 1);
        }
    }
    if (p->grad_bias.data) store_bias(&p->grad_bias, &sums->bias);
    for (int h = 0; p->grad_sinks.data && h < p->hq; h++)
        ((float *)p->grad_sinks.data)[h * p->grad_sinks.stride[1]] = sums->sinks[h];
}
