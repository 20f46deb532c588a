/* The main loop of lean and gqa_decode: a block's rows over a range of keys. */
#ifndef AFZ_KERNELS_CUDA_DECODE_SWEEP_CUH
#define AFZ_KERNELS_CUDA_DECODE_SWEEP_CUH

#include "kernels/cuda/common/softmax.cuh"
#include "kernels/cuda/decode/products.cuh"

namespace afz::decode {

/* What each of a thread's rows sees of a range of keys. */
template <class T> struct Sight {
    static constexpr int rows = Weights<T>::rows;

    KeyRange seen[rows];
    KeyRange by_all; /* of the block's rows */

    AFZ_DEVICE Sight(const Plan &plan, const RowTile &tile, int end)
        : by_all{tile.keys_of(plan, tile.rows - 1).begin, min(tile.keys_of(plan, 0).end, end)} {
        unrolled<rows>([&](int r) {
            seen[r] = tile.keys_of(plan, T::first_warp_row() + Weights<T>::row_of(r));
            seen[r].end = min(seen[r].end, end);
        });
    }

    AFZ_DEVICE bool cuts(int first_key) const {
        return first_key < by_all.begin || first_key + T::keys > by_all.end;
    }

    AFZ_DEVICE void hide(Weights<T> &scores, int first_key) const {
        unrolled<rows>([&](int r) {
            unrolled<Weights<T>::columns>([&](int c) {
                const int key = first_key + scores.column_of(c);
                if (key < seen[r].begin || key >= seen[r].end) scores(r, c) = -INFINITY;
            });
        });
    }
};

template <class T>
AFZ_DEVICE void form_scores(Weights<T> &scores, const Plan &plan, float descale) {
    const auto update = [&](auto change) {
        unrolled<Weights<T>::rows>([&](int r) {
            unrolled<Weights<T>::columns>(
                [&](int c) { scores(r, c) = change(scores(r, c) * descale); });
        });
    };
    if (!T::plain && plan.p.softcap > 0)
        update([&](float s) { return plan.p.softcap * tanhf(s * plan.scale_over_cap); });
    else
        update([&](float s) { return s * plan.p.scale; });
}

/* Writes a warp's rows among its team's partial rows. */
template <class T>
AFZ_DEVICE void leave_partials(float *partials, Output<T> &out,
                               const Softmax<T::warp_rows> &softmax) {
    unrolled<Output<T>::rows>([&](int r) {
        float *row = partials + (T::first_warp_row() + out.row_of(r)) * partial_floats(T::d);
        write_channels<T>(row, out, r);
        const float total = softmax.total(r);
        if (lane() % 4 == 0) *(float2 *)(row + T::d) = {softmax.maximum[r], total};
    });
}

/* Making one reads the problem's lengths and offsets, and nothing else in memory. */
template <class T> struct Sweep {
    const Plan &plan;
    const RowTile &tile;
    KeyRange keys; /* from the team's first tile */
    char *memory;  /* the team's */
    QueryFeed<T> queries;
    Ring<T> ring;
    Sight<T> sight;

    AFZ_DEVICE Sweep(char *shared, const Plan &plan, const RowTile &tile, KeyRange range)
        : plan(plan), tile(tile), keys{range.begin + T::team() * T::keys, range.end},
          memory(shared + T::team() * T::team_bytes),
          queries(shared + T::teams * T::team_bytes, plan.p, tile),
          ring(memory, plan.p, tile.work, keys.begin, keys.end), sight(plan, tile, keys.end) {
    }

    /* Prefetches each thread's first piece of Q, K and V, to have their addresses translated. */
    AFZ_DEVICE void touch() const {
        queries.touch();
        ring.k.touch();
        ring.v.touch();
    }

    AFZ_DEVICE Softmax<T::warp_rows> first_softmax(bool counts_sinks) const {
        Softmax<T::warp_rows> softmax(plan.unit_log2, -INFINITY);
        if (plan.p.sinks.data && counts_sinks && T::team() == 0)
            unrolled<Output<T>::rows>([&](int r) {
                const Work row = tile.work_of(T::first_warp_row() + Output<T>::row_of(r));
                softmax.start(r, sink_of(plan.p, row.head));
            });
        return softmax;
    }

    /* Leaves each team's partial rows in its memory, ready for the whole block to read. Of the
     * blocks that divide a row's keys, just one must count the sinks. */
    AFZ_DEVICE void run(bool counts_sinks) {
        queries.fetch();
        ring.fill();
        const float descale = T::narrow ? tile.descale(plan.p.k_descale) : 1;
        Softmax<T::warp_rows> softmax = first_softmax(counts_sinks);
        const Queries<T> q = queries.template wait<Ring<T>::ahead>();
        Output<T> out;

        for (int key = keys.begin; key < keys.end; key += T::step) {
            Weights<T> weights = product<T>(q, ring.take(key_tile));
            ring.release(key_tile);
            if (plan.forms_scores) form_scores<T>(weights, plan, descale);
            if (sight.cuts(key)) sight.hide(weights, key);
            softmax.absorb(weights, out);
            const auto rounded = round_to<T::format>(weights); /* P's one rounding */
            accumulate<T>(out, rounded, ring.take(value_tile));
            ring.release(value_tile);
        }
        ring.finish();
        leave_partials<T>((float *)memory, out, softmax);
        __syncthreads();
    }
};

} // namespace afz::decode

#endif
