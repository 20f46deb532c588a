/* The shapes of flash_wgmma that are compiled, and what the host works out for one launch. */
#ifndef AFZ_KERNELS_CUDA_FLASH_WGMMA_PLAN_CUH
#define AFZ_KERNELS_CUDA_FLASH_WGMMA_PLAN_CUH

#include <cuda.h>

#include "kernels/cuda/common/turns.cuh"
#include "kernels/cuda/problem.cuh"

namespace afz::flash_wgmma {

constexpr int group_rows = 64;    /* of a warpgroup */
constexpr int widest_panel = 128; /* bytes of a row that one bulk copy takes */
constexpr int spill_keys = 8192;  /* at most, between two promotions in 16 bits */
constexpr int narrow_keys = 128;  /* of an 8-bit tile, and so between two promotions there */
constexpr int key_group = 16;     /* keys that lie together in the transposed V */

/* A block has one warpgroup that loads, and `groups` that compute, each on 64 queries and `keys`
 * keys at a time. Registers set the sizes: a thread has 160 with three groups, and 232 with two. */
template <afz_dtype Format, int D, bool Folds = false> struct Shape {
    static constexpr afz_dtype format = Format;
    static constexpr bool narrow = Format == AFZ_E4M3;
    static constexpr int d = D, row_bytes = narrow ? D : 2 * D;
    static constexpr int groups = D == 256 ? 2 : 3;
    static constexpr int keys = narrow ? narrow_keys : D == 64 ? 128 : D == 128 ? 80 : 64;
    static constexpr int stages = D == 256 ? 2 : 4;

    /* Each tile's product with V starts from zero, and is then added to a float32 sum. */
    static constexpr bool folds = Folds;
};

/* Tiles of queries and of keys are counted back from the end of an entry, so that only the first
 * tile is partial. It starts at a negative row, for which a bulk copy gives zeros: the padding past
 * an entry's length, which may hold NaN, is never read. */
struct Plan {
    CUtensorMap q, k, v; /* over bytes, rows, heads and entries */
    afz_problem p;
    Geometry geometry;

    float scale_log2;
    float lift;    /* log2 of the weight that a row's new maximum gets */
    float ceiling; /* log2 of the weight past which the maximum moves */

    unsigned tasks, query_tiles;
    unsigned heads_together; /* that many heads take turns, tile by tile */

    unsigned *ticket;   /* counts the tasks taken; zero before and after a launch */
    float4 *spilled;    /* each thread's promoted sums, or NULL if nothing is promoted there */
    uint4 *transposed;  /* an 8-bit V, with its keys contiguous */
    int64_t head_tiles; /* that one head of it holds, over all entries */
};

/* A compiled shape, as the host sees it. */
struct Compiled {
    void (*kernel)(Plan);
    int queries, keys, threads, shared_bytes;
};

/* Each format is compiled in a file of its own. */
Compiled f16_compiled(int d);
Compiled bf16_compiled(int d);
Compiled e4m3_compiled(int d, bool folds);

/* The tile of the transposed V that holds the start of an entry's head. */
AFZ_DEVICE uint4 *transposed_start(const Plan &plan, int entry, int key_head) {
    const afz_problem &p = plan.p;
    const int64_t tile = p.cu_seqlens_k ? p.cu_seqlens_k[entry] / narrow_keys + entry
                                        : entry * tiles_in(p.nk, narrow_keys);
    return plan.transposed + (key_head * plan.head_tiles + tile) * (narrow_keys / key_group * p.d);
}

} // namespace afz::flash_wgmma

#endif
