/* From a warp's products of Q and K to its weights: the masks, and the online softmax. */
#ifndef AFZ_KERNELS_CUDA_FLASH_WGMMA_SOFTMAX_CUH
#define AFZ_KERNELS_CUDA_FLASH_WGMMA_SOFTMAX_CUH

#include <limits.h>
#include <math.h>

#include "kernels/cuda/flash_wgmma/task.cuh"

namespace afz::flash_wgmma {

/* Calls body(x(r, c), r, c) for each value of a lane. */
template <int Columns, class Body> AFZ_DEVICE void each(Fragment<16, Columns> &x, Body body) {
    unrolled<Columns / 2>([&](int i) {
        const int r = i / 2 % 2, c = i / 4 * 2 + i % 2;
        body(x(r, c), r, c);
    });
}

/* What the 16 rows of a warp see. */
template <int Keys> struct Sight {
    using Scores = Fragment<16, Keys>;

    const Geometry &geometry;
    const Task &task;
    int row, nk;
    int clear_begin, clear_end; /* the scores of the keys between these need no change */

    AFZ_DEVICE Sight(const Geometry &geometry, const Task &task, int row)
        : geometry(geometry), task(task), row(row), nk(uniform(task.nk)),
          clear_begin(uniform(span_of(15).begin)),
          clear_end(uniform(task.sign == 1 ? span_of(0).end : INT_MIN)) {
    }

    AFZ_DEVICE Span span_of(int r) const {
        return geometry.band(task.position + row + r, nk);
    }

    /* Gives the scores the sign of the scale, and hides those that a row does not see. */
    AFZ_DEVICE void apply(Scores &scores, int tile) const {
        const int first_key = nk - (tile + 1) * Keys;
        const bool cuts_begin = first_key < clear_begin;
        const bool cuts_end = first_key + Keys > clear_end;
        if (__builtin_expect(!cuts_begin && !cuts_end, 1)) return;
        if (clear_end == INT_MIN)
            each(scores, [sign = task.sign](float &s, int, int) { s *= sign; });

        const Span spans[] = {span_of(Scores::row_of(0)), span_of(Scores::row_of(1))};
        const int own_first = first_key + Scores::column_of(0);
        const auto ahead = [](int c) { return c / 2 * 8 + c % 2; };
        if (cuts_begin)
            each(scores, [&](float &s, int r, int c) {
                if (ahead(c) < spans[r].begin - own_first) s = -INFINITY;
            });
        if (cuts_end)
            each(scores, [&](float &s, int r, int c) {
                if (ahead(c) >= spans[r].end - own_first) s = -INFINITY;
            });
    }
};

/* A weight is 2^(s unit + offset): one fused multiply-add and one exponential. A row's offset
 * stands until a weight would pass the ceiling, so after the first tile the accumulator is seldom
 * rescaled. Rescale factors come from the offsets as they were rounded, so that rounding cancels in
 * the quotient. It is downward, so that no weight overflows at any size of score. */
struct Softmax {
    float unit;
    float offset[2] = {FLT_MAX, FLT_MAX};
    float sum[2] = {}; /* of this lane's columns */
    float shrink[2];   /* what the last move did to the earlier weights */

    /* Whether a weight of these scores may pass the ceiling, in any row of the warp. */
    template <int Keys>
    AFZ_DEVICE bool must_move(const Plan &plan, Fragment<16, Keys> &scores) const {
        const float highest = fmaxf(exponent(0, bound(scores, 0)), exponent(1, bound(scores, 1)));
        return __any_sync(whole_warp, highest > plan.ceiling);
    }

    /* A row moves only for its own scores, so its bits do not depend on the warp's other rows. */
    template <int Keys> AFZ_DEVICE void move(const Plan &plan, Fragment<16, Keys> &scores) {
        unrolled<2>([&](int r) {
            float top = scores(r, 0);
            unrolled<Keys / 4>([&](int c) { top = fmaxf(top, scores(r, c)); });
            top = quad_max(top);
            const float earlier = offset[r];
            if (exponent(r, top) > plan.ceiling) offset[r] = __fmaf_rd(-top, unit, plan.lift);
            shrink[r] = since(r, earlier);
            sum[r] *= shrink[r];
        });
    }

    /* The largest of a lane's scores in row r, or zero if that is more. Positive floats are ordered
     * as integers are, and Hopper has an integer maximum of three operands. */
    template <int Keys> static AFZ_DEVICE float bound(Fragment<16, Keys> &scores, int r) {
        int top = 0;
        unrolled<Keys / 8>([&](int pair) {
            top = __vimax3_s32(top, __float_as_int(scores(r, 2 * pair)),
                               __float_as_int(scores(r, 2 * pair + 1)));
        });
        return __int_as_float(top);
    }

    /* Turns scores into weights. A tile is summed apart, so long rows lose no accuracy. */
    template <int Keys> AFZ_DEVICE void weigh(Fragment<16, Keys> &scores) {
        float sums[2] = {};
        each(scores, [&](float &s, int r, int c) {
            s = ptx::exp2_flushed(exponent(r, s));
            sums[r] = c == 0 ? s : sums[r] + s;
        });
        unrolled<2>([&](int r) { sum[r] += sums[r]; });
    }

    AFZ_DEVICE float exponent(int r, float score) const {
        return fmaf(score, unit, offset[r]);
    }

    /* The factor that brings what was summed at an earlier offset to the present one. */
    AFZ_DEVICE float since(int r, float earlier) const {
        return ptx::exp2_flushed(offset[r] - earlier);
    }

    /* The denominator of row r. Every lane of the warp must call it. */
    AFZ_DEVICE float total(int r) const {
        return quad_sum(sum[r]);
    }

    AFZ_DEVICE float lse(int r, float total) const {
        return (log2f(total) - offset[r]) * float(M_LN2);
    }
};

} // namespace afz::flash_wgmma

#endif
