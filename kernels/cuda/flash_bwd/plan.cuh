/* What the host works out for one backward pass of flash_bwd, and its workspace. */
#ifndef AFZ_KERNELS_CUDA_FLASH_BWD_PLAN_CUH
#define AFZ_KERNELS_CUDA_FLASH_BWD_PLAN_CUH

#include "kernels/cuda/common/products.cuh"

namespace afz::flash_bwd {

/* A tile of Q, dO or dQ is two squares: side by side if d is 128, and one above the other if 64. */
constexpr int square = 64;
constexpr int tile_elements = 2 * square * square;

__host__ __device__ constexpr int tile_queries(int d) {
    return tile_elements / d;
}

/* A warp's rows of a square. */
using Share = Fragment<warp_rows, square>;

struct Plan {
    afz_problem p;
    Geometry geometry;
    int query_tiles; /* of one head */
    int walkers;     /* the blocks of one key head, which take its key tiles in turn */
    int copies;      /* of dQ's sums: one for all walkers, or one for each */

    float *rows;          /* [tile][2][queries]: the LSE, and D = dO . O */
    float4 *grad_q;       /* [tile][copy][8 warps][Share's 8 blocks][32 lanes], not yet scaled */
    afz_tensor grad_bias; /* float32; broadcast only where the order of its sums may vary */

    /* The number of a query tile in the workspace. */
    AFZ_DEVICE int64_t tile_index(int entry, int head, int tile) const {
        return (int64_t(entry) * p.hq + head) * query_tiles + tile;
    }

    /* This lane's first sums of dQ in the share of warp `warp`. The next are 32 further on. */
    AFZ_DEVICE float4 *sums_of(int64_t tile, int copy, int warp) const {
        return grad_q + (tile * copies + copy) * (tile_elements / 4) + (warp * 8 * 32 + lane());
    }
};

/* One compiled shape. Each warp takes 16 of its keys. */
struct Shape {
    int keys, stages;
    Instructions instructions;

    constexpr size_t shared_bytes(int d) const {
        const int stage = 2 * 2 * tile_elements + 2 * 4 * tile_queries(d);
        return 2 * keys * (2 * d + tile_queries(d)) + stages * stage;
    }
};

constexpr Shape shapes[] = {{128, 2, on_wgmma}, {64, 1, on_mma}};
constexpr int shape_count = sizeof shapes / sizeof *shapes;

using Entry = void (*)(Plan);

/* The kernel for shapes[shape]; `dense` if there is a mask or a bias. Each format is compiled in a
 * file of its own. */
Entry f16_entry(int shape, int d, bool dense);
Entry bf16_entry(int shape, int d, bool dense);

/* Before the main kernel: fills plan.rows, and clears the sums. */
void start_sums(const Plan &plan, cudaStream_t stream);

/* After it: rounds the sums into dQ and the bias's gradient. */
void finish_sums(const Plan &plan, cudaStream_t stream);

} // namespace afz::flash_bwd

#endif
