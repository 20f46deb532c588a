/* A warp's sums of P V: their accumulator, its promotion to float32, and the final store. */
#ifndef AFZ_KERNELS_CUDA_FLASH_WGMMA_OUTPUT_CUH
#define AFZ_KERNELS_CUDA_FLASH_WGMMA_OUTPUT_CUH

#include "kernels/cuda/flash_wgmma/softmax.cuh"

namespace afz::flash_wgmma {

/* Transposes a 4 by 4 matrix, of which each of four neighbouring lanes holds a row. */
AFZ_DEVICE void transpose_in_quad(uint32_t (&x)[4]) {
    unrolled<4>([&](int i) {
        const int bit = i < 2 ? 1 : 2, low = i < 2 ? 2 * i : i - 2;
        const bool upper = lane() & bit;
        const uint32_t got = __shfl_xor_sync(whole_warp, upper ? x[low] : x[low + bit], bit);
        x[low] = upper ? got : x[low];
        x[low + bit] = upper ? x[low + bit] : got;
    });
}

/* Tensor cores cut their sums toward zero, so a long row drifts unless the accumulator is emptied
 * into a sum that rounds to nearest. The 13 bits of the narrow accumulator need that at every tile,
 * and so in registers (`folds`). In 16 bits it is rare enough to go through the workspace. */
template <class S> struct Output {
    using Sums = Fragment<16, S::d>;
    static constexpr int spill_tiles = spill_keys / S::keys;
    static constexpr int quads = S::d / 8, threads = S::groups * group_threads;

    const Plan &plan;
    Sums sums;

    /* Rounds the weights, adds P V, and waits. */
    AFZ_DEVICE void add(Fragment<16, S::keys> &weights, ValueTile<S> v) {
        Weights<S> p;
        if constexpr (S::folds) {
            constexpr int channels = S::d < 128 ? S::d : 128; /* for which there are registers */
            p.round(weights);
            unrolled<S::d / channels>([&](int i) {
                Fragment<16, channels> part;
                p.multiply(part, v.from_channel(i * channels), false);
                wait_for<0>(part);
                each(part, [&](float x, int r, int c) { sums(r, i * channels / 4 + c) += x; });
                pin(sums);
            });
        } else {
            /* The first half's product runs while the second half's exponentials are taken. */
            unrolled<2>([&](int half) {
                p.template round<2>(weights, half);
                p.template multiply<2>(sums, v, true, half);
            });
            wait_for<0>(sums);
        }
    }

    /* Brings the sums to the offsets that the softmax has just moved. */
    AFZ_DEVICE void rescale(const Softmax &softmax) {
        each(sums, [&](float &x, int r, int) { x *= softmax.shrink[r]; });
    }

    /* Empties the accumulator if that is due, now that `tiles` tiles have been added. */
    AFZ_DEVICE void promote(const Softmax &softmax, int tiles) {
        if (!plan.spilled || tiles % spill_tiles != 0) return;
        gather(softmax, tiles);
        spill(softmax);
    }

    /* This thread's own: its sums, and then the offsets at which they stand. */
    AFZ_DEVICE float4 &spilled(int quad) const {
        return (plan.spilled + blockIdx.x * (quads + 1) * threads + threadIdx.x)[quad * threads];
    }

    AFZ_DEVICE void spill(const Softmax &softmax) {
        unrolled<quads>([&](int i) {
            const float(&x)[4] = sums.blocks[0][i];
            spilled(i) = {x[0], x[1], x[2], x[3]};
        });
        spilled(quads) = {softmax.offset[0], softmax.offset[1]};
        sums = {};
    }

    /* Adds what was spilled before the last of `tiles` tiles. */
    AFZ_DEVICE void gather(const Softmax &softmax, int tiles) {
        if (!plan.spilled || tiles <= spill_tiles) return;
        const float4 offsets = spilled(quads);
        const float upper = softmax.since(0, offsets.x), lower = softmax.since(1, offsets.y);
        unrolled<quads>([&](int i) {
            const float4 earlier = spilled(i);
            float(&x)[4] = sums.blocks[0][i];
            x[0] = fmaf(earlier.x, upper, x[0]);
            x[1] = fmaf(earlier.y, upper, x[1]);
            x[2] = fmaf(earlier.z, lower, x[2]);
            x[3] = fmaf(earlier.w, lower, x[3]);
        });
    }

    /* Divides the warp's rows by their denominators, and writes them 16 bytes to a lane. */
    AFZ_DEVICE void store(const Task &task, const Softmax &softmax, int warp_row) {
        constexpr afz_dtype format = S::narrow ? AFZ_BF16 : S::format;
        unrolled<2>([&](int r) {
            const int row = warp_row + Sums::row_of(r);
            const bool real = row >= task.first_row;
            const float total = softmax.total(r), factor = total == 0 ? 0 : task.v_descale / total;
            if (real && task.lse && lane() % 4 == 0) task.lse[row] = softmax.lse(r, total);
            uint4 *to = (uint4 *)(task.out + row * plan.p.out.stride[2]) + lane() % 4;
            unrolled<S::d / 32>([&](int i) {
                uint32_t pairs[4];
                /* Adding zero drops the sign of a zero, which a packed neighbour could change. */
                unrolled<4>([&](int j) {
                    pairs[j] = ptx::round_pair<format>(fmaf(sums(r, 8 * i + 2 * j), factor, 0),
                                                       fmaf(sums(r, 8 * i + 2 * j + 1), factor, 0));
                });
                transpose_in_quad(pairs);
                if (real) to[4 * i] = {pairs[0], pairs[1], pairs[2], pairs[3]};
            });
        });
    }
};

} // namespace afz::flash_wgmma

#endif
