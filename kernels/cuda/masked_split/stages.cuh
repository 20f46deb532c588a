/* Brings Q, and tiles of K and V, into shared memory. Step n of a block uses its tile n of K, and
 * tile n - 1 of V. With `Bulk`, Hopper's copy engine brings them, and otherwise cp.async. */
#ifndef AFZ_KERNELS_CUDA_MASKED_SPLIT_STAGES_CUH
#define AFZ_KERNELS_CUDA_MASKED_SPLIT_STAGES_CUH

#include "kernels/cuda/common/async.cuh"
#include "kernels/cuda/masked_split/plan.cuh"

namespace afz::masked_split {

constexpr int no_tile = Geometry::unbounded;

/* Starts to copy the first panels of a tensor map's rows, from the byte `column` on. */
AFZ_DEVICE void copy_panels(uint32_t to, int panels, int panel_bytes, const CUtensorMap &map,
                            int column, Place from, Barrier landed) {
    for (int i = 0; i < panels; i++)
        copy_box(to + i * panel_bytes, map, column + i * panel_row_bytes, from, landed);
}

template <int Side, int D, bool Bulk> struct Stages {
    using Tile = SharedTile<Side>;
    static constexpr int threads = 2 * Side, tile_bytes = 2 * Side * D;

    const Plan &plan;
    const Work &work;
    Tile q;

    AFZ_DEVICE Tile k(unsigned step) const {
        return {q.end() + step % 2 * tile_bytes, D};
    }

    AFZ_DEVICE Tile v(unsigned step) const {
        return {k(step).start + 2 * tile_bytes, D};
    }

    /* The bias follows the tiles, and the barriers follow the bias. */
    AFZ_DEVICE uint32_t end() const {
        return v(1).end();
    }

    AFZ_DEVICE Barrier barrier(int index) const {
        return {end() + Side * Side * plan.bias_size + 8 * index};
    }

    AFZ_DEVICE void start(int tile) const {
        if (Bulk && threadIdx.x == 0) {
            for (int i = 0; i < 2 + Side / warp_rows; i++) barrier(i).open(1);
            fence_for_copies();
        }
        q.template fetch<threads, true>(query_source<true>(plan.p, work), work.first_query);
        fetch(0, tile, no_tile);
        if (Bulk) __syncthreads();
    }

    /* Starts the copies for a step, as one group. The copy engine would bring whatever lies past
     * the length. That does for K, whose scores there are hidden, but not for V. */
    AFZ_DEVICE void fetch(unsigned step, int k_tile, int v_tile) const {
        const afz_problem &p = plan.p;
        const bool k_in_bulk = Bulk && k_tile != no_tile;
        const bool v_in_bulk = Bulk && v_tile + Side <= work.nk;
        if (Bulk && threadIdx.x == 0) {
            const auto copy = [&](Tile to, const CUtensorMap &map, const afz_tensor &t, int tile) {
                copy_panels(to.start, to.panels(), to.panel_bytes, map, 0,
                            place_in(t, work.entry, work.key_head, tile), barrier(step % 2));
            };
            barrier(step % 2).arrive_expecting((k_in_bulk + v_in_bulk) * tile_bytes);
            if (k_in_bulk) copy(k(step), plan.k_map, p.k, k_tile);
            if (v_in_bulk) copy(v(step), plan.v_map, p.v, v_tile);
        }
        if (!Bulk && k_tile != no_tile)
            k(step).template fetch<threads, true>(cache_source<true>(p, work, p.k, 0), k_tile);
        if (!v_in_bulk && v_tile != no_tile)
            v(step).template fetch<threads, true>(cache_source<true>(p, work, p.v, 0), v_tile);
        ptx::close_copy_group();
    }

    /* After this, what the block copied for the step has landed, and no warp still uses the step
     * before. `Later` groups of copies were started since. With `Bulk`, cp.async brings something
     * only for the first step and the last. */
    template <int Later> AFZ_DEVICE void wait(unsigned step, bool first_or_last) const {
        if (!Bulk || first_or_last) ptx::wait_for_copy_groups<Later>();
        if (Bulk && first_or_last) fence_for_copies();
        if (Bulk) barrier(step % 2).wait(step / 2 % 2);
        __syncthreads();
    }
};

} // namespace afz::masked_split

#endif
