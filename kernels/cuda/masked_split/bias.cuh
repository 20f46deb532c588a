/* Brings the bias into shared memory, one tile ahead of its use. Each warp copies the rows that it
 * adds, so one buffer serves, and no warp waits for another. */
#ifndef AFZ_KERNELS_CUDA_MASKED_SPLIT_BIAS_CUH
#define AFZ_KERNELS_CUDA_MASKED_SPLIT_BIAS_CUH

#include <cuda_fp16.h>

#include "kernels/cuda/masked_split/stages.cuh"

namespace afz::masked_split {

template <int Side, bool Bulk> struct BiasTile {
    using Tile = SharedTile<Side>;
    using Scores = Fragment<warp_rows, Side>;

    const Plan &plan;
    const Work &work;
    Tile tile;      /* its rows are as long as those of the bias, in bytes */
    Barrier landed; /* of this warp */

    AFZ_DEVICE int last_row() const {
        return work.nq - 1 - work.first_query;
    }

    AFZ_DEVICE bool is_wanted() const {
        return plan.bias_size && warp_row() <= last_row();
    }

    /* The block's first row in global memory. */
    AFZ_DEVICE const char *start() const {
        return (const char *)plan.p.bias.data +
               index_of(plan.p.bias, work.entry, work.head, work.first_query) * plan.bias_size;
    }

    /* Where byte `offset` of a row lies in shared memory. */
    AFZ_DEVICE void *at(int row, int offset) const {
        return __cvta_shared_to_generic(tile.piece(row, offset / 16 % 8) + offset % 16 +
                                        offset / panel_row_bytes * Tile::panel_bytes);
    }

    /* Starts the copy, as one group. Past the lengths, the tile may hold anything: those scores are
     * hidden. */
    AFZ_DEVICE void fetch(int first_key) const {
        if (is_wanted() && first_key != no_tile) {
            if (Bulk && plan.bias_in_bulk)
                fetch_in_bulk(first_key);
            else if (plan.bias_in_pieces && first_key + Side <= work.nk)
                fetch_in_pieces(first_key);
            else
                fetch_by_element(first_key);
        }
        ptx::close_copy_group();
    }

    /* Waits for the tile of a step. Without `Bulk`, the copies of K and V were started since. */
    AFZ_DEVICE void wait(unsigned step) const {
        if (!Bulk || !plan.bias_in_bulk)
            ptx::wait_for_copy_groups<Bulk ? 0 : 1>();
        else if (is_wanted())
            landed.wait(step % 2);
        __syncwarp();
    }

    AFZ_DEVICE void fetch_in_bulk(int first_key) const {
        if (lane() > 0) return;
        landed.arrive_expecting(warp_rows * Side * plan.bias_size);
        copy_panels(
            tile.start + warp_row() * panel_row_bytes, Side * plan.bias_size / panel_row_bytes,
            Tile::panel_bytes, plan.bias_map, first_key * plan.bias_size,
            place_in(plan.p.bias, work.entry, work.head, work.first_query + warp_row()), landed);
    }

    AFZ_DEVICE void fetch_in_pieces(int first_key) const {
        const unsigned row = warp_row() + lane() / 8, index = lane() % 8;
        const uint32_t row_bytes = uint32_t(plan.p.bias.stride[2]) * plan.bias_size;
        const char *column = start() + (first_key * plan.bias_size + 16 * index);
        const auto fetch_panel = [&](int panel) {
            unrolled<warp_rows / 4>([&](int pass) {
                ptx::copy_async(tile.piece(row + 4 * pass, index) + panel * Tile::panel_bytes,
                                column + uint64_t(min(row + 4 * pass, last_row())) * row_bytes +
                                    panel * panel_row_bytes);
            });
        };
        constexpr int panels = Side / panel_channels;
        unrolled<panels>(fetch_panel);
        if (plan.bias_size == 4) unrolled<panels>([&](int i) { fetch_panel(panels + i); });
    }

    AFZ_DEVICE void fetch_by_element(int first_key) const {
        const int64_t *stride = plan.p.bias.stride;
#pragma unroll 1
        for (int key = lane(); key < min(Side, work.nk - first_key); key += 32)
#pragma unroll 2
            for (int row = warp_row(); row <= min(last_row(), warp_row() + warp_rows - 1); row++) {
                const int64_t index = row * stride[2] + (first_key + key) * stride[3];
                if (plan.bias_size == 4)
                    *(uint32_t *)at(row, 4 * key) = ((const uint32_t *)start())[index];
                else
                    *(uint16_t *)at(row, 2 * key) = ((const uint16_t *)start())[index];
            }
    }

    /* Turns products into scores, in natural units. The rows may then be fetched again. */
    AFZ_DEVICE void add_to(Scores &scores) const {
        const int format = int(plan.p.bias.dtype);
        if (format == AFZ_BF16)
            add_pairs(scores, [](uint32_t x) {
                return make_float2(__uint_as_float(x << 16), __uint_as_float(x & 0xFFFF0000));
            });
        else if (format == AFZ_F16)
            add_pairs(scores, [](uint32_t x) { return __half22float2((const __half2 &)x); });
        else
            unrolled<Side / 4>([&](int i) {
                const int r = i % 2, c = i - r;
                add(scores, r, c,
                    *(const float2 *)at(warp_row() + Scores::row_of(r), 4 * Scores::column_of(c)));
            });
        __syncwarp();
    }

    template <class Widen> AFZ_DEVICE void add_pairs(Scores &scores, Widen widen) const {
        unrolled<Side / 16>([&](int n) {
            uint32_t pairs[4];
            ptx::load_matrices(pairs,
                               tile.piece(warp_row() + lane() % 16, n % 4 * 2 + lane() / 16) +
                                   n / 4 * Tile::panel_bytes);
            unrolled<4>([&](int i) { add(scores, i % 2, 4 * n + i / 2 * 2, widen(pairs[i])); });
        });
    }

    AFZ_DEVICE void add(Scores &scores, int r, int c, float2 pair) const {
        scores(r, c) = fmaf(scores(r, c), plan.p.scale, pair.x);
        scores(r, c + 1) = fmaf(scores(r, c + 1), plan.p.scale, pair.y);
    }
};

} // namespace afz::masked_split

#endif
