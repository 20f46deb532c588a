/* One tile of split_window, 16 rows by 64 keys, and the two ways to make its scores. */
#ifndef AFZ_KERNELS_CUDA_SPLIT_WINDOW_TILE_CUH
#define AFZ_KERNELS_CUDA_SPLIT_WINDOW_TILE_CUH

#include <cuda_fp16.h>

#include "kernels/cuda/common/chain.cuh"
#include "kernels/cuda/common/tiles.cuh"

namespace afz::split_window {

constexpr int tile_rows = 16, tile_keys = 64, warps = 4;
constexpr int warp_rows = tile_rows / warps;
constexpr int passes = tile_keys / warps / 8; /* a warp holds eight keys in each */

/* The first of this warp's eight keys in a pass. */
AFZ_DEVICE int first_key_of(int pass) {
    return 8 * (threadIdx.x / 32 * passes + pass);
}

/* Neighbouring elements that move in one instruction. */
template <class Element, int Count> struct alignas(sizeof(Element) * Count) Vector {
    Element at[Count];
};

/* A quarter of a row of Q, K or V, straight from global memory: four neighbouring lanes take its
 * 16-byte pieces in turn. A dot product does not mind the order of the channels, so quarters of Q
 * and K are operands of mma.sync as they stand. */
template <int D> struct Quarter {
    static constexpr int count = D / 32;

    uint4 pieces[count];

    static AFZ_DEVICE int channel_of(int piece) {
        return 32 * piece + lane() % 4 * 8;
    }

    AFZ_DEVICE void load(const uint16_t *row) {
        unrolled<count>([&](int i) { pieces[i] = *(const uint4 *)(row + channel_of(i)); });
    }

    static AFZ_DEVICE void prefetch(const uint16_t *row) {
        chain::prefetch(row + lane() % 4 * (D / 4));
    }

    AFZ_DEVICE void store(__half *row) const {
        unrolled<count>([&](int i) { *(uint4 *)(row + channel_of(i)) = pieces[i]; });
    }

    AFZ_DEVICE float operator()(int piece, int c) const {
        return __half2float(((const __half *)&pieces[piece])[c]);
    }
};

using Weights = Vector<float, warp_rows>; /* of one key */

/* A tile in shared memory. Each warp scores a quarter of the keys for all rows, and then takes a
 * quarter of the rows over all keys. */
template <int D> struct Tile {
    alignas(16) __half values[tile_keys][D + 32]; /* padded against bank conflicts */
    Weights weights[warps][tile_keys];

    AFZ_DEVICE float &score(int row, int key) {
        return weights[row / warp_rows][key].at[row % warp_rows];
    }
};

/* Q K^T on tensor cores. `row_of(r)` is the address of the block's row r of Q. */
template <int D> struct MmaQueries {
    static constexpr int oldest_sm = 80;

    const uint16_t *from[2];
    Quarter<D> upper, lower;

    template <class RowOf>
    AFZ_DEVICE explicit MmaQueries(RowOf row_of)
        : from{row_of(lane() / 4), row_of(lane() / 4 + 8)} {
        for (const uint16_t *row : from) Quarter<D>::prefetch(row);
    }

    AFZ_DEVICE void load() {
        upper.load(from[0]);
        lower.load(from[1]);
    }

    AFZ_DEVICE void score(Tile<D> &tile, int first_key, const Quarter<D> &k) {
        float sums[4] = {};
        unrolled<D / 32>([&](int i) {
            const uint4 a = upper.pieces[i], b = lower.pieces[i], key = k.pieces[i];
            ptx::mma<AFZ_F16>(sums, {a.x, b.x, a.y, b.y}, key.x, key.y);
            ptx::mma<AFZ_F16>(sums, {a.z, b.z, a.w, b.w}, key.z, key.w);
        });
        unrolled<4>([&](int i) {
            tile.score(lane() / 4 + i / 2 * 8, first_key + lane() % 4 * 2 + i % 2) = sums[i];
        });
    }
};

/* The same in float32 multiply-adds. The block must meet at a barrier before it scores. */
template <int D> struct FmaQueries {
    static constexpr int oldest_sm = 75;

    const uint16_t *from;
    float (*q)[D];

    template <class RowOf>
    AFZ_DEVICE explicit FmaQueries(RowOf row_of) : from(row_of(threadIdx.x / 4 % tile_rows)) {
        __shared__ __align__(16) float rows[tile_rows][D];
        q = rows;
    }

    AFZ_DEVICE void load() {
        if (threadIdx.x >= 4 * tile_rows) return;
        Quarter<D> mine;
        mine.load(from);
        unrolled<D / 4>([&](int c) {
            q[threadIdx.x / 4][mine.channel_of(c / 8) + c % 8] = mine(c / 8, c % 8);
        });
    }

    AFZ_DEVICE void score(Tile<D> &tile, int first_key, const Quarter<D> &k) {
#pragma unroll 4
        for (int row = 0; row < tile_rows; row++) {
            float sum = 0;
            unrolled<D / 4>([&](int c) {
                sum = fmaf(q[row][k.channel_of(c / 8) + c % 8], k(c / 8, c % 8), sum);
            });
            sum = quad_sum(sum);
            if (lane() % 4 == 0) tile.score(row, first_key + lane() / 4) = sum;
        }
    }
};

} // namespace afz::split_window

#endif
