/* Streams a team's tiles of K and V through shared memory. */
#ifndef AFZ_KERNELS_CUDA_DECODE_RING_CUH
#define AFZ_KERNELS_CUDA_DECODE_RING_CUH

#include "kernels/cuda/common/tiles.cuh"
#include "kernels/cuda/common/work.cuh"
#include "kernels/cuda/decode/tiling.cuh"

namespace afz::decode {

/* Rows of K or V as the cache holds them, from 32 bytes wide. The 16-byte pieces of a row are
 * permuted so that the same piece of eight rows lies in eight different groups of banks. */
template <class T> struct CacheTile {
    static constexpr int pieces = T::row_bytes / 16, across = std::min(pieces, 8);

    uint32_t start;

    AFZ_DEVICE uint32_t piece(unsigned row, unsigned index) const {
        return start + row * T::row_bytes + (index ^ row / (8 / across) % across) * 16;
    }

    /* Starts to copy rows `first` onward. Every thread of the team must call it. */
    template <class Source> AFZ_DEVICE void fetch(const Source &source, int first) const {
        constexpr int rows_at_once = T::team_threads / across, passes = T::keys / rows_at_once;
        static_assert(passes * rows_at_once == T::keys);
        const int row = T::team_thread() / across, index = T::team_thread() % across;
        const char *from[passes]; /* all page numbers are asked for before any is waited for */
        unrolled<passes>(
            [&](int i) { from[i] = (const char *)source.row(first + row + i * rows_at_once); });
        unrolled<passes>([&](int i) {
            unrolled<pieces / across>([&](int j) {
                ptx::copy_async(piece(row + i * rows_at_once, index) + j * across * 16,
                                from[i] + (index + j * across) * 16);
            });
        });
    }
};

/* Every thread of a team calls fill, and then wait and refill in turn for each tile. */
template <class T> struct Ring {
    using Cache = Source<false, typename T::Element>;

    struct Stage {
        CacheTile<T> k, v;
    };

    uint32_t start;
    Cache k_source, v_source;
    int stage = 0;

    /* Keys from `end` on read as the one before it. */
    AFZ_DEVICE Ring(char *memory, const afz_problem &p, const Work &work, int end)
        : start(__cvta_generic_to_shared(memory)),
          k_source(cache_source<false, typename T::Element>(p, work, p.k, 0)),
          v_source(cache_source<false, typename T::Element>(p, work, p.v, 0)) {
        k_source.last = v_source.last = end - 1;
    }

    AFZ_DEVICE void fill(int first) {
#pragma unroll 1
        for (int i = 0; i < T::stages; i++) fetch(first + i * T::step);
    }

    AFZ_DEVICE Stage wait() const {
        ptx::wait_for_copy_groups<T::stages - 1>();
        T::sync_team();
        return current();
    }

    /* Gives the stage of the tile at `key` to the next tile that has none. */
    AFZ_DEVICE void refill(int key) {
        T::sync_team();
        fetch(key + T::stages * T::step);
    }

    AFZ_DEVICE Stage current() const {
        const uint32_t k = start + stage * 2 * T::tile_bytes;
        return {{k}, {k + T::tile_bytes}};
    }

    AFZ_DEVICE void fetch(int key) {
        const auto from = [&](Cache k, Cache v, const int32_t *pages) {
            k.pages = v.pages = pages;
            current().k.fetch(k, key);
            current().v.fetch(v, key);
        };
        /* One test for pages, where each row would make its own. */
        if (key <= k_source.last) {
            if (k_source.pages)
                from(k_source, v_source, k_source.pages);
            else
                from(k_source, v_source, nullptr);
        }
        ptx::close_copy_group();
        stage = stage + 1 == T::stages ? 0 : stage + 1;
    }
};

} // namespace afz::decode

#endif
