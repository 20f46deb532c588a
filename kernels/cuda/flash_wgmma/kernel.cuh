/* flash_wgmma on the device: a block on each processor, which takes tasks until none is left. */
#ifndef AFZ_KERNELS_CUDA_FLASH_WGMMA_KERNEL_CUH
#define AFZ_KERNELS_CUDA_FLASH_WGMMA_KERNEL_CUH

#include "kernels/cuda/flash_wgmma/output.cuh"
#include "kernels/cuda/flash_wgmma/pipeline.cuh"

namespace afz::flash_wgmma {

/* A computing warp's work on one task. It takes keys from the last to the first, so an attention
 * sink at the start does not make all other weights underflow. */
template <class S> struct Sweep {
    const Plan &plan;
    Pipeline<S> &pipe;
    Ring<QueryTile<S>, 1> &queries;
    const Turns<S::groups> &turns;
    Sight<S::keys> sight;
    Softmax softmax;
    Output<S> out;

    /* The main loop in 16 bits. The softmax of one tile starts while the tensor cores
     * multiply the weights of the tile before by V. */
    AFZ_DEVICE void overlapped(Stretch tiles) {
        Fragment<16, S::keys> scores;
        Weights<S> p;
        const auto weigh = [&](int tile) {
            pipe.keys.release();
            sight.apply(scores, tile);
            const bool moves = softmax.must_move(plan, scores);
            if (moves) softmax.move(plan, scores);
            softmax.weigh(scores);
            return moves;
        };

        const QueryTile<S> q = queries.wait();
        start_scores_in_turn(scores, q);
        wait_for<0>(scores);
        weigh(tiles.first);
        p.round(scores); /* the contract's one rounding of P */
        for (int tile = tiles.first + 1; tile < tiles.end; tile++) {
            const KeyTile<S> k = pipe.keys.wait();
            const ValueTile<S> v = pipe.values.wait();
            turns.wait();
            start_scores<S>(scores, q, k);
            p.multiply(out.sums, v, true);
            turns.pass();

            wait_for<1>(scores);
            const bool moved = weigh(tile);

            wait_for<0>(out.sums);
            pipe.values.release();
            p.round(scores);
            if (moved) out.rescale(softmax);
            out.promote(softmax, tile - tiles.first);
        }
        queries.release();
        p.multiply(out.sums, pipe.values.wait(), true);
        wait_for<0>(out.sums);
        pipe.values.release();
        out.gather(softmax, tiles.end - tiles.first);
    }

    /* The main loop in 8 bits. Its tiles leave no registers for two at once, so the exponentials
     * overlap the other warpgroups' products. */
    AFZ_DEVICE void in_order(Stretch tiles) {
        const QueryTile<S> q = queries.wait();
        for (int tile = tiles.first; tile < tiles.end; tile++) {
            Fragment<16, S::keys> scores;
            start_scores_in_turn(scores, q);
            const ValueTile<S> v = pipe.values.wait();
            wait_for<0>(scores);
            pipe.keys.release();
            if (tile == tiles.end - 1) queries.release();

            sight.apply(scores, tile);
            if (softmax.must_move(plan, scores)) {
                softmax.move(plan, scores);
                out.rescale(softmax);
            }
            softmax.weigh(scores);
            out.add(scores, v); /* with the contract's one rounding of P */
            pipe.values.release();
        }
    }

    AFZ_DEVICE void start_scores_in_turn(Fragment<16, S::keys> &scores, QueryTile<S> q) {
        const KeyTile<S> k = pipe.keys.wait();
        turns.wait();
        start_scores<S>(scores, q, k);
        turns.pass();
    }

    /* Lets tiles go by that only other warpgroups see. */
    AFZ_DEVICE void skip(int tiles) {
#pragma unroll 1
        for (; tiles > 0; tiles--) {
            turns.wait();
            turns.pass();
            pipe.keys.skip();
            pipe.values.skip();
        }
    }

    AFZ_DEVICE void run(const Task &task) {
        const Stretch all = {uniform(task.tiles.first), uniform(task.tiles.end)};
        if (all.end == 0) return;
        const Stretch seen =
            task.seen_by<S::keys>(plan.geometry, turns.group * group_rows, group_rows);
        const Stretch own = {max(uniform(seen.first), all.first),
                             max(uniform(seen.end), all.first)};

        skip(own.first - all.first);
        if (own.first == own.end)
            queries.skip();
        else if constexpr (S::narrow)
            in_order(own);
        else
            overlapped(own);
        skip(all.end - own.end);
    }
};

template <class S> AFZ_DEVICE void compute(const Plan &plan, Pipeline<S> &pipe, int warp) {
    const int group = warp / 4, row = 16 * warp;
    const Turns<S::groups> turns(group);
    auto queries = pipe.queries_of(group);
    for (;; pipe.tasks.release_by_every_lane()) {
        const Task &task = pipe.tasks.wait().task();
        if (uniform(!task.out)) break;
        Sweep<S> sweep{plan, pipe, queries, turns, {plan.geometry, task, row}, {task.unit}, {plan}};
        sweep.run(task);
        sweep.out.store(task, sweep.softmax, row);
    }
    turns.finish();
}

template <class S> constexpr int threads_of = (S::groups + 1) * group_threads;

template <class S>
__global__ void __launch_bounds__(threads_of<S>, 1) attend(const __grid_constant__ Plan plan) {
    if constexpr (compiled_wgmma) {
        extern __shared__ __align__(1024) char shared[];
        Pipeline<S> pipe(uniform(int(__cvta_generic_to_shared(shared))));
        const int warp = uniform(threadIdx.x / 32);
        if (warp / 4 == S::groups) {
            lower_registers<S::groups == 2 ? 40 : 32>();
            if (threadIdx.x % group_threads == 0) pipe.feed(plan);
        } else {
            raise_registers<S::groups == 2 ? 232 : 160>();
            compute(plan, pipe, warp);
        }
    }
}

template <class S> Compiled compiled() {
    return {attend<S>, S::groups * group_rows, S::keys, threads_of<S>, Pipeline<S>::bytes};
}

template <afz_dtype Format, bool Folds = false> Compiled compiled_for(int d) {
    return d == 64    ? compiled<Shape<Format, 64, Folds>>()
           : d == 128 ? compiled<Shape<Format, 128, Folds>>()
                      : compiled<Shape<Format, 256, Folds>>();
}

} // namespace afz::flash_wgmma

#endif
