/* A library for Python benchmarks, which gives a peer the very tensors that a kernel gets. */
#include "core/generate.h"

/* Fills Q, K, V, the mask and the bias of the case `text`, where it has them. They lie on the GPU
 * as in afz_case_problem. `lengths` holds those of the queries and then those of the keys, in
 * pinned memory, which both the host and the GPU can read. */
__attribute__((visibility("default"))) bool afz_bench_inputs(const char *text, void *const *data,
                                                             const int32_t *lengths, void *stream) {
    afz_case c;
    afz_error error;
    if (!afz_case_parse(&c, NULL, text, &error)) return false;
    c.grad = 0;
    afz_problem p;
    afz_case_problem(&p, &c);
    const int roles[] = {AFZ_Q, AFZ_K, AFZ_V, AFZ_MASK, AFZ_BIAS};
    for (int i = 0; i < AFZ_COUNT(roles); i++) afz_problem_tensor(&p, roles[i])->data = data[i];
    p.q_lengths = p.host_q_lengths = lengths;
    p.k_lengths = p.host_k_lengths = lengths + p.b;
    afz_recipe recipe;
    afz_facts facts;
    afz_recipe_make(&recipe, &facts, &c, &p);
    afz_generate_gpu(&p, &recipe, stream);
    return true;
}
