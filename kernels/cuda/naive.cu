/* naive: attention as eager PyTorch computes it, and the baseline of every report.
 *
 * The whole score matrix is stored in the input format, so it is rounded after the product, after
 * the scale, and after the softmax: the contract `flash rounded_scores normalised_p`. */
#include <cfloat>
#include <cmath>

#include "kernels/builtin.h"
#include "kernels/cuda/common/host.cuh"
#include "kernels/cuda/problem.cuh"

namespace afz::naive {
namespace {

constexpr double most_matrix_bytes = 8.0 * (1 << 30);
constexpr int threads = 256;
constexpr int side = 16, each = 4; /* a block is side^2 threads, each with each^2 sums */
constexpr int tile = side * each, depth = 16;

/* For each batch entry and head: c = a b^T, where `group` heads share one head of b. */
struct Product {
    afz_tensor c, a, b;
    int heads, group, rows, columns, terms;

    int64_t blocks(int entries) const {
        return tiles_in(rows, tile) * tiles_in(columns, tile) * heads * entries;
    }
};

/* Loads `tile` rows and `depth` terms from the element `start` on; zeros past the given counts. */
__device__ void load_tile(float (&to)[depth][tile + 1], const afz_tensor &t, int64_t start,
                          int rows, int terms) {
    const bool terms_adjoin = t.stride[3] == 1;
    for (int i = threadIdx.x; i < tile * depth; i += threads) {
        const int row = terms_adjoin ? i / depth : i % tile;
        const int term = terms_adjoin ? i % depth : i / tile;
        const int64_t index = start + index_of(t, 0, 0, row, term);
        to[term][row] = row < rows && term < terms ? afz_value_load(t.data, t.dtype, index) : 0;
    }
}

__global__ void __launch_bounds__(threads) multiply(const __grid_constant__ Product p) {
    __shared__ float a[depth][tile + 1], b[depth][tile + 1];
    const unsigned across = tiles_in(p.columns, tile), down = tiles_in(p.rows, tile);
    const int column = blockIdx.x % across * tile, row = blockIdx.x / across % down * tile;
    const int head = blockIdx.x / across / down % p.heads;
    const int entry = blockIdx.x / across / down / p.heads;
    const int y = threadIdx.x / side, x = threadIdx.x % side;

    float sums[each * each] = {};
    for (int term = 0; term < p.terms; term += depth) {
        __syncthreads();
        load_tile(a, p.a, index_of(p.a, entry, head, row, term), p.rows - row, p.terms - term);
        load_tile(b, p.b, index_of(p.b, entry, head / p.group, column, term), p.columns - column,
                  p.terms - term);
        __syncthreads();
#pragma unroll
        for (int i = 0; i < each * each; i++) {
            float part = 0;
            for (int t = 0; t < depth; t++)
                part = fmaf(a[t][y + i / each * side], b[t][x + i % each * side], part);
            sums[i] += part;
        }
    }
#pragma unroll
    for (int i = 0; i < each * each; i++) {
        const int r = row + y + i / each * side, c = column + x + i % each * side;
        if (r < p.rows && c < p.columns)
            afz_value_store(p.c.data, p.c.dtype, index_of(p.c, entry, head, r, c), sums[i]);
    }
}

/* Turns each row of products into weights, in place. One warp takes one row. */
__global__ void __launch_bounds__(threads)
    softmax(const __grid_constant__ afz_problem p, const Geometry geometry) {
    const int64_t row = (int64_t(blockIdx.x) * threads + threadIdx.x) / 32;
    const int64_t entry = row / p.nq / p.hq;
    if (entry >= p.b) return;
    const int query = row % p.nq, head = row / p.nq % p.hq, lane = threadIdx.x % 32;
    const int format = p.q.dtype;
    const Span span = geometry.span(query + (p.top_left ? 0 : p.nk - p.nq), p.nk);
    const auto score = [&](int key) {
        const uint8_t *mask = (const uint8_t *)p.mask.data;
        if (!span.sees(key) || (mask && !mask[index_of(p.mask, entry, head, query, key)]))
            return -INFINITY;
        const float product = afz_value_load(p.workspace, format, row * p.nk + key);
        return afz_value_round(__fmul_rn(product, p.scale), format);
    };

    float top = -FLT_MAX, sum = 0;
    for (int key = lane; key < p.nk; key += 32) top = fmaxf(top, score(key));
    top = warp_max(top);
    for (int key = lane; key < p.nk; key += 32) sum += expf(score(key) - top);
    sum = warp_sum(sum);
    for (int key = lane; key < p.nk; key += 32)
        afz_value_store(p.workspace, format, row * p.nk + key,
                        sum > 0 ? expf(score(key) - top) / sum : 0);
    if (p.lse.data && lane == 0)
        ((float *)p.lse.data)[index_of(p.lse, entry, head, query)] = top + logf(sum);
}

afz_tensor matrix_of(const afz_problem &p) {
    const int64_t head = int64_t(p.nq) * p.nk;
    return {p.workspace, p.q.dtype, {p.b, p.hq, p.nq, p.nk}, {p.hq * head, head, p.nk, 1}};
}

afz_tensor transposed(const afz_tensor &t) {
    return {t.data,
            t.dtype,
            {t.shape[0], t.shape[1], t.shape[3], t.shape[2]},
            {t.stride[0], t.stride[1], t.stride[3], t.stride[2]}};
}

double matrix_bytes(const afz_problem &p) {
    return double(p.b) * p.hq * p.nq * p.nk * afz_dtype_size(p.q.dtype);
}

const char *decline(const afz_problem *p) {
    if (matrix_bytes(*p) > most_matrix_bytes) return "the score matrix would pass 8 GiB";
    return Geometry::decline(*p);
}

size_t workspace_size(const afz_problem *p) {
    return size_t(fmin(matrix_bytes(*p), most_matrix_bytes));
}

int launch(const afz_problem *problem, void *handle) {
    const afz_problem &p = *problem;
    const cudaStream_t stream = cudaStream_t(handle);
    const int group = p.hq / p.hkv;
    const Product scores = {matrix_of(p), p.q, p.k, p.hq, group, p.nq, p.nk, p.d};
    const Product output = {p.out, matrix_of(p), transposed(p.v), p.hq, group, p.nq, p.dv, p.nk};
    const int64_t rows = int64_t(p.b) * p.hq * p.nq;

    multiply<<<scores.blocks(p.b), threads, 0, stream>>>(scores);
    softmax<<<tiles_in(rows, threads / 32), threads, 0, stream>>>(p, Geometry::of(p));
    multiply<<<output.blocks(p.b), threads, 0, stream>>>(output);
    return cudaGetLastError();
}

afz_kernel declare() {
    afz_kernel kernel = cuda_kernel("naive", "Stores the score matrix, as eager PyTorch does");
    kernel.formats = "f32 f16 bf16";
    kernel.features =
        "gqa scale causal window chunk first_keys mask lse dv out_dtype strides channel_strides";
    kernel.conventions = "align=bottom-right|top-left deterministic batch_invariant";
    kernel.contract = "flash rounded_scores normalised_p";
    kernel.decline = decline;
    kernel.workspace_size = workspace_size;
    kernel.launch = launch;
    return kernel;
}

} // namespace
} // namespace afz::naive

const afz_kernel *afz_naive_kernel(int index) {
    static const afz_kernel kernel = afz::naive::declare();
    return index == 0 ? &kernel : nullptr;
}
