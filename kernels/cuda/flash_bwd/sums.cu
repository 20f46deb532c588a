/* The short kernels around flash_bwd's main one. */
#include <math.h>

#include <algorithm>

#include "kernels/cuda/flash_bwd/elements.cuh"
#include "kernels/cuda/flash_bwd/plan.cuh"

namespace afz::flash_bwd {
namespace {

constexpr int threads = 256;

/* The query tile that a block takes. */
struct Place {
    int entry, head, first_query, nq;

    AFZ_DEVICE explicit Place(const Plan &plan)
        : entry(blockIdx.x / plan.query_tiles / plan.p.hq),
          head(blockIdx.x / plan.query_tiles % plan.p.hq),
          first_query(blockIdx.x % plan.query_tiles * tile_queries(plan.p.d)),
          nq(plan.p.q_lengths[entry]) {
    }

    AFZ_DEVICE uint4 piece(const afz_tensor &t, int query, int channel) const {
        return *(const uint4 *)((const uint16_t *)t.data + index_of(t, entry, head, query) +
                                channel);
    }
};

/* A row that sees no key, or lies past the length, gets an LSE of plus infinity: its P is zero. */
template <afz_dtype Format>
__global__ void __launch_bounds__(threads) start_tile(const __grid_constant__ Plan plan) {
    const afz_problem &p = plan.p;
    const Place place(plan);
    const int queries = tile_queries(p.d), lanes = p.d / 8, channel = threadIdx.x % lanes * 8;
    float *rows = plan.rows + int64_t(blockIdx.x) * 2 * queries;
    unrolled<tile_elements / 8 / threads>([&](int pass) {
        const int row = (pass * threads + threadIdx.x) / lanes, query = place.first_query + row;
        float lse = -INFINITY, sum = 0;
        if (query < place.nq) {
            lse = ((const float *)p.lse.data)[index_of(p.lse, place.entry, place.head, query)];
            const uint4 out = place.piece(p.out, query, channel);
            const uint4 grad = place.piece(p.grad_out, query, channel);
            unrolled<8>([&](int c) {
                sum = fmaf(widen<Format>(((const uint16_t *)&out)[c]),
                           widen<Format>(((const uint16_t *)&grad)[c]), sum);
            });
        }
        for (int step = 1; step < lanes; step *= 2) sum += __shfl_xor_sync(whole_warp, sum, step);
        if (channel > 0) return;
        rows[row] = lse == -INFINITY ? INFINITY : lse;
        rows[queries + row] = sum;
    });
    for (int copy = 0; copy < plan.copies; copy++)
        unrolled<8>([&](int i) { plan.sums_of(blockIdx.x, copy, threadIdx.x / 32)[32 * i] = {}; });
}

template <afz_dtype Format>
__global__ void __launch_bounds__(threads) finish_tile(const __grid_constant__ Plan plan) {
    if (compiled_sm() < 80) return;
    const afz_problem &p = plan.p;
    const Place place(plan);
    Share share;
    for (int copy = 0; copy < plan.copies; copy++)
        unrolled<8>([&](int i) {
            const float4 x = plan.sums_of(blockIdx.x, copy, threadIdx.x / 32)[32 * i];
            float *sum = share.blocks[0][i];
            sum[0] += x.x, sum[1] += x.y, sum[2] += x.z, sum[3] += x.w;
        });
    const int queries = tile_queries(p.d), query = place.first_query + warp_row() % queries;
    const int64_t first = index_of(p.grad_q, place.entry, place.head, query);
    store_rows<Format>(p.grad_q, first + warp_row() / queries * square, place.nq - query, share,
                       p.scale);
}

/* How many different indices an axis has. */
__host__ __device__ int64_t distinct(const afz_tensor &t, int axis) {
    return t.stride[axis] ? t.shape[axis] : 1;
}

__host__ __device__ int64_t elements_of(const afz_tensor &t) {
    return distinct(t, 0) * distinct(t, 1) * distinct(t, 2) * distinct(t, 3);
}

/* A thread takes one element of the bias's gradient, and adds its terms in a fixed order. */
__global__ void __launch_bounds__(threads) finish_bias(const __grid_constant__ Plan plan) {
    const afz_tensor &to = plan.p.grad_bias, &from = plan.grad_bias;
    for (int64_t element = int64_t(blockIdx.x) * threads + threadIdx.x; element < elements_of(to);
         element += int64_t(gridDim.x) * threads) {
        int64_t at[4], terms[4], rest = element;
        for (int axis = 3; axis >= 0; rest /= distinct(to, axis--)) {
            at[axis] = rest % distinct(to, axis);
            terms[axis] = to.stride[axis] ? 1 : distinct(from, axis);
        }
        const float *first = (const float *)from.data + index_of(from, at[0], at[1], at[2], at[3]);
        float sum = 0;
        for (int64_t b = 0; b < terms[0]; b++)
            for (int64_t h = 0; h < terms[1]; h++)
                for (int64_t i = 0; i < terms[2]; i++)
                    for (int64_t j = 0; j < terms[3]; j++) sum += first[index_of(from, b, h, i, j)];
        afz_value_store(to.data, int(to.dtype), index_of(to, at[0], at[1], at[2], at[3]), sum);
    }
}

unsigned tiles_of(const Plan &plan) {
    return unsigned(plan.p.b) * plan.p.hq * plan.query_tiles;
}

} // namespace

void start_sums(const Plan &plan, cudaStream_t stream) {
    const auto start = plan.p.q.dtype == AFZ_F16 ? start_tile<AFZ_F16> : start_tile<AFZ_BF16>;
    start<<<tiles_of(plan), threads, 0, stream>>>(plan);
    if (plan.p.grad_bias.data)
        cudaMemsetAsync(plan.grad_bias.data, 0, elements_of(plan.grad_bias) * sizeof(float),
                        stream);
}

void finish_sums(const Plan &plan, cudaStream_t stream) {
    const auto finish = plan.p.q.dtype == AFZ_F16 ? finish_tile<AFZ_F16> : finish_tile<AFZ_BF16>;
    if (plan.p.grad_q.data) finish<<<tiles_of(plan), threads, 0, stream>>>(plan);
    if (!plan.p.grad_bias.data) return;
    const int64_t blocks = std::min(tiles_in(elements_of(plan.p.grad_bias), threads), most_blocks);
    finish_bias<<<unsigned(blocks), threads, 0, stream>>>(plan);
}

} // namespace afz::flash_bwd
