/* From the two first products to P and dS. A warp's tile is transposed: a row is a key, and a
 * column a query. So P and dS are the left factors of dV and dK as they stand in registers. */
#ifndef AFZ_KERNELS_CUDA_FLASH_BWD_WEIGHTS_CUH
#define AFZ_KERNELS_CUDA_FLASH_BWD_WEIGHTS_CUH

#include "kernels/cuda/common/work.cuh"
#include "kernels/cuda/flash_bwd/elements.cuh"
#include "kernels/cuda/flash_bwd/plan.cuh"

namespace afz::flash_bwd {

/* The queries that see a key. */
AFZ_DEVICE Span seers_of(const Plan &plan, const Work &work, int key) {
    const int level = key - work.diagonal;
    const int end = key < work.nk ? min(level + plan.geometry.left + 1, work.nq) : 0;
    return {max(level - plan.geometry.right, 0), 0, 0, end};
}

template <int Queries> struct Weights {
    using Tile = Fragment<warp_rows, Queries>;

    const Plan &plan;
    const Work &work;
    int first_key;     /* of this warp */
    const float *rows; /* the tile's share of Plan::rows, in shared memory */

    /* Calls visit(r, c, x) for each element, where x is its query's value in `of_queries`. */
    template <class Visit> static AFZ_DEVICE void each(const float *of_queries, Visit visit) {
        unrolled<Tile::columns / 2>([&](int pair) {
            const float2 x = *(const float2 *)(of_queries + Tile::column_of(2 * pair));
            unrolled<4>([&](int i) { visit(i / 2, 2 * pair + i % 2, i % 2 ? x.y : x.x); });
        });
    }

    /* Calls visit(r, c, x) for each element inside the lengths, where x is its element of t. */
    template <class Element, class Visit>
    AFZ_DEVICE void each_of(const afz_tensor &t, Visit visit) const {
        const int query = work.first_query + Tile::column_of(0);
        unrolled<2>([&](int r) {
            const int key = first_key + Tile::row_of(r);
            const int count = key < work.nk ? work.nq - query : 0;
            Element *first = (Element *)t.data + index_of(t, work.entry, work.head, query, key);
            unrolled<Tile::columns>([&](int c) {
                const int ahead = c / 2 * 8 + c % 2;
                if (ahead < count) visit(r, c, first[ahead * t.stride[2]]);
            });
        });
    }

    /* Turns products into scores less the LSE. They stay in natural units, as in the forward pass:
     * a bias of float32's least value would overflow if it were multiplied by log2(e). */
    template <bool Dense> AFZ_DEVICE void form(Tile &s) const {
        const afz_problem &p = plan.p;
        if (!Dense || !p.bias.data)
            return each(rows,
                        [&](int r, int c, float lse) { s(r, c) = fmaf(s(r, c), p.scale, -lse); });
        each(rows, [&](int r, int c, float) { s(r, c) *= p.scale; });
        if (p.bias.dtype == AFZ_F32)
            each_of<float>(p.bias, [&](int r, int c, float x) { s(r, c) += x; });
        else
            each_of<uint16_t>(p.bias, [&](int r, int c, uint16_t x) {
                s(r, c) += p.bias.dtype == AFZ_F16 ? widen<AFZ_F16>(x) : widen<AFZ_BF16>(x);
            });
        each(rows, [&](int r, int c, float lse) { s(r, c) -= lse; });
    }

    AFZ_DEVICE void hide_by_mask(Tile &s) const {
        each_of<uint8_t>(plan.p.mask,
                         [&](int r, int c, uint8_t kept) { s(r, c) = kept ? s(r, c) : -INFINITY; });
    }

    AFZ_DEVICE void hide_by_position(Tile &s) const {
        unrolled<2>([&](int r) {
            const Span seers = seers_of(plan, work, first_key + Tile::row_of(r));
            unrolled<Tile::columns>([&](int c) {
                if (!seers.sees(work.first_query + Tile::column_of(c))) s(r, c) = -INFINITY;
            });
        });
    }

    /* A huge score can round to far above the LSE, so P is held to 1. */
    AFZ_DEVICE void exponentiate(Tile &s) const {
        each(rows, [&](int r, int c, float) {
            s(r, c) = ptx::exp2_flushed(fminf(s(r, c) * float(M_LOG2E), 0));
        });
    }

    /* Turns dP into dS = P (dP - D). */
    AFZ_DEVICE void differentiate(Tile &grad, Tile &weights) const {
        each(rows + Queries,
             [&](int r, int c, float mean) { grad(r, c) = weights(r, c) * (grad(r, c) - mean); });
    }

    AFZ_DEVICE void add_to_grad_bias(Tile &grad) const {
        each_of<float>(plan.grad_bias, [&](int r, int c, float &sum) {
            if (grad(r, c) != 0) atomicAdd(&sum, grad(r, c));
        });
    }
};

} // namespace afz::flash_bwd

#endif
