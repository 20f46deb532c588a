/* All that happens to scores between the first product and the softmax. */
#ifndef AFZ_KERNELS_CUDA_COMMON_SCORES_CUH
#define AFZ_KERNELS_CUDA_COMMON_SCORES_CUH

#include <cuda_fp16.h>
#include <math.h>

#include "kernels/cuda/common/scoring.cuh"
#include "kernels/cuda/common/tiles.cuh"
#include "kernels/cuda/common/work.cuh"

namespace afz {

template <bool Plain> AFZ_DEVICE Span span_of(const Scoring &plan, const Work &work, int query) {
    const int position = query + work.diagonal;
    return Plain ? plan.geometry.band(position, work.nk) : plan.geometry.span(position, work.nk);
}

/* The key tiles that some query of a block sees. A tile is named by its first key, a multiple of
 * `Keys`, so a row's result does not depend on which other rows share its block. */
template <bool Plain, int Keys> struct KeyTiles {
    Span top, bottom; /* of the block's first and last queries */

    AFZ_DEVICE KeyTiles(const Scoring &plan, const Work &work, int queries)
        : top(span_of<Plain>(plan, work, work.first_query)),
          bottom(span_of<Plain>(plan, work, min(work.first_query + queries, work.nq) - 1)) {
    }

    AFZ_DEVICE int skip_gap(int tile) const {
        return Plain || tile < top.gap ? tile : max(tile, top.window / Keys * Keys);
    }

    AFZ_DEVICE int first() const {
        return skip_gap(top.begin / Keys * Keys);
    }

    AFZ_DEVICE int after(int tile) const {
        return skip_gap(tile + Keys);
    }

    AFZ_DEVICE bool has(int tile) const {
        return tile < bottom.end;
    }

    /* Whether the tile may hold a key that some query does not see. */
    AFZ_DEVICE bool cuts(int tile) const {
        return tile < max(bottom.begin, bottom.window) || tile + Keys > top.end;
    }
};

/* A warp's scores, and where they stand in the problem. */
template <int Rows, int Keys> struct Scores {
    using Tile = Fragment<Rows, Keys>;

    Tile &tile;
    const Scoring &plan;
    const Work &work;
    int first_query, first_key;

    /* Sets each score s to change(s, key), where change = for_row(query). */
    template <class ForRow> AFZ_DEVICE void update(ForRow for_row) const {
        unrolled<Tile::rows>([&](int r) {
            const auto change = for_row(first_query + Tile::row_of(r));
            unrolled<Tile::columns>(
                [&](int c) { tile(r, c) = change(tile(r, c), first_key + Tile::column_of(c)); });
        });
    }

    template <class Change> AFZ_DEVICE void update_alike(Change change) const {
        update([&](int) { return [&](float s, int) { return change(s); }; });
    }

    /* Sets each score s to combine(s, its element of t). Nothing past the lengths is read. */
    template <class Element, class Combine>
    AFZ_DEVICE void combine_with(const afz_tensor &t, Combine combine) const {
        update([&](int query) {
            const Element *row = (const Element *)t.data +
                                 index_of(t, work.entry, work.head, min(query, work.nq - 1));
            return [&, row](float s, int key) {
                return combine(s, row[min(key, work.nk - 1) * t.stride[3]]);
            };
        });
    }

    AFZ_DEVICE void add_bias(const afz_tensor &bias) const {
        if (bias.dtype == AFZ_F32)
            combine_with<float>(bias, [](float s, float x) { return s + x; });
        else
            combine_with<uint16_t>(bias, [half = bias.dtype == AFZ_F16](float s, uint16_t x) {
                return s + (half ? __half2float(__ushort_as_half(x)) : afz_bf16_to_float(x));
            });
    }

    AFZ_DEVICE void add_alibi(const afz_tensor &slopes) const {
        const float slope = ((const float *)slopes.data)[work.head * slopes.stride[1]];
        update([&](int query) {
            return [&, position = query + work.diagonal](float s, int key) {
                const int ahead = key - position;
                return fmaf(slope, float(plan.p.alibi_signed ? ahead : -abs(ahead)), s);
            };
        });
    }

    /* Turns products into scores. They stay in natural units: a bias of float32's least value
     * would overflow if it were multiplied by log2(e). */
    AFZ_DEVICE void form() const {
        const afz_problem &p = plan.p;
        if (p.softcap > 0)
            update_alike([&](float s) { return p.softcap * tanhf(s * plan.scale_over_cap); });
        else
            update_alike([&](float s) { return s * p.scale; });
        if (p.bias.data) add_bias(p.bias);
        if (p.alibi_slopes.data) add_alibi(p.alibi_slopes);
    }

    AFZ_DEVICE void hide_by_mask() const {
        combine_with<uint8_t>(plan.p.mask,
                              [](float s, uint8_t kept) { return kept ? s : -INFINITY; });
    }

    template <bool Plain> AFZ_DEVICE void hide_by_position() const {
        update([&](int query) {
            return [span = span_of<Plain>(plan, work, query)](float s, int key) {
                return span.sees(key) ? s : -INFINITY;
            };
        });
    }
};

} // namespace afz

#endif
