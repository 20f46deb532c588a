/* Streams a team's tiles of K and V through shared memory. */
#ifndef AFZ_KERNELS_CUDA_DECODE_RING_CUH
#define AFZ_KERNELS_CUDA_DECODE_RING_CUH

#include "kernels/cuda/common/chain.cuh"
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

/* One thread's share of copying its team's tiles of K or V, in order. */
template <class T> struct Feed {
    using Element = typename T::Element;
    static constexpr int across = CacheTile<T>::across, rows_at_once = T::team_threads / across;
    static constexpr int passes = T::keys / rows_at_once;
    static_assert(passes * rows_at_once == T::keys);

    Source<false, Element> source;
    int key;             /* this thread's first, of the next tile */
    const Element *next; /* its address, if there are no pages */

    static AFZ_DEVICE int row() {
        return T::team_thread() / across;
    }

    static AFZ_DEVICE int index() {
        return T::team_thread() % across;
    }

    AFZ_DEVICE Feed(const afz_problem &p, const Work &work, const afz_tensor &t, int first, int end)
        : source(cache_source<false, Element>(p, work, t, index() * 16 / sizeof(Element))),
          key(first + row()), next(source.start + key * t.stride[2]) {
        source.last = end - 1;
    }

    AFZ_DEVICE void touch() const {
        if (!source.pages && key <= source.last) chain::prefetch(next);
    }

    /* Starts to copy the next tile, if there is one, as one group. Rows past the end are zeros. */
    AFZ_DEVICE void fetch(CacheTile<T> to) {
        const int64_t stride = source.tensor.stride[2];
        if (key - row() <= source.last) {
            const Element *from[passes] = {next};
            if (!T::plain && source.pages)
                unrolled<passes>([&](int i) { from[i] = source.row(key + i * rows_at_once); });
            else
                unrolled<passes - 1>([&](int i) { from[i + 1] = from[i] + rows_at_once * stride; });
            unrolled<passes>([&](int i) {
                const uint32_t piece = to.piece(row() + i * rows_at_once, index());
                const bool real = i * rows_at_once <= source.last - key;
                unrolled<to.pieces / across>([&](int j) {
                    ptx::copy_async_or_zero(piece + j * across * 16,
                                            (const char *)from[i] + j * across * 16, real);
                });
            });
        }
        ptx::close_copy_group();
        key += T::step;
        next += T::step * stride;
    }
};

enum Operand { key_tile, value_tile };

/* Tiles of K and V take the slots in turn. A warp that is a team fills a slot again as soon as it
 * has read it. A larger team does so at its next barrier, and so needs only one for each slot.
 * Every thread of a team calls fill, then take and release for each tile, then finish. */
template <class T> struct Ring {
    static constexpr bool one_warp = T::team_threads == 32;
    static constexpr int ahead = one_warp ? T::slots : T::slots - 1; /* tiles on their way */

    uint32_t start;
    Feed<T> k, v;
    int slot = 0; /* the next to fill */

    AFZ_DEVICE Ring(char *memory, const afz_problem &p, const Work &work, int first, int end)
        : start(__cvta_generic_to_shared(memory)), k(p, work, p.k, first, end),
          v(p, work, p.v, first, end) {
    }

    AFZ_DEVICE void fill() {
        unrolled<ahead>([&](int i) { fetch(i); });
    }

    AFZ_DEVICE CacheTile<T> take(Operand operand) {
        ptx::wait_for_copy_groups<ahead - 1>();
        if constexpr (one_warp) {
            __syncwarp();
        } else {
            __syncthreads();
            fetch(operand + ahead);
        }
        return {start + slot * T::tile_bytes};
    }

    AFZ_DEVICE void release(Operand operand) {
        if constexpr (one_warp) {
            __syncwarp();
            fetch(operand + ahead);
        }
    }

    /* After this, no thread of the team uses a slot. */
    AFZ_DEVICE void finish() const {
        if constexpr (!one_warp) __syncthreads();
    }

    /* Even turns are K's. */
    AFZ_DEVICE void fetch(int turn) {
        (turn % 2 == key_tile ? k : v).fetch({start + slot * T::tile_bytes});
        slot = slot + 1 == T::slots ? 0 : slot + 1;
    }
};

} // namespace afz::decode

#endif
