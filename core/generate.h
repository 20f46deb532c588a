/* Fills the inputs of a problem in the form of afz_case_problem. Rows of Q, K and V past an
 * entry's length are left as they are. */
#ifndef AFZ_CORE_GENERATE_H
#define AFZ_CORE_GENERATE_H

#include "core/recipe.h"

AFZ_BEGIN_C

void afz_generate_cpu(const afz_problem *problem, const afz_recipe *recipe);

/* The same bits, in one launch on a cudaStream_t. The problem's tensors, q_lengths and k_lengths
 * are on the device, and the tensors start at multiples of 16 bytes. */
void afz_generate_gpu(const afz_problem *problem, const afz_recipe *recipe, void *stream);

AFZ_INLINE bool afz_role_is_input(int role) {
    return role != AFZ_OUT && role != AFZ_LSE && role < AFZ_GRAD_Q;
}

/* Whether an input is made of afz_lines; the others are patterns. */
AFZ_INLINE bool afz_role_has_lines(int role) {
    return role <= AFZ_V || role == AFZ_GRAD_OUT;
}

AFZ_INLINE bool afz_role_has_keys(int role) {
    return afz_role_primal(role) == AFZ_K || afz_role_primal(role) == AFZ_V;
}

/* How many different indices an axis has: 1 if it is broadcast. */
AFZ_INLINE int64_t afz_tensor_distinct(const afz_tensor *t, int axis) {
    return t->stride[axis] ? t->shape[axis] : afz_imin(t->shape[axis], 1);
}

AFZ_END_C
#endif
