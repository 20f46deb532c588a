/* Brings Q, and tiles of K and V, into shared memory. Step n of a block uses its tile n of K, and
 * tile n - 1 of V. */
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

/* Two tiles each of K and V follow Q. Then come the bias, and the barriers. */
template <int Side, int D> struct Buffers {
    using Tile = SharedTile<Side>;
    static constexpr int threads = 2 * Side, tile_bytes = 2 * Side * D;
    enum { k_barriers = 0, v_barriers = 2, bias_barriers = 4 };

    const Plan &plan;
    const Work &work;
    Tile q;

    AFZ_DEVICE Tile k(unsigned step) const {
        return {q.end() + step % 2 * tile_bytes, D};
    }

    AFZ_DEVICE Tile v(unsigned step) const {
        return {k(step).start + 2 * tile_bytes, D};
    }

    AFZ_DEVICE uint32_t end() const {
        return v(1).end();
    }

    AFZ_DEVICE Barrier barrier(int index) const {
        return {end() + Side * Side * plan.bias_size + 8 * index};
    }

    AFZ_DEVICE void copy_queries() const {
        q.template fetch<threads, true>(query_source<true>(plan.p, work), work.first_query);
    }

    AFZ_DEVICE void copy_rows(Tile to, const afz_tensor &from, int tile) const {
        to.template fetch<threads, true>(cache_source<true>(plan.p, work, from, 0), tile);
    }
};

/* Both kinds are called in this order: start; for each step enter, fetch for the next step, and
 * leave once the first product has ended; and finish, for the last tile of V. The bias starts one
 * group of copies after `start`, and one after each `leave`. */
template <int Side, int D, Instructions> struct Stages;

/* All threads copy with cp.async, and the warps go in step. */
template <int Side, int D> struct Stages<Side, D, on_mma> : Buffers<Side, D> {
    AFZ_DEVICE void start(int tile) const {
        this->copy_queries();
        fetch(0, tile, no_tile);
    }

    AFZ_DEVICE void enter(unsigned) const {
        ptx::wait_for_copy_groups<1>();
        __syncthreads();
    }

    AFZ_DEVICE void fetch(unsigned step, int k_tile, int v_tile) const {
        if (k_tile != no_tile) this->copy_rows(this->k(step), this->plan.p.k, k_tile);
        if (v_tile != no_tile) this->copy_rows(this->v(step), this->plan.p.v, v_tile);
        ptx::close_copy_group();
    }

    AFZ_DEVICE void leave() const {
    }

    AFZ_DEVICE void finish(unsigned, int) const {
        ptx::wait_for_copy_groups<0>();
        __syncthreads();
    }
};

/* The copy engine brings the tiles, and two warpgroups take turns, so one's softmax runs during the
 * other's products. The turns also free the buffers. When the first group enters a step, both have
 * ended the first product of the step before, so it fetches K. When the second enters, both have
 * ended that whole step, so it fetches V. */
template <int Side, int D> struct Stages<Side, D, on_wgmma> : Buffers<Side, D> {
    using Buffers<Side, D>::plan, Buffers<Side, D>::work;

    Turns<2> turns{warpgroup()};

    AFZ_DEVICE Barrier k_landed(unsigned step) const {
        return this->barrier(this->k_barriers + step % 2);
    }

    AFZ_DEVICE Barrier v_landed(unsigned step) const {
        return this->barrier(this->v_barriers + step % 2);
    }

    /* Step 0 has no V, and waits for the phase that a new barrier has just ended. */
    AFZ_DEVICE void wait_for_v(unsigned step) const {
        v_landed(step).wait((step - 1) / 2 % 2);
    }

    /* The copy engine would bring whatever lies past the length. That does for K, whose scores
     * there are hidden, but not for V. Only a block's last tile can be such a one. */
    AFZ_DEVICE bool is_whole(int tile) const {
        return tile + Side <= work.nk;
    }

    template <int Later> AFZ_DEVICE void share_own_copies() const {
        ptx::wait_for_copy_groups<Later>();
        fence_for_copies();
        __syncthreads();
    }

    AFZ_DEVICE void start(int tile) const {
        if (threadIdx.x == 0) {
            for (int i = 0; i < this->bias_barriers + Side / warp_rows; i++)
                this->barrier(i).open(1);
            fence_for_copies();
        }
        this->copy_queries();
        ptx::close_copy_group();
        fetch(0, tile, no_tile);
        __syncthreads();
    }

    AFZ_DEVICE void enter(unsigned step) const {
        if (step == 0) share_own_copies<1>();
        k_landed(step).wait(step / 2 % 2);
        wait_for_v(step);
        turns.wait();
    }

    AFZ_DEVICE void fetch(unsigned step, int k_tile, int v_tile) const {
        const auto copy = [&](SharedTile<Side> to, const CUtensorMap &map, const afz_tensor &t,
                              int tile, Barrier landed) {
            landed.arrive_expecting(this->tile_bytes);
            copy_panels(to.start, to.panels(), to.panel_bytes, map, 0,
                        place_in(t, work.entry, work.key_head, tile), landed);
        };
        if (threadIdx.x == 0 && k_tile != no_tile)
            copy(this->k(step), plan.k_map, plan.p.k, k_tile, k_landed(step));
        if (threadIdx.x == group_threads && is_whole(v_tile))
            copy(this->v(step), plan.v_map, plan.p.v, v_tile, v_landed(step));
    }

    AFZ_DEVICE void leave() const {
        turns.pass();
    }

    AFZ_DEVICE void finish(unsigned step, int tile) const {
        turns.finish();
        if (is_whole(tile)) return wait_for_v(step);
        this->copy_rows(this->v(step), plan.p.v, tile);
        ptx::close_copy_group();
        share_own_copies<0>();
    }
};

} // namespace afz::masked_split

#endif
