/* The float64 tier's gradients on the GPU. A block owns a tile of one gradient's rows, and makes
 * every patch that adds to it. Each thread holds 2 by 2 of a patch's pairs. */
#include <cuda_runtime.h>

#include "oracle/backward/plan.h"

namespace {

constexpr int SIDE = 32, HALF = SIDE / 2, THREADS = HALF * HALF;
constexpr int STRIPS = 4; /* of SIDE channels, that one block sums */

using Square = double[SIDE][SIDE + 1];

struct Shared {
    Square value[2], size[2]; /* SIDE channels of the rows of two inputs */
    Square squares;           /* with the first two, a patch's shares */
};

__device__ int down(int n) {
    return threadIdx.x / HALF + n * HALF;
}

__device__ int across(int n) {
    return threadIdx.x % HALF + n * HALF;
}

/* A thread's part of SIDE channels, from `first` on, of the patch's rows of an input; zero past the
 * end of either. All its loads start before any is waited for. */
struct Strip {
    static constexpr int STEP = THREADS / SIDE, EACH = SIDE / STEP;
    uint32_t bits[EACH];
    int dtype;

    template <class Bits> __device__ void load(const afz_tensor &t, int64_t start, int rows) {
        const Bits *from = static_cast<const Bits *>(t.data) + start;
        const int64_t stride = t.stride[2];
#pragma unroll
        for (int n = 0; n < EACH; n++) {
            const int r = threadIdx.x / SIDE + n * STEP;
            bits[n] = r < rows ? from[r * stride] : 0;
        }
    }

    __device__ Strip(const afz_problem &p, const afz_tensor &t, bool keys, const afz_patch &x,
                     int first)
        : dtype(t.dtype) {
        const int h = keys ? x.h / (p.hq / p.hkv) : x.h, c = first + threadIdx.x % SIDE;
        const int64_t start = afz_tensor_row(&t, x.b, h, keys ? x.j : x.i) + c;
        const int rows = c >= t.shape[3] ? 0 : keys ? x.keys : x.queries;
        switch (afz_dtype_size(dtype)) {
        case 4: load<uint32_t>(t, start, rows); break;
        case 2: load<uint16_t>(t, start, rows); break;
        default: load<uint8_t>(t, start, rows);
        }
    }

    __device__ float at(int n) const {
        switch (dtype) {
        case AFZ_F16: return afz_f16_to_float(bits[n]);
        case AFZ_BF16: return afz_bf16_to_float(bits[n]);
        case AFZ_E4M3: return afz_e4m3_to_float(bits[n]);
        case AFZ_E5M2: return afz_e5m2_to_float(bits[n]);
        default: return afz_bits_float_(bits[n]);
        }
    }

    __device__ void put(Square &value, Square &size, afz_floor floor) const {
#pragma unroll
        for (int n = 0; n < EACH; n++) {
            const int r = threadIdx.x / SIDE + n * STEP, c = threadIdx.x % SIDE;
            const double v = at(n);
            value[r][c] = v;
            size[r][c] = afz_size_of(&floor, v);
        }
    }
};

struct Product {
    double value[2][2] = {}, mass[2][2] = {};

    __device__ void make(Shared &s, const afz_problem &p, const afz_tensor &left,
                         const afz_tensor &right, const afz_terms &t, const afz_patch &x) {
        Strip queries(p, left, false, x, 0), keys(p, right, true, x, 0);
        for (int first = 0; first < left.shape[3]; first += SIDE) {
            __syncthreads();
            queries.put(s.value[0], s.size[0], t.q);
            keys.put(s.value[1], s.size[1], t.k);
            queries = Strip(p, left, false, x, first + SIDE);
            keys = Strip(p, right, true, x, first + SIDE);
            __syncthreads();
#pragma unroll 4
            for (int c = 0; c < SIDE; c++)
                for (int m = 0; m < 2; m++)
                    for (int n = 0; n < 2; n++) {
                        value[m][n] += s.value[0][down(m)][c] * s.value[1][across(n)][c];
                        mass[m][n] += s.size[0][down(m)][c] * s.size[1][across(n)][c];
                    }
        }
    }
};

/* Calls `visit(m, n, row, pair)` for each of this thread's visible pairs. Shared memory is free
 * from the first call on. */
template <class Visit>
__device__ void each_pair(Shared &s, const afz_grad_plan &plan, const afz_patch &x, bool needs_dp,
                          Visit visit) {
    const afz_problem &p = plan.problem;
    Product score, dp;
    score.make(s, p, p.q, p.k, plan.terms.forward, x);
    if (needs_dp) dp.make(s, p, p.grad_out, p.v, plan.terms.dp, x);
    __syncthreads();
#pragma unroll
    for (int at = 0; at < 4; at++) {
        const int m = at / 2, n = at % 2;
        afz_pair pair;
        if (afz_patch_pair(&pair, &plan, &x, down(m), across(n),
                           {score.value[m][n], score.mass[m][n], dp.value[m][n], dp.mass[m][n]}))
            visit(m, n, afz_patch_row(&plan, &x, down(m)), pair);
    }
}

/* The block's batch entry, head and first row. */
struct Place {
    int b, h, first;

    __device__ Place(int heads, int length) {
        const unsigned tiles = afz_ceil_div(length, SIDE), head = blockIdx.x / tiles;
        b = head / heads;
        h = head % heads;
        first = blockIdx.x % tiles * SIDE;
    }
};

__global__ void __launch_bounds__(THREADS) make_rows(const afz_grad_plan *__restrict__ plan) {
    __shared__ Shared s;
    const afz_problem &p = plan->problem;
    const Place at(p.hq, p.nq);
    const int queries = afz_patch_at(&p, at.b, at.h, at.first, 0, SIDE).queries;
    if (int(threadIdx.x) < queries) afz_plan_begin_row(plan, at.b, at.h, at.first + threadIdx.x);
    __syncthreads();
    double errors[2] = {};
    for (int j = 0; j < p.k_lengths[at.b]; j += SIDE) {
        const afz_patch x = afz_patch_at(&p, at.b, at.h, at.first, j, SIDE);
        if (!afz_patch_is_live(plan, &x)) continue;
        each_pair(s, *plan, x, true, [&](int m, int, const afz_grad_row *row, afz_pair pair) {
            errors[m] += afz_pair_d_error(&plan->terms, row, &pair);
        });
    }
    for (int m = 0; m < 2; m++) {
        for (int lanes = HALF / 2; lanes; lanes /= 2)
            errors[m] += __shfl_xor_sync(~0U, errors[m], lanes);
        if (across(0) || down(m) >= queries) continue;
        afz_grad_row *row = plan->rows + afz_plan_row(&p, at.b, at.h, at.first + down(m));
        row->d_error += errors[m];
        if (afz_grad_row_is_wild(row)) plan->wild[at.b * p.hkv + at.h / (p.hq / p.hkv)] = 1;
    }
}

/* A thread's sums: 2 rows by 2 channels of each strip. */
using Sums = afz_column_sums[STRIPS][2][2];

template <int GRADIENT>
__device__ void add_patch(Sums &sums, Shared &s, const afz_grad_plan &plan,
                          const afz_grad_lane &lane, const afz_patch &x) {
    constexpr bool BY_KEYS = GRADIENT == AFZ_IN_DQ;
    const afz_tensor &operand = *afz_problem_tensor(&plan.problem, afz_gradient_operand(GRADIENT));
    afz_column_sums shares[2][2] = {};
    each_pair(s, plan, x, GRADIENT != AFZ_IN_DV,
              [&](int m, int n, const afz_grad_row *row, afz_pair pair) {
                  shares[m][n] = afz_plan_share(&plan, &lane, row, &pair, GRADIENT);
              });
    Strip next(plan.problem, operand, BY_KEYS, x, blockIdx.y * STRIPS * SIDE);
    for (int m = 0; m < 2; m++)
        for (int n = 0; n < 2; n++) {
            const int row = BY_KEYS ? down(m) : across(n), term = BY_KEYS ? across(n) : down(m);
            s.value[0][row][term] = shares[m][n].value;
            s.size[0][row][term] = shares[m][n].worst;
            s.squares[row][term] = shares[m][n].square;
        }
#pragma unroll
    for (int strip = 0; strip < STRIPS; strip++) {
        const int first = (blockIdx.y * STRIPS + strip) * SIDE;
        if (first >= operand.shape[3]) break;
        __syncthreads();
        next.put(s.value[1], s.size[1], lane.sum->terms.v);
        next = Strip(plan.problem, operand, BY_KEYS, x, first + SIDE);
        __syncthreads();
#pragma unroll 2
        for (int term = 0; term < SIDE; term++)
            for (int m = 0; m < 2; m++)
                for (int n = 0; n < 2; n++) {
                    const double size = s.size[1][term][across(n)];
                    afz_column_sums &sum = sums[strip][m][n];
                    sum.value += s.value[0][down(m)][term] * s.value[1][term][across(n)];
                    sum.worst += s.size[0][down(m)][term] * size;
                    sum.square += s.squares[down(m)][term] * (size * size);
                }
    }
}

__device__ __noinline__ void finish(const afz_grad_plan *plan, int gradient, Place at, int kv_head,
                                    int row, int channel, afz_column_sums sums) {
    const afz_grad_lane lane = afz_plan_lane(plan, gradient, at.b, kv_head);
    const int64_t index[4] = {at.b, at.h, row, channel};
    afz_plan_finish(plan, &lane, gradient, index, sums);
}

template <int GRADIENT>
__global__ void __launch_bounds__(THREADS) sum_rows(const afz_grad_plan *__restrict__ plan) {
    constexpr bool QUERIES = GRADIENT == AFZ_IN_DQ;
    __shared__ Shared s;
    const afz_problem &p = plan->problem;
    const Place at(QUERIES ? p.hq : p.hkv, QUERIES ? p.nq : p.nk);
    const int group = p.hq / p.hkv, kv_head = QUERIES ? at.h / group : at.h;
    const int length = (QUERIES ? p.q_lengths : p.k_lengths)[at.b];
    const afz_grad_lane lane = afz_plan_lane(plan, GRADIENT, at.b, kv_head);
    Sums sums = {};
    for (int member = 0; member < (QUERIES ? 1 : group); member++)
        for (int other = 0; other < (QUERIES ? p.k_lengths : p.q_lengths)[at.b]; other += SIDE) {
            const afz_patch x =
                afz_patch_at(&p, at.b, QUERIES ? at.h : at.h * group + member,
                             QUERIES ? at.first : other, QUERIES ? other : at.first, SIDE);
            if (afz_patch_is_live(plan, &x)) add_patch<GRADIENT>(sums, s, *plan, lane, x);
        }
#pragma unroll
    for (int n = 0; n < STRIPS * 4; n++) {
        const int row = at.first + down(n / 2 % 2);
        const int channel = (blockIdx.y * STRIPS + n / 4) * SIDE + across(n % 2);
        if (row < length && channel < (GRADIENT == AFZ_IN_DV ? p.dv : p.d))
            finish(plan, GRADIENT, at, kv_head, row, channel, sums[n / 4][n / 2 % 2][n % 2]);
    }
}

__device__ void add_to_bias(afz_column_sums (&sums)[2][2], Shared &s, const afz_grad_plan &plan,
                            const afz_grad_lane &lane, const afz_patch &x) {
    for (int m = 0; m < 2; m++)
        if (down(m) < x.queries && afz_grad_row_is_wild(afz_patch_row(&plan, &x, down(m))))
            sums[m][0].worst = sums[m][1].worst = INFINITY;
    if (!afz_patch_is_live(&plan, &x)) return;
    each_pair(s, plan, x, true, [&](int m, int n, const afz_grad_row *row, afz_pair pair) {
        const afz_column_sums share = afz_plan_share(&plan, &lane, row, &pair, AFZ_IN_DBIAS);
        sums[m][n].value += share.value;
        sums[m][n].worst += share.worst;
    });
}

__global__ void __launch_bounds__(THREADS) sum_bias(const afz_grad_plan *__restrict__ plan) {
    __shared__ Shared s;
    const afz_problem &p = plan->problem;
    const afz_bias_tile tile = afz_bias_tile_at(&p.grad_bias, blockIdx.x, SIDE);
    const afz_grad_lane lane = afz_plan_lane(plan, AFZ_IN_DBIAS, 0, 0);
    afz_column_sums sums[2][2] = {};
    for (int b = tile.first[0]; b < tile.end[0]; b++)
        for (int h = tile.first[1]; h < tile.end[1]; h++)
            for (int i = tile.first[2]; i < tile.end[2]; i += SIDE)
                for (int j = tile.first[3]; j < tile.end[3]; j += SIDE)
                    add_to_bias(sums, s, *plan, lane, afz_patch_at(&p, b, h, i, j, SIDE));
    for (int n = 0; n < 4; n++) {
        s.value[0][down(n / 2)][across(n % 2)] = sums[n / 2][n % 2].value;
        s.size[0][down(n / 2)][across(n % 2)] = sums[n / 2][n % 2].worst;
    }
    __syncthreads();
    for (int n = threadIdx.x; n < tile.rows * tile.columns; n += THREADS) {
        const int row = n / tile.columns, column = n % tile.columns;
        double value = 0, worst = 0;
        for (int r = row; r < (p.grad_bias.stride[2] ? row + 1 : SIDE); r++)
            for (int c = column; c < (p.grad_bias.stride[3] ? column + 1 : SIDE); c++) {
                value += s.value[0][r][c];
                worst += s.size[0][r][c];
            }
        afz_plan_finish_bias(plan, &lane, &tile, row, column, value, worst);
    }
}

__global__ void sum_sinks(const afz_grad_plan *__restrict__ plan) {
    const int h = blockIdx.x * blockDim.x + threadIdx.x;
    if (h < plan->problem.hq) afz_plan_finish_sink(plan, h);
}

dim3 grid_of(const afz_tensor &t) {
    return dim3(t.shape[0] * t.shape[1] * afz_ceil_div(t.shape[2], SIDE),
                afz_ceil_div(t.shape[3], STRIPS * SIDE));
}

} // namespace

bool afz_grad_fill_gpu(afz_grad_cell *host, const afz_grad_plan *plan, afz_grad_plan *room,
                       void *on, afz_error *error) {
    const cudaStream_t stream = static_cast<cudaStream_t>(on);
    const afz_problem &p = plan->problem;
    cudaMemcpyAsync(room, plan, sizeof *plan, cudaMemcpyDefault, stream);
    cudaMemsetAsync(plan->wild, 0, sizeof *plan->wild * p.b * p.hkv, stream);
    make_rows<<<grid_of(p.q).x, THREADS, 0, stream>>>(room);
    if (plan->cells[AFZ_IN_DQ]) sum_rows<AFZ_IN_DQ><<<grid_of(p.q), THREADS, 0, stream>>>(room);
    if (plan->cells[AFZ_IN_DK]) sum_rows<AFZ_IN_DK><<<grid_of(p.k), THREADS, 0, stream>>>(room);
    if (plan->cells[AFZ_IN_DV]) sum_rows<AFZ_IN_DV><<<grid_of(p.v), THREADS, 0, stream>>>(room);
    if (plan->cells[AFZ_IN_DBIAS])
        sum_bias<<<afz_bias_tiles(&p.grad_bias, SIDE), THREADS, 0, stream>>>(room);
    if (plan->cells[AFZ_IN_DSINKS]) sum_sinks<<<afz_ceil_div(p.hq, SIDE), SIDE, 0, stream>>>(room);
    const size_t bytes = (plan->cells_end - plan->cells[0]) * sizeof *host;
    return afz_grad_download(host, plan->cells[0], bytes, stream, error);
}

bool afz_grad_download(void *host, const void *device, size_t bytes, void *on, afz_error *error) {
    const cudaStream_t stream = static_cast<cudaStream_t>(on);
    cudaMemcpyAsync(host, device, bytes, cudaMemcpyDefault, stream);
    const cudaError_t waited = cudaStreamSynchronize(stream), last = cudaGetLastError();
    return (waited == cudaSuccess && last == cudaSuccess) ||
           afz_fail(error, "the oracle's gradients failed on the GPU: %s",
                    cudaGetErrorString(waited != cudaSuccess ? waited : last));
}
