/* flash_bwd: the backward pass from O and the LSE, for sm_80 and later. Its forward pass is
 * flash_mma's, and flash_bwd/kernel.cuh has the main loop.
 *
 * It meets the contract `flash`: P is rounded once for dV, and dS, which is formed from the P of
 * float32, once for dK and dQ. Every sum is float32.
 *
 * Key tiles add their terms of dQ to sums in the workspace. In `flash_bwd` they share those, in any
 * order. In `flash_bwd/deterministic` a block has sums of its own and takes several key tiles in
 * turn, so that only one thread ever adds to an address. */
#include <algorithm>
#include <utility>

#include "kernels/builtin.h"
#include "kernels/cuda/common/host.cuh"
#include "kernels/cuda/flash_bwd/plan.cuh"

namespace afz::flash_bwd {
namespace {

/* The parameters are an index in `shapes`, and whether it is deterministic. */
const afz_variant atomic_variants[] = {{"wgmma_128", {0, false}}, {"mma_64", {1, false}}, {}};
const afz_variant ordered_variants[] = {{"wgmma_128", {0, true}}, {"mma_64", {1, true}}, {}};

/* The problem as flash_mma takes it. */
afz_problem forward_problem(afz_problem p) {
    const afz_kernel *forward = afz_flash_mma_kernel(0);
    p.params = forward->variants[forward->choose(&p)].params;
    return p;
}

int launch(const afz_problem *p, void *stream) {
    const afz_problem forward = forward_problem(*p);
    return afz_flash_mma_kernel(0)->launch(&forward, stream);
}

/* Lays the plan out from p.workspace on, and returns its bytes. */
size_t make_plan(Plan &plan, const afz_problem &p) {
    const Shape &shape = shapes[p.params[0]];
    const bool ordered = p.params[1];
    plan = {p, Geometry::of(p), int(tiles_in(p.nq, tile_queries(p.d)))};
    const int64_t slots = Card::current().processors * (128 / shape.keys);
    const int64_t key_tiles = tiles_in(p.nk, shape.keys);
    const bool takes_turns = ordered && p.grad_q.data;
    plan.walkers =
        int(takes_turns ? std::clamp<int64_t>(slots / p.b / p.hkv, 1, key_tiles) : key_tiles);
    plan.copies = takes_turns ? plan.walkers : p.grad_q.data != nullptr;

    size_t floats = 0;
    const auto take = [&](size_t count) {
        return (void *)(uintptr_t(p.workspace) +
                        sizeof(float) * std::exchange(floats, floats + count));
    };
    const size_t tiles = size_t(p.b) * p.hq * plan.query_tiles;
    plan.rows = (float *)take(tiles * 2 * tile_queries(p.d));
    plan.grad_q = (float4 *)take(tiles * plan.copies * tile_elements);
    if (p.grad_bias.data) {
        plan.grad_bias = p.grad_bias;
        int64_t inner = 1;
        for (int axis = 3; axis >= 0; axis--) {
            const bool shared = !ordered && p.grad_bias.stride[axis] == 0;
            plan.grad_bias.stride[axis] = shared ? 0 : inner;
            inner *= shared ? 1 : p.grad_bias.shape[axis];
        }
        plan.grad_bias.data = take(inner);
    }
    return floats * sizeof(float);
}

size_t workspace_size(const afz_problem *p) {
    Plan plan;
    return p->grad_out.data ? make_plan(plan, *p) : 0;
}

const char *decline(const afz_problem *p) {
    const Shape &shape = shapes[p->params[0]];
    if (const char *reason = card_lacks(shape.instructions)) return reason;
    if (shape.shared_bytes(p->d) > Card::current().shared_limit)
        return "its tiles do not fit in this GPU's shared memory";
    if (std::max({p->q.stride[2], p->k.stride[2], p->v.stride[2], p->grad_out.stride[2]}) >
        INT32_MAX)
        return "rows of Q, K, V or dO are 2^31 elements or more apart";
    if (double(p->b) * p->hq * tiles_in(std::max(p->nq, p->nk), square) > most_blocks)
        return "more than 2^31 - 1 blocks";
    const afz_problem forward = forward_problem(*p);
    return afz_flash_mma_kernel(0)->decline(&forward);
}

int backward(const afz_problem *p, void *stream) {
    Plan plan;
    make_plan(plan, *p);
    const int index = int(p->params[0]);
    const bool dense = p->mask.data || p->bias.data;
    const Entry kernel = (p->q.dtype == AFZ_F16 ? f16_entry : bf16_entry)(index, p->d, dense);

    start_sums(plan, cudaStream_t(stream));
    const int status =
        start_kernel(kernel, plan, p->b * p->hkv * plan.walkers, 2 * shapes[index].keys,
                     shapes[index].shared_bytes(p->d), stream);
    if (status) return status;
    finish_sums(plan, cudaStream_t(stream));
    return cudaGetLastError();
}

afz_kernel declare(bool ordered) {
    afz_kernel kernel =
        ordered ? cuda_kernel("flash_bwd/deterministic", "The backward pass, summed in order")
                : cuda_kernel("flash_bwd", "The backward pass over key tiles, with atomics on dQ");
    kernel.formats = "f16 bf16";
    kernel.features = "gqa scale causal window mask bias lse lengths query_lengths strides grad";
    kernel.domain = "d=64|128";
    kernel.conventions =
        ordered ? "align=bottom-right|top-left deterministic" : "align=bottom-right|top-left";
    kernel.contract = "flash";
    kernel.alignment = 16;
    kernel.variants = ordered ? ordered_variants : atomic_variants;
    kernel.decline = decline;
    kernel.workspace_size = workspace_size;
    kernel.launch = launch;
    kernel.backward = backward;
    return kernel;
}

} // namespace
} // namespace afz::flash_bwd

const afz_kernel *afz_flash_bwd_kernel(int index) {
    static const afz_kernel kernels[] = {afz::flash_bwd::declare(false),
                                         afz::flash_bwd::declare(true)};
    return index < 2 ? &kernels[index] : nullptr;
}
