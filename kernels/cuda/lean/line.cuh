/* All the work of a problem as one line of steps, which lean's blocks share evenly.
 *
 * The line runs over entries, then their row tiles, then key heads. Each such output tile takes a
 * toll for starting and finishing it, and then a step for each turn at its keys. Every warp finds
 * its own way along the line, from the lengths on the device. */
#ifndef AFZ_KERNELS_CUDA_LEAN_LINE_CUH
#define AFZ_KERNELS_CUDA_LEAN_LINE_CUH

#include "kernels/cuda/common/tiles.cuh"
#include "kernels/cuda/decode/rows.cuh"
#include "kernels/cuda/lean/plan.cuh"

namespace afz::lean {

/* The sum of x over this lane and those before it. */
AFZ_DEVICE int64_t running_sum(int64_t x) {
    for (int distance = 1; distance < 32; distance *= 2) {
        const int64_t before = __shfl_up_sync(whole_warp, x, distance);
        if (lane() >= distance) x += before;
    }
    return x;
}

/* An output tile, and where it lies on the line. */
struct Stretch {
    decode::RowTile tile;
    int64_t begin, end;
};

template <class T> struct Line {
    const Plan &plan;

    /* A band is the output tiles of one entry and row tile, which are equally long. */
    int band = 0;
    int64_t band_begin = 0;

    AFZ_DEVICE decode::RowTile tile_of(unsigned band, int key_head) const {
        return {plan, int(band / plan.row_tiles), key_head, int(band % plan.row_tiles), T::rows};
    }

    /* The steps of one of a band's tiles. */
    AFZ_DEVICE int steps_of(int band) const {
        if (band >= plan.p.b * plan.row_tiles) return 0;
        const decode::RowTile tile = tile_of(band, 0);
        if (tile.rows <= 0) return 0;
        const decode::KeyRange keys = tile.keys(plan);
        return plan.toll + (keys.end - keys.begin + T::step - 1) / T::step;
    }

    AFZ_DEVICE int64_t length() const {
        int64_t steps = 0;
        for (int i = lane(); i < plan.p.b * plan.row_tiles; i += 32) steps += steps_of(i);
        return __shfl_sync(whole_warp, running_sum(steps), 31) * plan.p.hkv;
    }

    /* The tile that holds a step. Requires: the step is on the line, and not before the last one
     * asked for. */
    AFZ_DEVICE Stretch seek(int64_t step) {
        for (;; band += 32) {
            const int each = steps_of(band + lane());
            const int64_t all = int64_t(each) * plan.p.hkv, end = band_begin + running_sum(all);
            const int found = __ffs(__ballot_sync(whole_warp, end > step)) - 1;
            if (found < 0) {
                band_begin = __shfl_sync(whole_warp, end, 31);
                continue;
            }
            band += found;
            band_begin = __shfl_sync(whole_warp, end - all, found);
            const int64_t steps = __shfl_sync(whole_warp, each, found);
            const int64_t head = (step - band_begin) / steps, begin = band_begin + head * steps;
            return {tile_of(band, int(head)), begin, begin + steps};
        }
    }

    /* The keys of a tile that the steps from `from` up to `to` stand for. */
    AFZ_DEVICE decode::KeyRange keys_of(const Stretch &stretch, int64_t from, int64_t to) const {
        const decode::KeyRange all = stretch.tile.keys(plan);
        const auto key = [&](int64_t step) {
            const int turns = max(int(min(step, stretch.end) - stretch.begin) - plan.toll, 0);
            return min(all.begin + turns * T::step, all.end);
        };
        return {key(from), key(to)};
    }
};

} // namespace afz::lean

#endif
