/* Merges the parts of split rows. A block takes one row in two steps of eight parts, so that every
 * load is in flight before the first is needed. */
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "kernels/cuda/common/chain.cuh"
#include "kernels/cuda/common/softmax.cuh"
#include "kernels/cuda/split/divisor.cuh"
#include "kernels/cuda/split/parts.cuh"

namespace afz {
namespace {

constexpr int parts_each = 8;
static_assert(Parts::most == parts_each * parts_each);

/* The kernel's parameters, in few bytes: each line of them that it reads may miss the cache. */
struct Merge {
    Parts parts;
    uint16_t *out;
    float *lse;
    int64_t stride[3];
    Divisor nq, hq;
    float unit, unit_log2;
    int format;
};

AFZ_DEVICE void store_pair(uint16_t *to, int format, float low, float high) {
    if (format == AFZ_F16)
        *(__half2 *)to = __floats2half2_rn(low, high);
    else
        *(__nv_bfloat162 *)to = __floats2bfloat162_rn(low, high);
}

/* A lane's four channels of a part. */
struct Part {
    float2 softmax;
    float4 out;
};

/* Merges the first `count` of the parts that lie in a row from these addresses on. */
template <int Quads>
AFZ_DEVICE Part merged(const float2 *softmax, const float4 *outs, int count, float unit_log2) {
    Part parts[parts_each] = {};
    unrolled<parts_each>([&](int i) {
        parts[i].softmax.x = -FLT_MAX;
        if (i < count) parts[i] = {softmax[i], outs[i * Quads]};
    });
    float maximum = -FLT_MAX, total = 0;
    float4 out = {};
    unrolled<parts_each>([&](int i) { maximum = fmaxf(maximum, parts[i].softmax.x); });
    unrolled<parts_each>([&](int i) {
        const float weight = ptx::exp2_flushed((parts[i].softmax.x - maximum) * unit_log2);
        const float4 &x = parts[i].out;
        total = fmaf(weight, parts[i].softmax.y, total);
        out = {fmaf(weight, x.x, out.x), fmaf(weight, x.y, out.y), fmaf(weight, x.z, out.z),
               fmaf(weight, x.w, out.w)};
    });
    return {{maximum, total}, out};
}

/* Each thread takes four channels, so `Quads` threads take a row of each eight parts. */
template <int Quads>
__global__ void __launch_bounds__(Quads *parts_each, 2) merge(const Merge plan) {
    __shared__ float2 softmax_of[parts_each];
    __shared__ float4 out_of[parts_each][Quads];
    chain::let_next_start();
    chain::wait_for_previous();

    const Parts &parts = plan.parts;
    const unsigned team = threadIdx.x / Quads, quad = threadIdx.x % Quads;
    const uint64_t first = uint64_t(blockIdx.x) * unsigned(parts.count) + team * parts_each;
    const unsigned head = plan.nq.quotient(blockIdx.x);
    uint16_t *out = plan.out + plan.hq.quotient(head) * plan.stride[0] +
                    plan.hq.remainder(head) * plan.stride[1] +
                    plan.nq.remainder(blockIdx.x) * plan.stride[2] + 4 * quad;
    asm volatile("" : "+l"(out)); /* works it out while the parts are on their way */
    const Part mine =
        merged<Quads>(parts.softmax + first, (float4 *)parts.outs + first * Quads + quad,
                      parts.count - team * parts_each, plan.unit_log2);
    if (quad == 0) softmax_of[team] = mine.softmax;
    out_of[team][quad] = mine.out;
    __syncthreads();
    if (team > 0) return;

    const Part row =
        merged<Quads>(softmax_of, out_of[0] + quad, blockDim.x / Quads, plan.unit_log2);
    const float total = row.softmax.y, inverse = total > 0 ? __fdividef(1, total) : 0;
    store_pair(out, plan.format, row.out.x * inverse, row.out.y * inverse);
    store_pair(out + 2, plan.format, row.out.z * inverse, row.out.w * inverse);
    if (quad == 0)
        plan.lse[blockIdx.x] = fmaf(row.softmax.x, plan.unit, logf(total / Softmax<16>::lift));
}

} // namespace

cudaError_t merge_parts(const SplitPlan &plan, void *stream) {
    const afz_problem &p = plan.p;
    const Merge given = {plan.parts,          (uint16_t *)p.out.data,
                         (float *)p.lse.data, {p.out.stride[0], p.out.stride[1], p.out.stride[2]},
                         Divisor::of(p.nq),   Divisor::of(p.hq),
                         plan.unit,           plan.unit_log2,
                         int(p.out.dtype)};
    const int threads = int(tiles_in(plan.parts.count, parts_each)) * p.dv / 4;
    const auto kernel = p.dv == 64 ? merge<16> : merge<32>;
    return chain::launch(kernel, given, Parts::rows(p), threads, 0, stream);
}

} // namespace afz
