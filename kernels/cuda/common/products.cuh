/* The two products of a warp's 16 rows, on mma.sync or on wgmma, for a loop that is written once
 * for both. They take the same tiles: a panel is what wgmma calls a 128-byte swizzle, and a warp's
 * share of its result is a Fragment. A product may run on until `finish` is called for it. */
#ifndef AFZ_KERNELS_CUDA_COMMON_PRODUCTS_CUH
#define AFZ_KERNELS_CUDA_COMMON_PRODUCTS_CUH

#include "kernels/cuda/common/card.cuh"
#include "kernels/cuda/common/turns.cuh"
#include "kernels/cuda/common/wgmma.cuh"

namespace afz {

constexpr int warp_rows = 16;

/* The first of this warp's rows in its block. */
AFZ_DEVICE int warp_row() {
    return threadIdx.x / 32 * warp_rows;
}

/* The number of this thread's four warps. */
AFZ_DEVICE int warpgroup() {
    return uniform(threadIdx.x / group_threads);
}

enum Instructions { on_mma, on_wgmma };

/* Why this GPU cannot run the products, or NULL. */
inline const char *card_lacks(Instructions instructions) {
    return instructions == on_wgmma ? Card::current().lacks_wgmma() : Card::current().lacks(80);
}

template <afz_dtype Format, Instructions> struct Products;

template <afz_dtype Format> struct Products<Format, on_mma> {
    static AFZ_DEVICE bool compiled() {
        return compiled_sm() >= 80;
    }

    /* Comes between this thread's wait for its copies and the barrier. */
    static AFZ_DEVICE void publish_copies() {
    }

    /* sum = a b^T, for this warp's rows of `a`. */
    template <int Rows, int Columns>
    static AFZ_DEVICE void multiply(Fragment<warp_rows, Columns> &sum, const SharedTile<Rows> &a,
                                    const SharedTile<Columns> &b) {
        sum = product<Format, warp_rows, true>(a, warp_row(), b);
    }

    /* sum += a b */
    template <int Inner, int Columns>
    static AFZ_DEVICE void add(Fragment<warp_rows, Columns> &sum, Rounded<warp_rows, Inner> a,
                               const SharedTile<Inner> &b) {
        accumulate<Format, true>(sum, a, b);
    }

    /* Waits for the product that writes `sum`, after which `Later` more were started. */
    template <int Later, int Columns>
    static AFZ_DEVICE void finish(Fragment<warp_rows, Columns> &) {
    }
};

/* Four warps work together, and the tiles must start at multiples of 1,024 bytes. */
template <afz_dtype Format> struct Products<Format, on_wgmma> {
    static AFZ_DEVICE bool compiled() {
        return compiled_wgmma;
    }

    static AFZ_DEVICE void publish_copies() {
        fence_for_copies();
    }

    template <int Rows> static AFZ_DEVICE Descriptor describe(const SharedTile<Rows> &tile) {
        return Descriptor::of(tile.start, tile.panel_bytes, 8 * panel_row_bytes, panel_row_bytes);
    }

    template <int Rows, int Columns>
    static AFZ_DEVICE void multiply(Fragment<warp_rows, Columns> &sum, const SharedTile<Rows> &a,
                                    const SharedTile<Columns> &b) {
        const Descriptor left = describe(a) + warpgroup() * 4 * warp_rows * panel_row_bytes;
        begin_products(sum);
#pragma unroll
        for (int step = 0; step < a.width / 16; step++) {
            const int panel = step / 4, within = step % 4 * 32;
            wgmma<Format, false>(sum, left + (panel * a.panel_bytes + within),
                                 describe(b) + (panel * b.panel_bytes + within), step > 0);
        }
        end_products();
    }

    template <int Inner, int Columns>
    static AFZ_DEVICE void add(Fragment<warp_rows, Columns> &sum, Rounded<warp_rows, Inner> a,
                               const SharedTile<Inner> &b) {
        unrolled<Inner / 4>([&](int i) { asm volatile("" : "+r"(a.blocks[0][i / 4][i % 4])); });
        begin_products(sum);
        unrolled<Inner / 16>([&](int step) {
            wgmma<Format, true>(sum, a.blocks[0][step], describe(b) + step * 16 * panel_row_bytes,
                                true);
        });
        end_products();
    }

    template <int Later, int Columns>
    static AFZ_DEVICE void finish(Fragment<warp_rows, Columns> &sum) {
        wait_for<Later>(sum);
    }
};

} // namespace afz

#endif
