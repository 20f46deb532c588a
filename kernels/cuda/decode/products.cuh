/* The two products, with Q in registers and a cache of 16 or 8 bits.
 *
 * ldmatrix moves pairs of bytes, so from an 8-bit tile a lane gets four neighbouring channels of
 * each 16, where mma.sync expects two pairs that are 8 apart. Nothing is moved to mend that: Q is
 * loaded in the same order, and the output is written back from it. */
#ifndef AFZ_KERNELS_CUDA_DECODE_PRODUCTS_CUH
#define AFZ_KERNELS_CUDA_DECODE_PRODUCTS_CUH

#include <cuda_fp8.h>

#include "kernels/cuda/decode/ring.cuh"
#include "kernels/cuda/decode/rows.cuh"

namespace afz::decode {

template <class T> using Queries = Rounded<T::warp_rows, T::d>;
template <class T> using Weights = Fragment<T::warp_rows, T::keys>;
template <class T> using Output = Fragment<T::warp_rows, T::d>;

/* The two low bytes of x in the format of Q, which holds them exactly. */
template <class T> AFZ_DEVICE uint32_t widen(uint32_t x) {
    const __half2 pair =
        __nv_cvt_fp8x2_to_halfraw2(x, T::cache == AFZ_E4M3 ? __NV_E4M3 : __NV_E5M2);
    if constexpr (T::format == AFZ_F16) return reinterpret_cast<const uint32_t &>(pair);
    return __byte_perm(__float_as_uint(__low2float(pair)), __float_as_uint(__high2float(pair)),
                       0x7632);
}

/* Brings a tile's queries to registers. They go through shared memory, so that the block asks for
 * each byte once and the first keys are not held up. */
template <class T> struct QueryFeed {
    static constexpr int in_row = T::d / 8, pieces = T::rows * in_row;
    static constexpr int passes = tiles_in(pieces, T::threads);

    const char *memory;
    const uint16_t *from[passes];

    AFZ_DEVICE QueryFeed(const char *memory, const afz_problem &p, const RowTile &tile)
        : memory(memory) {
        unrolled<passes>([&](int pass) {
            const int i = threadIdx.x + pass * T::threads;
            from[pass] =
                (const uint16_t *)p.q.data + tile.index(p, p.q, i / in_row) + i % in_row * 8;
        });
    }

    AFZ_DEVICE void touch() const {
        chain::prefetch(from[0]);
    }

    AFZ_DEVICE void fetch() const {
        unrolled<passes>([&](int pass) {
            const int i = threadIdx.x + pass * T::threads;
            const char *to = memory + i / in_row * T::query_row_bytes + i % in_row * 16;
            if (i < pieces) ptx::copy_async(__cvta_generic_to_shared(to), from[pass]);
        });
        ptx::close_copy_group();
    }

    /* `Later` groups of copies were started after `fetch`. */
    template <int Later> AFZ_DEVICE Queries<T> wait() const {
        ptx::wait_for_copy_groups<Later>();
        __syncthreads();
        Queries<T> q;
        unrolled<T::warp_rows / 8>([&](int r) {
            const int row = T::first_warp_row() + Output<T>::row_of(r);
            const uint32_t *pairs = (const uint32_t *)(memory + row * T::query_row_bytes);
            unrolled<T::d / 8>([&](int i) {
                const int pair = T::narrow ? lane() % 4 * 2 + i % 2 : lane() % 4 + i % 2 * 4;
                q.blocks[r / 2][i / 2][i % 2 * 2 + r % 2] = pairs[i / 2 * 8 + pair];
            });
        });
        return q;
    }
};

/* Q K^T */
template <class T> AFZ_DEVICE Weights<T> product(const Queries<T> &q, const CacheTile<T> &k) {
    Weights<T> scores;
    unrolled<T::row_bytes / 32>([&](int step) {
        const uint32_t row = k.piece(lane() / 16 * 8 + lane() % 8, 2 * step + lane() / 8 % 2);
        unrolled<T::keys / 16>([&](int n) {
            uint32_t b[4];
            ptx::load_matrices(b, row + n * 16 * T::row_bytes);
            unrolled<T::warp_rows / 8>([&](int i) {
                const int m = i / 2, half = i % 2;
                auto &sum = scores.blocks[m][2 * n + half];
                if constexpr (T::narrow)
                    unrolled<2>([&](int j) {
                        const uint32_t bytes = b[2 * half + j];
                        ptx::mma<T::format>(sum, q.blocks[m][2 * step + j], widen<T>(bytes),
                                            widen<T>(bytes >> 16));
                    });
                else
                    ptx::mma<T::format>(sum, q.blocks[m][step], b[2 * half], b[2 * half + 1]);
            });
        });
    });
    return scores;
}

/* out += P V. From an 8-bit tile, the blocks of `out` hold even and odd channels in turn. */
template <class T>
AFZ_DEVICE void accumulate(Output<T> &out, const Rounded<T::warp_rows, T::keys> &p,
                           const CacheTile<T> &v) {
    unrolled<T::keys / 16>([&](int step) {
        unrolled<T::row_bytes / 32>([&](int n) {
            uint32_t b[4];
            ptx::load_matrices_transposed(b, v.piece(lane() % 16, 2 * n + lane() / 16) +
                                                 step * 16 * T::row_bytes);
            unrolled<T::warp_rows / 8>([&](int i) {
                const int m = i / 2, piece = 2 * n + i % 2;
                const uint32_t early = b[i % 2 * 2], late = b[i % 2 * 2 + 1];
                if constexpr (T::narrow)
                    unrolled<2>([&](int odd) {
                        const unsigned bytes = odd ? 0x31 : 0x20;
                        ptx::mma<T::format>(out.blocks[m][2 * piece + odd], p.blocks[m][step],
                                            widen<T>(__byte_perm(early, 0, bytes)),
                                            widen<T>(__byte_perm(late, 0, bytes)));
                    });
                else
                    ptx::mma<T::format>(out.blocks[m][piece], p.blocks[m][step], early, late);
            });
        });
    });
}

/* Writes this thread's channels of its row r to their places in `row`. */
template <class T> AFZ_DEVICE void write_channels(float *row, Output<T> &out, int r) {
    if constexpr (T::narrow)
        unrolled<T::d / 16>([&](int i) {
            ((float4 *)row)[4 * i + lane() % 4] = {out(r, 4 * i), out(r, 4 * i + 2),
                                                   out(r, 4 * i + 1), out(r, 4 * i + 3)};
        });
    else
        unrolled<T::d / 8>([&](int i) {
            ((float2 *)row)[4 * i + lane() % 4] = {out(r, 2 * i), out(r, 2 * i + 1)};
        });
}

} // namespace afz::decode

#endif
