/* What the host works out for one launch of lean. */
#ifndef AFZ_KERNELS_CUDA_LEAN_PLAN_CUH
#define AFZ_KERNELS_CUDA_LEAN_PLAN_CUH

#include "kernels/cuda/decode/rows.cuh"
#include "kernels/cuda/decode/tiling.cuh"

namespace afz::lean {

constexpr int oldest_sm = 80;

struct Plan : decode::Plan {
    int toll;        /* steps that an output tile costs beyond its keys */
    int least_share; /* steps of a block */

    /* In the workspace. The counter and the flags are zero between launches. */
    unsigned *tickets;
    unsigned *flags; /* one for each share: its partial rows are ready */
    float *partials; /* a tile of rows for each share */
};

/* A compiled kernel. */
struct Entry {
    void (*kernel)(Plan);
    int threads, shared_bytes, step, blocks_per_processor;
};

/* Each format is compiled in a file of its own. */
Entry f16_entry(int rows, int d);
Entry bf16_entry(int rows, int d);

} // namespace afz::lean

#endif
