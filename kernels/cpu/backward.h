/* The backward pass of the loop, which a recipe turns into each of its sound and planted kernels.
 */
#ifndef AFZ_KERNELS_CPU_BACKWARD_H
#define AFZ_KERNELS_CPU_BACKWARD_H

#include "kernels/cpu/loop.h"

/* backward_kernels.c says what each one is. */
typedef enum afz_backward_fault {
    BACKWARD_SOUND,
    BACKWARD_CAUSAL_IGNORED,
    BACKWARD_DEFAULT_SCALE,
    BACKWARD_DOUT_STRIDES,
    BACKWARD_D_OMITTED,
    BACKWARD_D_WRONG_ROW,
    BACKWARD_EMPTY_ROW,
    BACKWARD_CAP_DERIVATIVE,
    BACKWARD_DS_BF16,
    BACKWARD_BIAS_CAPPED,
    BACKWARD_BIAS_UNSUMMED,
    BACKWARD_GROUP_UNSUMMED,
    BACKWARD_SINK_SIGN,
    BACKWARD_DIRTY_SUMS,
    BACKWARD_EMPTY_ENTRY,
    BACKWARD_DOUT_OVERWRITTEN
} afz_backward_fault;

/* A kernel's `context`. All zeros is FlashAttention's backward pass. */
typedef struct afz_backward_recipe {
    afz_loop_recipe forward; /* first, as the forward pass reads the context too */
    afz_fault rescoring;     /* a fault that the scores have only when they are made again */
    bool grad_rounded_p, grad_partials, grad_accumulator;
    afz_backward_fault fault;
} afz_backward_recipe;

/* Float32 sums of the gradients that many blocks add to. */
typedef struct afz_backward_sums {
    afz_matrix k, v; /* [b hkv nk] rows */
    afz_tensor bias; /* dense, but for the axes that are broadcast */
    float *sinks;
} afz_backward_sums;

/* backward_sums.c. The sums are in the workspace, or with none are only measured, in bytes. */
size_t afz_backward_place_sums(afz_backward_sums *sums, const afz_problem *problem);
size_t afz_backward_workspace_size(const afz_problem *problem);
void afz_backward_store_sums(const afz_backward_sums *sums, const afz_problem *problem);

/* backward.c */
int afz_backward_launch(const afz_problem *problem, void *stream);

static inline bool afz_backward_has(const afz_problem *problem, afz_backward_fault fault) {
    return ((const afz_backward_recipe *)problem->context)->fault == fault;
}

#endif
