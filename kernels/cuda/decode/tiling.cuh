/* How a block of lean or gqa_decode is laid out. */
#ifndef AFZ_KERNELS_CUDA_DECODE_TILING_CUH
#define AFZ_KERNELS_CUDA_DECODE_TILING_CUH

#include <algorithm>
#include <type_traits>

#include "kernels/cuda/problem.cuh"

namespace afz::decode {

/* A partial result is a row of float32: the output, then the maximum and the sum, then enough
 * padding that a warp writes its rows without bank conflicts. */
__host__ __device__ constexpr int partial_floats(int d) {
    return d + 8;
}

/* A block takes `Rows` rows over a range of keys. Its warps form teams, which take turns at tiles
 * of `Keys` keys, and each team has `Slots` slots for tiles of K or V. With 16 rows every warp is a
 * team, so the main loop has no barrier. With more, the warps divide the rows and are one team. */
template <afz_dtype Format, afz_dtype Cache, int D, int Rows, int Keys, int Warps, int Slots,
          bool Plain = false>
struct Tiling {
    static constexpr afz_dtype format = Format, cache = Cache;
    static constexpr bool narrow = Cache != Format; /* K and V have 8 bits */
    static constexpr bool plain = Plain; /* no pages and no soft cap, whose code is long */
    using Element = std::conditional_t<narrow, uint8_t, uint16_t>;

    static constexpr int d = D, rows = Rows, keys = Keys, slots = Slots, threads = 32 * Warps;
    static constexpr int teams = Rows == 16 ? Warps : 1, team_threads = threads / teams;
    static constexpr int warp_rows = Rows * teams / Warps;
    static constexpr int step = teams * Keys; /* keys that the block takes in one turn */

    /* Shared memory has each team's slots, where it also leaves its partial rows, and then Q. */
    static constexpr int row_bytes = D * sizeof(Element), tile_bytes = Keys * row_bytes;
    static constexpr int team_bytes = std::max(Slots * tile_bytes, Rows *partial_floats(D) * 4);
    static constexpr int query_row_bytes = 2 * D + 16;
    static constexpr int shared_bytes = teams * team_bytes + Rows * query_row_bytes;

    static AFZ_DEVICE int team() {
        return threadIdx.x / team_threads;
    }

    static AFZ_DEVICE int team_thread() {
        return threadIdx.x % team_threads;
    }

    static AFZ_DEVICE int first_warp_row() {
        return team_thread() / 32 * warp_rows;
    }
};

} // namespace afz::decode

#endif
