/* Tiles in shared memory and in registers, and the two products between them. */
#ifndef AFZ_KERNELS_CUDA_FLASH_WGMMA_TILES_CUH
#define AFZ_KERNELS_CUDA_FLASH_WGMMA_TILES_CUH

#include "kernels/cuda/common/async.cuh"
#include "kernels/cuda/common/wgmma.cuh"
#include "kernels/cuda/flash_wgmma/plan.cuh"

namespace afz::flash_wgmma {

constexpr int step_bytes = 32; /* of the inner axis, in one wgmma */

/* Rows as a bulk copy leaves them: panel after panel, each with its 16-byte pieces swizzled. */
template <int Rows, int RowBytes> struct Panels {
    static constexpr int width = RowBytes < widest_panel ? RowBytes : widest_panel;
    static constexpr int panel_bytes = Rows * width, bytes = Rows * RowBytes;

    uint32_t start;

    AFZ_DEVICE void fetch(const CUtensorMap &map, Place from, Barrier landed) const {
        unrolled<RowBytes / width>(
            [&](int i) { copy_box(start + i * panel_bytes, map, i * width, from, landed); });
    }

    /* For a product over the channels. */
    AFZ_DEVICE Descriptor channels(int step) const {
        const int byte = step * step_bytes;
        return Descriptor::of(start, 16, 8 * width, width) +
               (byte / width * panel_bytes + byte % width);
    }

    /* For a product over the rows. */
    AFZ_DEVICE Descriptor keys(int step) const {
        return Descriptor::of(start, panel_bytes, 8 * width, width) + step * 16 * width;
    }
};

/* An 8-bit V as transpose.cu leaves it: for each group of keys, 16 bytes of every channel. */
template <int D> struct Transposed {
    static constexpr int group_bytes = D * key_group, bytes = narrow_keys * D;

    uint32_t start;

    AFZ_DEVICE Transposed from_channel(int channel) const {
        return {start + channel * key_group};
    }

    AFZ_DEVICE Descriptor keys(int step) const {
        return Descriptor::of(start, group_bytes, 8 * key_group, 0) + step * 2 * group_bytes;
    }
};

template <class S> using QueryTile = Panels<group_rows, S::row_bytes>;
template <class S> using KeyTile = Panels<S::keys, S::row_bytes>;
template <class S> using ValueTile = std::conditional_t<S::narrow, Transposed<S::d>, KeyTile<S>>;

/* Starts scores = Q K^T. */
template <class S>
AFZ_DEVICE void start_scores(Fragment<16, S::keys> &scores, QueryTile<S> q, KeyTile<S> k) {
    q.start = uniform(q.start); /* else its descriptors are kept across tiles, and spill */
    begin_products(scores);
    unrolled<S::row_bytes / step_bytes>(
        [&](int i) { wgmma<S::format, false>(scores, q.channels(i), k.channels(i), i > 0); });
    end_products();
}

/* Rounds four values to nearest, into the bytes of one register. */
AFZ_DEVICE uint32_t round_to_e4m3(float a, float b, float c, float d) {
    uint32_t four;
    asm("{ .reg .b16 low, high;\n"
        "cvt.rn.satfinite.e4m3x2.f32 low, %2, %1;\n"
        "cvt.rn.satfinite.e4m3x2.f32 high, %4, %3;\n"
        "mov.b32 %0, {low, high}; }"
        : "=r"(four)
        : "f"(a), "f"(b), "f"(c), "f"(d));
    return four;
}

/* P in the format of the inputs, as a left factor. A lane rounds the weights that it holds. In 8
 * bits that permutes each group of keys, and the transposed V is permuted to match. */
template <class S> struct Weights {
    static constexpr int per_register = S::narrow ? 4 : 2, steps = S::keys / (8 * per_register);

    uint32_t rounded[steps][4];

    /* Both this and `multiply` can take one of several equal parts of the keys. */
    template <int Parts = 1> AFZ_DEVICE void round(Fragment<16, S::keys> &x, int part = 0) {
        if (Parts == 1) pin(x);
        unrolled<4 * steps / Parts>([&](int in_part) {
            const int i = part * 4 * steps / Parts + in_part;
            const int r = i % 2, c = i / 2 * per_register;
            uint32_t &to = rounded[i / 4][i % 4];
            if constexpr (S::narrow)
                to = round_to_e4m3(x(r, c), x(r, c + 1), x(r, c + 2), x(r, c + 3));
            else
                to = ptx::round_pair<S::format>(x(r, c), x(r, c + 1));
            asm volatile("" : "+r"(to)::"memory");
        });
    }

    /* Starts sum = P V, or sum += P V if `adds`. */
    template <int Parts = 1, int Channels>
    AFZ_DEVICE void multiply(Fragment<16, Channels> &sum, ValueTile<S> v, bool adds,
                             int part = 0) const {
        begin_products(sum);
        unrolled<steps / Parts>([&](int in_part) {
            const int i = part * steps / Parts + in_part;
            wgmma<S::format, !S::narrow>(sum, rounded[i], v.keys(i), adds || i > 0);
        });
        end_products();
    }
};

} // namespace afz::flash_wgmma

#endif
