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
};

/* One thread's share of copying K or V, up to the key `end`. */
template <class T> struct Feed {
    static constexpr int across = CacheTile<T>::across, rows_at_once = T::team_threads / across;
    static constexpr int passes = T::keys / rows_at_once;
    static_assert(passes * rows_at_once == T::keys);

    Source<false, typename T::Element> source;

    AFZ_DEVICE Feed(const afz_problem &p, const Work &work, const afz_tensor &t, int end)
        : source(cache_source<false, typename T::Element>(
              p, work, t, T::team_thread() % across * 16 / sizeof(typename T::Element))) {
        source.last = end - 1;
    }

    /* Starts to copy the tile at `key`, if there is one, as one group. Rows past the end are zeros.
     */
    AFZ_DEVICE void fetch(CacheTile<T> to, int key) const {
        const int row = T::team_thread() / across, index = T::team_thread() % across;
        if (key <= source.last) {
            const typename T::Element *from[passes];
            const int64_t stride = source.tensor.stride[2];
            if (source.pages)
                unrolled<passes>(
                    [&](int i) { from[i] = source.row(key + row + i * rows_at_once); });
            else
                unrolled<passes>([&](int i) {
                    from[i] = i == 0 ? source.start + (key + row) * stride
                                     : from[i - 1] + rows_at_once * stride;
                });
            unrolled<passes>([&](int i) {
                unrolled<to.pieces / across>([&](int j) {
                    ptx::copy_async_or_zero(to.piece(row + i * rows_at_once, index) +
                                                j * across * 16,
                                            (const char *)from[i] + j * across * 16,
                                            i * rows_at_once <= source.last - key - row);
                });
            });
        }
        ptx::close_copy_group();
    }
};

/* Tiles of K and V take the slots in turn. A warp that is a team fills a slot again as soon as it
 * has read it. A larger team does so at its next barrier, and so needs only one for each slot.
 * Every thread of a team calls fill, then take and release for K and V of each tile, then finish.
 */
template <class T> struct Ring {
    enum { keys, values }; /* an item is counted from a tile's K, so 2 is the next tile's K */

    static constexpr bool one_warp = T::team_threads == 32;
    static constexpr int ahead = one_warp ? T::slots : T::slots - 1; /* items on their way */

    uint32_t start;
    Feed<T> k, v;
    int slot = 0; /* the next to fill */

    AFZ_DEVICE Ring(char *memory, const afz_problem &p, const Work &work, int end)
        : start(__cvta_generic_to_shared(memory)), k(p, work, p.k, end), v(p, work, p.v, end) {
    }

    AFZ_DEVICE void fill(int key) {
        unrolled<ahead>([&](int item) { fetch(key, item); });
    }

    AFZ_DEVICE CacheTile<T> take(int key, int item) {
        ptx::wait_for_copy_groups<ahead - 1>();
        if constexpr (one_warp) {
            __syncwarp();
        } else {
            __syncthreads();
            fetch(key, item + ahead);
        }
        return {start + slot * T::tile_bytes};
    }

    AFZ_DEVICE void release(int key, int item) {
        if constexpr (one_warp) {
            __syncwarp();
            fetch(key, item + ahead);
        }
    }

    /* After this, no thread of the team uses a slot. */
    AFZ_DEVICE void finish() const {
        if constexpr (!one_warp) __syncthreads();
    }

    AFZ_DEVICE void fetch(int key, int item) {
        (item % 2 == keys ? k : v).fetch({start + slot * T::tile_bytes}, key + item / 2 * T::step);
        slot = slot + 1 == T::slots ? 0 : slot + 1;
    }
};

} // namespace afz::decode

#endif
