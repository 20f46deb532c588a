/* split_window on the device: one block takes 16 rows over one part of their window. */
#ifndef AFZ_KERNELS_CUDA_SPLIT_WINDOW_KERNEL_CUH
#define AFZ_KERNELS_CUDA_SPLIT_WINDOW_KERNEL_CUH

#include "kernels/cuda/common/softmax.cuh"
#include "kernels/cuda/split_window/cache.cuh"

namespace afz::split_window {

/* The online softmax of a warp's rows, and their outputs, all in float32. For the softmax, lane l
 * takes row l % warp_rows. For the product, it takes D / 32 channels of every row. */
template <int D> struct Reduction {
    static constexpr int channels = D / 32, each = tile_keys * warp_rows / 32;

    float maximum = -FLT_MAX, sum = 0;
    Vector<float, channels> out[warp_rows] = {};

    template <class Combine> static AFZ_DEVICE float over_row(float x, Combine combine) {
        for (int step = warp_rows; step < 32; step *= 2)
            x = combine(x, __shfl_xor_sync(whole_warp, x, step));
        return x;
    }

    /* Turns products into weights in place, and moves `out` and the sum to the new maximum. */
    AFZ_DEVICE void absorb(Weights *weights, const Plan &plan, const Span &span, int first_key) {
        float *mine = weights->at + lane();
        const float scale = plan.forms_scores ? plan.p.scale : 1;
        const int key = first_key + lane() / warp_rows;
        float scores[each], top = maximum;
        unrolled<each>([&](int i) {
            const bool seen =
                (key + 32 / warp_rows * i >= span.begin) & (key + 32 / warp_rows * i < span.end);
            const float score = __fmul_rn(mine[32 * i], scale);
            scores[i] = seen ? score : -INFINITY;
            top = fmaxf(top, scores[i]);
        });
        top = over_row(top, [](float a, float b) { return fmaxf(a, b); });
        const float shrink = exp2f((maximum - top) * plan.unit_log2);
        maximum = top;
        sum *= shrink;
        unrolled<each>([&](int i) {
            const float exponent = fmaf(scores[i] - top, plan.unit_log2, Softmax<16>::lift_log2);
            sum += mine[32 * i] = ptx::exp2_flushed(exponent);
        });
        unrolled<warp_rows>([&](int r) {
            const float by = __shfl_sync(whole_warp, shrink, r);
            unrolled<channels>([&](int c) { out[r].at[c] *= by; });
        });
    }

    /* A few keys' weights, and this lane's channels of their values. */
    struct Batch {
        static constexpr int keys = 4;

        Weights weights[keys];
        Vector<__half, channels> values[keys];

        AFZ_DEVICE Batch(const Tile<D> &tile, int first) {
            unrolled<keys>([&](int i) {
                weights[i] = tile.weights[threadIdx.x / 32][first + i];
                values[i] = ((const Vector<__half, channels> *)tile.values[first + i])[lane()];
            });
        }
    };

    AFZ_DEVICE void add(const Batch &batch) {
        unrolled<Batch::keys * channels>([&](int i) {
            const int key = i / channels, c = i % channels;
            const float value = __half2float(batch.values[key].at[c]);
            unrolled<warp_rows>(
                [&](int r) { out[r].at[c] = fmaf(batch.weights[key].at[r], value, out[r].at[c]); });
        });
    }

    /* out += P V, where P is never rounded. No other warp hides this one's loads, so they run a
     * batch ahead. */
    AFZ_DEVICE void accumulate(const Tile<D> &tile) {
        Batch batch(tile, 0);
#pragma unroll 2
        for (int key = 0; key < tile_keys; key += Batch::keys) {
            const Batch next(tile, (key + Batch::keys) % tile_keys);
            add(batch);
            batch = next;
        }
    }

    /* Writes the first `count` rows, from the part `at` on. */
    AFZ_DEVICE void leave(const Parts &parts, int64_t at, int count) const {
        auto *outs = (Vector<float, channels> *)(parts.outs + at * D) + lane();
        unrolled<warp_rows>([&](int r) {
            if (r < count) outs[r * parts.count * 32] = out[r];
        });
        const float total = over_row(sum, [](float a, float b) { return a + b; });
        if (lane() < min(warp_rows, count))
            parts.softmax[at + lane() * parts.count] = {maximum, total};
    }
};

template <int D, class Queries>
__global__ void __launch_bounds__(32 * warps, 2) reduce(const __grid_constant__ Plan plan) {
    __shared__ Tile<D> tile;
    if (compiled_sm() < Queries::oldest_sm) return;

    const afz_problem &p = plan.p;
    const unsigned part = blockIdx.x % plan.parts.count, row_tile = blockIdx.x / plan.parts.count;
    const unsigned head = row_tile / plan.row_tiles, entry = head / p.hkv, key_head = head % p.hkv;
    const int warp = threadIdx.x / 32, first_row = row_tile % plan.row_tiles * tile_rows;
    const int own_row = first_row + warp * warp_rows;
    Cache cache(plan, entry, key_head);
    Queries q([&](int row) {
        const int packed = key_head * plan.rows + min(first_row + row, plan.rows - 1);
        return (const uint16_t *)p.q.data +
               index_of(p.q, entry, plan.nq.quotient(packed), plan.nq.remainder(packed));
    });

    /* The previous kernel may yet change the lengths or the table, so this is only a guess. */
    Keys keys = cache.locate(cache.first_of(part));
    unrolled<passes>([&](int i) {
        Quarter<D>::prefetch(keys.k[i]);
        Quarter<D>::prefetch(keys.v[i]);
    });
    chain::wait_for_previous();
    q.load();
    if (!cache.confirm(keys)) keys = cache.locate(cache.first_of(part));

    Quarter<D> k[passes], v[passes];
    const auto fetch = [&](const Keys &from) {
        unrolled<passes>([&](int i) { k[i].load(from.k[i]); });
        unrolled<passes>([&](int i) { v[i].load(from.v[i]); });
    };
    const int first = cache.first_of(part), end = cache.span_of(cache.nq - 1).end;
    if (first < end) fetch(keys);
    const Span span = cache.span_of(plan.nq.remainder(own_row + lane() % warp_rows));
    const int step = plan.parts.count * tile_keys;
    Reduction<D> reduction;
    for (int key = first; key < end; key += step) {
        __syncthreads();
        unrolled<passes>([&](int i) { q.score(tile, first_key_of(i), k[i]); });
        __syncthreads();
        reduction.absorb(tile.weights[warp], plan, span, key);
        unrolled<passes>([&](int i) { v[i].store(tile.values[first_key_of(i) + lane() / 4]); });
        if (key + step < end) fetch(cache.locate(key + step));
        __syncthreads();
        chain::let_next_start(); /* any earlier, and its start slows the loads above */
        reduction.accumulate(tile);
    }
    const int64_t row = int64_t(head) * plan.rows + own_row;
    reduction.leave(plan.parts, row * plan.parts.count + part, plan.rows - own_row);
}

} // namespace afz::split_window

#endif
