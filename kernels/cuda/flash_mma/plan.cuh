/* What the host works out for one launch of flash_mma, and the shapes that are compiled. */
#ifndef AFZ_KERNELS_CUDA_FLASH_MMA_PLAN_CUH
#define AFZ_KERNELS_CUDA_FLASH_MMA_PLAN_CUH

#include "kernels/cuda/common/scoring.cuh"
#include "kernels/cuda/common/tiles.cuh"

namespace afz::flash_mma {

constexpr int oldest_sm = 80;

struct Plan : Scoring {
    int query_tiles;    /* of one head */
    int slices;         /* of V's channels, each with blocks of its own */
    int heads_together; /* that many heads take turns, tile by tile */
};

/* One compiled shape. A block has `queries` rows, takes `keys` keys at a time, and writes `slice`
 * channels. A plain shape knows that d = dv = slice, and takes no feature that costs a register. */
struct Shape {
    int queries, keys, slice;
    bool plain;
    int warps, stages, blocks_per_processor;

    constexpr size_t shared_bytes(int d) const {
        const int64_t panels = tiles_in(d, panel_channels);
        return panel_row_bytes *
               (queries * panels + stages * keys * (panels + slice / panel_channels));
    }
};

/* A warp of 32 rows reads half as much shared memory for each product as two warps of 16, so the
 * plain shapes use such warps where registers allow. Narrow slices come before wide ones. */
constexpr Shape shapes[] = {
    {128, 64, 64, true, 4, 2, 3},  {128, 64, 128, true, 4, 2, 2},  {128, 64, 128, false, 8, 1, 1},
    {128, 128, 64, true, 4, 2, 2}, {128, 128, 128, true, 8, 1, 1}, {128, 128, 128, false, 8, 1, 1},
    {64, 64, 64, true, 4, 2, 4},   {64, 64, 128, true, 4, 1, 3},   {64, 64, 128, false, 4, 1, 2},
    {64, 64, 256, false, 4, 1, 2},
};
constexpr int shape_count = sizeof shapes / sizeof *shapes;

using Entry = void (*)(Plan);

/* The kernel for shapes[shape]. Each format is compiled in a file of its own. */
Entry f16_entry(int shape);
Entry bf16_entry(int shape);

} // namespace afz::flash_mma

#endif
