/* masked_split on the device: one block takes a tile of one head's queries over its share of the
 * key tiles that they see. */
#ifndef AFZ_KERNELS_CUDA_MASKED_SPLIT_KERNEL_CUH
#define AFZ_KERNELS_CUDA_MASKED_SPLIT_KERNEL_CUH

#include "kernels/cuda/common/chain.cuh"
#include "kernels/cuda/common/store.cuh"
#include "kernels/cuda/masked_split/bias.cuh"

namespace afz::masked_split {

/* One part's share of a strip's live tiles. The shares are even, wherever those tiles lie. */
struct LiveTiles {
    const uint32_t *words;
    uint32_t bits = 0; /* of the present word, that are still to come */
    int word = -1, left;

    AFZ_DEVICE LiveTiles(const Sight &sight, int64_t strip, int part, int parts)
        : words(sight.live + strip * sight.words) {
        unsigned count = 0;
        for (int i = lane(); i < sight.words; i += 32) count += __popc(words[i]);
        count = uniform(unsigned(warp_sum(float(count)))); /* exact, being at most 2^23 */
        int skipped = count * part / parts;
        left = count * (part + 1) / parts - skipped;
        if (left == 0) return;
        while (__popc(bits = uniform(words[++word])) <= skipped) skipped -= __popc(bits);
        for (; skipped > 0; skipped--) bits &= bits - 1;
    }

    /* The first key of the next tile, or no_tile. */
    AFZ_DEVICE int next() {
        if (left-- <= 0) return no_tile;
        while (bits == 0) bits = uniform(words[++word]);
        const int unit = 32 * word + __ffs(bits) - 1;
        bits &= bits - 1;
        return unit * unit_keys;
    }
};

/* This thread's bits of Sight::seen in one tile. */
template <int Side> struct Seen {
    static constexpr int units = Side / unit_keys, threads = 2 * Side;

    uint32_t bits[units];

    AFZ_DEVICE Seen(const uint32_t *strip, unsigned tile) {
        unrolled<units>(
            [&](int i) { bits[i] = strip[(tile / unit_keys + i) * threads + threadIdx.x]; });
    }

    AFZ_DEVICE void hide_the_rest(Fragment<warp_rows, Side> &scores) const {
        if (!__any_sync(whole_warp, ~(bits[0] & bits[units - 1]))) return;
        unrolled<32 * units>([&](int i) {
            float &score = scores(i / 16 % 2, i / 32 * 16 + i % 16);
            score = bits[i / 32] >> i % 32 & 1 ? score : -INFINITY;
        });
    }
};

template <int Columns, class Factor>
AFZ_DEVICE void scale_rows(Fragment<warp_rows, Columns> &x, Factor factor_of) {
    unrolled<Columns / 2>([&](int i) { x(i % 2, i / 2) *= factor_of(i % 2); });
}

/* Softmax::absorb, while a product still adds to `out`. With its first wait inside a branch, the
 * compiler cannot move the wait ahead of the exponentials. */
template <class Multiply, int Side, int D>
AFZ_DEVICE void absorb(Softmax<warp_rows> &softmax, Fragment<warp_rows, Side> &scores,
                       Fragment<warp_rows, D> &out) {
    Fragment<warp_rows, 8> shrink = {{{{1, 1, 1, 1}}}};
    softmax.absorb(scores, shrink);
    pin(scores);
    if (__any_sync(whole_warp, shrink(0, 0) < 1 || shrink(1, 0) < 1)) {
        Multiply::template finish<0>(out);
        scale_rows(out, [&](int r) { return shrink(r, 0); });
    }
    Multiply::template finish<0>(out);
}

template <int D>
AFZ_DEVICE void leave_part(const Plan &plan, const Work &work, int first_query, int part,
                           Fragment<warp_rows, D> &out, const Softmax<warp_rows> &softmax) {
    unrolled<2>([&](int r) {
        const float total = softmax.total(r);
        const int query = first_query + out.row_of(r);
        if (query >= plan.p.nq) return;
        const int64_t at = plan.parts.index(plan.p, work.entry, work.head, query, part);
        if (lane() % 4 == 0) plan.parts.softmax[at] = {softmax.maximum[r], total};
        unrolled<D / 8>([&](int pair) {
            float *to = plan.parts.outs + at * D + out.column_of(2 * pair);
            *(float2 *)to = {out(r, 2 * pair), out(r, 2 * pair + 1)};
        });
    });
}

/* Adds up a block's live tiles, of which there is one at least. The second product of each runs
 * during the softmax of the next. */
template <afz_dtype Format, Instructions Units, int Side, int D>
AFZ_DEVICE void sweep(Fragment<warp_rows, D> &out, Softmax<warp_rows> &softmax, const Plan &plan,
                      const Work &work, LiveTiles tiles, const uint32_t *strip_seen) {
    using Multiply = Products<Format, Units>;
    extern __shared__ __align__(1024) char shared[];
    const Stages<Side, D, Units> stages{
        {plan, work, {uint32_t(__cvta_generic_to_shared(shared)), D}}};
    const BiasTile<Side, Units == on_wgmma> bias{
        plan, work, {stages.end()}, stages.barrier(stages.bias_barriers + threadIdx.x / 32)};

    int tile = no_tile, next = tiles.next();
    stages.start(next);
    bias.fetch(next);
    Seen<Side> seen(strip_seen, next);
    Rounded<warp_rows, Side> weights = {};
    unsigned step = 0;
    for (; next != no_tile; step++) {
        tile = next;
        next = tiles.next();
        stages.enter(step);
        Fragment<warp_rows, Side> scores;
        Multiply::multiply(scores, stages.q, stages.k(step));
        stages.fetch(step + 1, next, tile);
        /* The first weights are zero, so any finite tile serves for their V. */
        Multiply::add(out, weights, step == 0 ? stages.q : stages.v(step));
        Multiply::template finish<1>(scores);
        stages.leave();

        bias.wait(step);
        if (plan.bias_size)
            bias.add_to(scores);
        else if (plan.forms_scores)
            scale_rows(scores, [&](int) { return plan.p.scale; });
        bias.fetch(next);
        seen.hide_the_rest(scores);
        if (next != no_tile) seen = {strip_seen, unsigned(next)};

        absorb<Multiply>(softmax, scores, out);
        weights = round_to<Format>(scores); /* P's one rounding */
    }
    stages.finish(step, tile);
    Multiply::add(out, weights, stages.v(step));
    Multiply::template finish<0>(out);
}

template <afz_dtype Format, int Side, int D, Instructions Units>
__global__ void __launch_bounds__(2 * Side, 128 / Side) attend(const __grid_constant__ Plan plan) {
    if (!Products<Format, Units>::compiled()) return;
    const afz_problem &p = plan.p;
    const Sight &sight = plan.sight;
    const unsigned part = blockIdx.x % plan.parts.count, rows = blockIdx.x / plan.parts.count;
    const unsigned head = rows / sight.query_tiles;
    const int query_tile = sight.query_tiles - 1 - rows % sight.query_tiles; /* longest first */
    chain::wait_for_previous();
    chain::let_next_start();

    const Work work = work_at(p, head / p.hq, head % p.hq, query_tile * Side);
    const int64_t strip = sight.strip(work.entry, work.head, query_tile);
    const LiveTiles tiles(sight, strip, part, plan.parts.count);
    Fragment<warp_rows, D> out;
    Softmax<warp_rows> softmax(plan.unit_log2, -INFINITY);
    if (tiles.left > 0)
        sweep<Format, Units, Side>(out, softmax, plan, work, tiles,
                                   sight.seen + strip * sight.words * 32 * 2 * Side);

    const int first_query = work.first_query + warp_row();
    if (plan.parts.count == 1)
        store<Format, true>(plan, work, first_query, D, out, softmax);
    else
        leave_part(plan, work, first_query, part, out, softmax);
}

} // namespace afz::masked_split

#endif
