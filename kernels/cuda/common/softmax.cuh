/* The online softmax of a warp's rows. */
#ifndef AFZ_KERNELS_CUDA_COMMON_SOFTMAX_CUH
#define AFZ_KERNELS_CUDA_COMMON_SOFTMAX_CUH

#include <float.h>

#include "kernels/cuda/common/tiles.cuh"

namespace afz {

template <int Rows> struct Softmax {
    static constexpr int rows = Rows / 8;

    /* Weights are kept 2^8 times too large. The fast exponential flushes below 2^-126, which is
     * then 2^-134 of the largest weight: just what rounding to bf16 would lose anyway. */
    static constexpr float lift_log2 = 8, lift = 256;

    /* The maximum starts at the least finite score, so that subtracting it never gives NaN. A row
     * is empty if its sum is zero, whatever its maximum. */
    float maximum[rows];
    float sum[rows]; /* of this thread's columns */
    float unit_log2;

    /* `sink` is minus infinity if there is none. */
    AFZ_DEVICE Softmax(float unit_log2, float sink) : unit_log2(unit_log2) {
        unrolled<rows>([&](int r) { start(r, sink); });
    }

    AFZ_DEVICE void start(int r, float sink) {
        maximum[r] = fmaxf(sink, -FLT_MAX);
        sum[r] = lane() % 4 == 0 && sink >= -FLT_MAX ? lift : 0;
    }

    /* Turns scores into weights, and moves `out` and the sum to the new maximum.
     * The maximum is subtracted before anything is multiplied, so the largest weight is exactly
     * `lift` at any size of score. fma(s, unit, -maximum unit) would leave a residue there. */
    template <int Keys, int Slice>
    AFZ_DEVICE void absorb(Fragment<Rows, Keys> &scores, Fragment<Rows, Slice> &out) {
        float tops[rows];
        bool rises = false;
        unrolled<rows>([&](int r) {
            tops[r] = maximum[r];
            unrolled<Keys / 4>([&](int c) { tops[r] = fmaxf(tops[r], scores(r, c)); });
            rises |= tops[r] > maximum[r];
        });
        /* Skipping a multiplication by 1 changes no bit, but pays only on wide rows. */
        if (Slice < 128 || __any_sync(whole_warp, rises))
            unrolled<rows>([&](int r) { raise(r, tops[r], out); });
        unrolled<Keys / 4>([&](int c) {
            unrolled<rows>([&](int r) {
                const float below = scores(r, c) - maximum[r];
                scores(r, c) = ptx::exp2_flushed(fmaf(below, unit_log2, lift_log2));
                sum[r] += scores(r, c);
            });
        });
    }

    /* Moves row r to the largest `top` of its four lanes. */
    template <int Slice> AFZ_DEVICE void raise(int r, float top, Fragment<Rows, Slice> &out) {
        top = quad_max(top);
        const float shrink = exp2f((maximum[r] - top) * unit_log2);
        unrolled<Slice / 4>([&](int c) { out(r, c) *= shrink; });
        sum[r] = __fmul_rn(sum[r], shrink); /* never fused, so that every shape rounds alike */
        maximum[r] = top;
    }

    /* The denominator of row r. Every lane of the warp must call it. */
    AFZ_DEVICE float total(int r) const {
        return quad_sum(sum[r]);
    }

    AFZ_DEVICE float lse(int r, float total, float unit) const {
        return fmaf(maximum[r], unit, logf(total / lift));
    }
};

} // namespace afz

#endif
