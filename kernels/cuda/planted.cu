/* Planted faults on the GPU. One small float32 kernel, which is right but for the lines that name a
 * fault. */
#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

#include "kernels/builtin.h"
#include "kernels/cuda/common/host.cuh"
#include "kernels/cuda/problem.cuh"

namespace afz::planted {
namespace {

enum class Fault {
    read_too_early,
    load_too_early,
    arrival_order,
    batch_tile,
    grid_batch,
    grid_clamped,
    stale_shared,
    default_stream,
    key_overread,
    tail_unmasked,
};

const struct Planted {
    Fault fault;
    const char *name, *summary;
} faults[] = {
    {Fault::read_too_early, "planted/cuda_read_too_early",
     "One warp loads each tile, and the others read it with no barrier"},
    {Fault::load_too_early, "planted/cuda_load_too_early",
     "No barrier between reading a tile and loading the next over it"},
    {Fault::arrival_order, "planted/cuda_arrival_order",
     "Declares deterministic, but orders its key tiles by when the block arrived"},
    {Fault::batch_tile, "planted/cuda_batch_tile",
     "Declares batch_invariant, but halves its key tile in a batch of several entries"},
    {Fault::grid_batch, "planted/cuda_grid_batch",
     "The batch is on a grid axis that ends at 65,535, so a larger one fails to launch"},
    {Fault::grid_clamped, "planted/cuda_grid_clamped",
     "Batch times heads is clamped to 65,535, and the rest is never written"},
    {Fault::stale_shared, "planted/cuda_stale_shared",
     "Multiplies zero by whatever shared memory held in the last tile's unloaded V rows"},
    {Fault::default_stream, "planted/cuda_default_stream",
     "Launches on the default stream, not the one that it is given"},
    {Fault::key_overread, "planted/cuda_key_overread",
     "Reads the last K tile past the tensor's end, and then masks it"},
    {Fault::tail_unmasked, "planted/cuda_tail_unmasked",
     "Without a causal mask, keys that pad nk to a multiple of 64 take part with score 0"},
};
constexpr int fault_count = sizeof faults / sizeof *faults;

constexpr int queries = 8; /* of a block: one for each warp */
constexpr int tile_keys = 32, widest = 128;
constexpr int last_grid_row = 65535;

using Tile = float[tile_keys][widest + 1];

/* The first `loaders` threads load `rows` rows from the element `start` on, and zero the rows from
 * there up to `filled`. */
__device__ void load_rows(Tile &to, const afz_tensor &t, int64_t start, int width, int rows,
                          int filled, int loaders) {
    if (threadIdx.x >= loaders) return;
    for (int i = threadIdx.x; i < filled * width; i += loaders)
        to[i / width][i % width] =
            i / width < rows
                ? afz_value_load(t.data, t.dtype, start + index_of(t, 0, 0, i / width, i % width))
                : 0;
}

/* One query's online softmax. Lane j scores key j, and sums channels j, j + 32 and so on. */
struct Row {
    float top = -FLT_MAX, sum = 0, out[widest / 32] = {};

    __device__ void absorb(float score, const Tile &v, int width) {
        const float raised = fmaxf(top, warp_max(score));
        const float shrink = expf(top - raised), weight = expf(score - raised);
        top = raised;
        sum = fmaf(sum, shrink, warp_sum(weight));
        for (int i = 0; i < widest / 32; i++) {
            const int channel = min(32 * i + threadIdx.x % 32, width - 1);
            float part = 0;
            for (int j = 0; j < tile_keys; j++)
                part = fmaf(__shfl_sync(whole_warp, weight, j), v[j][channel], part);
            out[i] = fmaf(out[i], shrink, part);
        }
    }

    __device__ void store(const afz_problem &p, int entry, int head, int query) const {
        for (int i = 0; i < widest / 32; i++) {
            const int channel = 32 * i + threadIdx.x % 32;
            if (channel < p.d)
                afz_value_store(p.out.data, p.out.dtype,
                                index_of(p.out, entry, head, query, channel),
                                sum > 0 ? out[i] / sum : 0);
        }
        if (threadIdx.x % 32 == 0)
            ((float *)p.lse.data)[index_of(p.lse, entry, head, query)] = top + logf(sum);
    }
};

__device__ float dot(const afz_problem &p, int64_t query_start, const float *key) {
    float sum = 0;
    for (int c = 0; c < p.d; c++)
        sum = fmaf(afz_value_load(p.q.data, p.q.dtype, query_start + c), key[c], sum);
    return sum;
}

/* How many blocks of this launch called it earlier. */
__device__ unsigned take_ticket(const afz_problem &p) {
    __shared__ unsigned ticket;
    if (threadIdx.x == 0) ticket = atomicAdd((unsigned *)p.workspace, 1);
    __syncthreads();
    return ticket;
}

__global__ void __launch_bounds__(32 * queries)
    attend(const __grid_constant__ afz_problem p, const Geometry geometry, const Fault fault) {
    __shared__ Tile k, v;
    const int64_t block = int64_t(blockIdx.y) * gridDim.x + blockIdx.x;
    const int query_tiles = tiles_in(p.nq, queries), lane = threadIdx.x % 32;
    const int query = block % query_tiles * queries + threadIdx.x / 32;
    const int head = block / query_tiles % p.hq, entry = block / query_tiles / p.hq;
    const int key_head = head / (p.hq / p.hkv);
    const Span span = geometry.band(query + p.nk - p.nq, p.nk);

    const int step = fault == Fault::batch_tile && p.b > 1 ? tile_keys / 2 : tile_keys;
    const bool padded = fault == Fault::tail_unmasked && !p.causal;
    const int tiles = tiles_in(padded ? tiles_in(p.nk, 64) * 64 : p.nk, step);
    const int first_tile = fault == Fault::arrival_order ? take_ticket(p) % tiles : 0;
    const int loaders = fault == Fault::read_too_early ? 32 : blockDim.x;
    Row row;
    for (int i = 0; i < tiles; i++) {
        const int first = (first_tile + i) % tiles * step, keys = min(step, p.nk - first);
        load_rows(k, p.k, index_of(p.k, entry, key_head, first), p.d,
                  fault == Fault::key_overread ? tile_keys : keys, tile_keys, loaders);
        load_rows(v, p.v, index_of(p.v, entry, key_head, first), p.d, keys,
                  fault == Fault::stale_shared ? keys : tile_keys, loaders);
        if (fault != Fault::read_too_early) __syncthreads();
        if (query < p.nq && (padded || first < span.end)) {
            const float score =
                __fmul_rn(dot(p, index_of(p.q, entry, head, query), k[lane]), p.scale);
            const bool seen = padded || (lane < keys && span.sees(first + lane));
            row.absorb(seen ? score : -INFINITY, v, p.d);
        }
        if (fault != Fault::load_too_early) __syncthreads();
    }
    if (query < p.nq) row.store(p, entry, head, query);
}

dim3 grid_for(const afz_problem &p, Fault fault) {
    const unsigned tiles = tiles_in(p.nq, queries);
    if (fault == Fault::grid_batch) return dim3(tiles * p.hq, p.b);
    if (fault == Fault::grid_clamped) return dim3(tiles, std::min(p.b * p.hq, last_grid_row));
    return dim3(tiles * p.hq * p.b);
}

int launch(const afz_problem *p, void *handle) {
    const Fault fault = ((const Planted *)p->context)->fault;
    const cudaStream_t stream =
        fault == Fault::default_stream ? cudaStreamLegacy : cudaStream_t(handle);
    attend<<<grid_for(*p, fault), 32 * queries, 0, stream>>>(*p, Geometry::of(*p), fault);
    return cudaGetLastError();
}

const char *decline(const afz_problem *p) {
    return Geometry::decline(*p);
}

size_t ticket_size(const afz_problem *) {
    return sizeof(unsigned);
}

afz_kernel declare(const Planted &planted) {
    afz_kernel kernel = cuda_kernel(planted.name, planted.summary);
    kernel.formats = "f32 f16 bf16";
    kernel.features = "gqa causal lse";
    kernel.domain = "d=1..128";
    kernel.conventions = "deterministic batch_invariant";
    kernel.context = &planted;
    kernel.decline = decline;
    kernel.launch = launch;
    if (planted.fault == Fault::arrival_order) {
        kernel.conventions = "deterministic";
        kernel.workspace_size = ticket_size;
        kernel.workspace_policy = AFZ_WORKSPACE_ZERO_EACH;
    }
    return kernel;
}

std::array<afz_kernel, fault_count> declare_all() {
    std::array<afz_kernel, fault_count> kernels;
    std::transform(std::begin(faults), std::end(faults), kernels.begin(), declare);
    return kernels;
}

} // namespace
} // namespace afz::planted

const afz_kernel *afz_planted_cuda_kernel(int index) {
    static const auto kernels = afz::planted::declare_all();
    return size_t(index) < kernels.size() ? &kernels[index] : nullptr;
}
