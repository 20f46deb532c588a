/* Brings tiles of K and V into shared memory while earlier ones are in use. */
#ifndef AFZ_KERNELS_CUDA_COMMON_PIPELINE_CUH
#define AFZ_KERNELS_CUDA_COMMON_PIPELINE_CUH

#include "kernels/cuda/common/tiles.cuh"
#include "kernels/cuda/common/work.cuh"

namespace afz {

/* With one stage, V arrives during the first product and the next K during the second, at two
 * barriers a tile. With two, both arrive a whole tile ahead, at one barrier.
 * Every thread calls start, then keys and values in turn for each tile, then finish. */
template <int Keys, int Stages, int Threads, bool Plain> struct Pipeline {
    using Tile = SharedTile<Keys>;

    Tile k, v; /* the first stage */
    Source<Plain> k_source, v_source;
    int stage = 0;

    AFZ_DEVICE void start(int tile) const {
        fetch(k, k_source, tile);
        if (Stages == 2) fetch(v, v_source, tile);
    }

    /* The tile `next` need not exist: rows past the end read as the last one. */
    AFZ_DEVICE Tile keys(int tile, int next) const {
        wait();
        if (Stages == 1) {
            fetch(v, v_source, tile);
        } else {
            fetch(in_stage(k, 1 - stage), k_source, next);
            if (fetches_together()) fetch(in_stage(v, 1 - stage), v_source, next);
        }
        return in_stage(k, stage);
    }

    AFZ_DEVICE Tile values(int next) {
        const Tile ready = in_stage(v, stage);
        if (Stages == 1) {
            wait();
            fetch(k, k_source, next);
        } else {
            stage = 1 - stage;
            if (!fetches_together()) fetch(in_stage(v, stage), v_source, next);
        }
        return ready;
    }

    AFZ_DEVICE void finish() const {
        ptx::wait_for_copies();
    }

    /* With wide rows, asking for V after the first product spills fewer registers. */
    AFZ_DEVICE bool fetches_together() const {
        return v.width <= panel_channels;
    }

    AFZ_DEVICE Tile in_stage(const Tile &tile, int index) const {
        return {tile.start + index * (v.end() - k.start), tile.width};
    }

    static AFZ_DEVICE void fetch(const Tile &to, const Source<Plain> &from, int tile) {
        to.template fetch<Threads, Plain>(from, tile);
    }

    /* After this, the block's copies have landed, and no warp still reads an earlier tile. */
    static AFZ_DEVICE void wait() {
        ptx::wait_for_copies();
        __syncthreads();
    }
};

} // namespace afz

#endif
