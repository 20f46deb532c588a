/* flash_bwd on the device: one block holds a tile of keys, with their dK and dV in registers, and
 * goes over the queries that see them in every head of the group. */
#ifndef AFZ_KERNELS_CUDA_FLASH_BWD_KERNEL_CUH
#define AFZ_KERNELS_CUDA_FLASH_BWD_KERNEL_CUH

#include <utility>

#include "kernels/cuda/flash_bwd/weights.cuh"

namespace afz::flash_bwd {

/* A block's shared memory. A stage holds a tile of Q and of dO, and their LSE and D. */
template <int D, int Keys, int Stages> struct Shared {
    static constexpr int queries = tile_queries(D), threads = 2 * Keys;

    SharedTile<Keys> k, v, grad_s;

    AFZ_DEVICE explicit Shared(uint32_t start)
        : k{start, D}, v{k.end(), D}, grad_s{v.end(), queries} {
    }

    AFZ_DEVICE SharedTile<queries> q(int stage) const {
        return {grad_s.end() + stage * 2 * 2 * tile_elements, D};
    }

    AFZ_DEVICE SharedTile<queries> grad_out(int stage) const {
        return {q(stage).end(), D};
    }

    AFZ_DEVICE uint32_t rows(int stage) const {
        return q(Stages).start + stage * 2 * 4 * queries;
    }

    AFZ_DEVICE void fetch_keys(const afz_problem &p, const Work &work, int first_key) const {
        k.template fetch<threads, true>(cache_source<true>(p, work, p.k, 0), first_key);
        v.template fetch<threads, true>(cache_source<true>(p, work, p.v, 0), first_key);
    }

    AFZ_DEVICE void fetch_queries(int stage, const Plan &plan, const Work &work) const {
        const auto source = [&](const afz_tensor &t) {
            return Source<true>{t, (const uint16_t *)t.data + index_of(t, work.entry, work.head, 0),
                                work.nq - 1};
        };
        q(stage).template fetch<threads, true>(source(plan.p.q), work.first_query);
        grad_out(stage).template fetch<threads, true>(source(plan.p.grad_out), work.first_query);
        const int64_t tile = plan.tile_index(work.entry, work.head, work.first_query / queries);
        if (threadIdx.x < 2 * queries / 4)
            ptx::copy_async(rows(stage) + 16 * threadIdx.x,
                            plan.rows + tile * 2 * queries + 4 * threadIdx.x);
    }

    /* Stores this warp's keys of dS. */
    AFZ_DEVICE void share(const Rounded<warp_rows, queries> &x) const {
        unrolled<queries / 4>([&](int i) {
            const int row = warp_row() + i % 2 * 8 + lane() / 4, piece = i / 2;
            const uint32_t to = grad_s.piece(row, piece % 8) + piece / 8 * grad_s.panel_bytes;
            ((uint32_t *)__cvta_shared_to_generic(to))[lane() % 4] = x.blocks[0][i / 4][i % 4];
        });
    }

    /* The factors of this warp's share of a square of dQ: dS with queries for rows, and K. */
    AFZ_DEVICE Rounded<warp_rows, Keys> grad_s_for(int which) const {
        Rounded<warp_rows, Keys> x;
        const uint32_t row =
            grad_s.piece(lane() / 16 * 8 + lane() % 8, warp_row() % square / 8 + lane() / 8 % 2) +
            (D == square ? which * grad_s.panel_bytes : 0);
        unrolled<Keys / 16>([&](int step) {
            ptx::load_matrices_transposed(x.blocks[0][step], row + step * 16 * panel_row_bytes);
        });
        return x;
    }

    AFZ_DEVICE SharedTile<Keys> k_for(int which) const {
        return {k.start + (D == square ? 0 : which * k.panel_bytes), square};
    }
};

AFZ_DEVICE void add_atomically(float4 *sums, const Share &share) {
    unrolled<8>([&](int i) {
        const float *x = share.blocks[0][i];
#if __CUDA_ARCH__ >= 900
        atomicAdd(sums + 32 * i, {x[0], x[1], x[2], x[3]});
#else
        unrolled<4>([&](int j) { atomicAdd((float *)(sums + 32 * i) + j, x[j]); });
#endif
    });
}

/* Adds this key tile's term of dQ to the sums of one query tile. */
template <class Multiply, int D, int Keys, int Stages>
AFZ_DEVICE void add_to_grad_q(const Plan &plan, const Work &work, int walker,
                              const Shared<D, Keys, Stages> &shared) {
    const int64_t tile = plan.tile_index(work.entry, work.head, work.first_query / shared.queries);
    unrolled<2 * square / Keys>([&](int pass) {
        const int which = pass + warpgroup();
        Share share;
        Multiply::add(share, shared.grad_s_for(which), shared.k_for(which));
        Multiply::template finish<0>(share);
        const int copy = plan.copies > 1 ? walker : 0;
        add_atomically(plan.sums_of(tile, copy, 4 * pass + threadIdx.x / 32), share);
    });
}

/* Adds up dK and dV of one key tile, over the query tiles in [begin, end) of each head. */
template <afz_dtype Format, bool Dense, class Multiply, int D, int Keys, int Stages>
AFZ_DEVICE void sweep(Fragment<warp_rows, D> &grad_k, Fragment<warp_rows, D> &grad_v,
                      const Plan &plan, Work work, int walker, int first_key,
                      const Shared<D, Keys, Stages> &shared) {
    constexpr int queries = tile_queries(D);
    const afz_problem &p = plan.p;
    const Span top = seers_of(plan, work, first_key);
    const Span bottom = seers_of(plan, work, first_key + Keys - 1);
    const int end = seers_of(plan, work, min(first_key + Keys, work.nk) - 1).end;
    if (top.begin >= end) return;
    const int begin = top.begin / queries * queries, end_head = work.head + p.hq / p.hkv;
    const int end_of_whole = min(top.end, bottom.end); /* of the queries that see every key */

    work.first_query = begin;
    __syncthreads();
    shared.fetch_keys(p, work, first_key);
    shared.fetch_queries(0, plan, work);
    for (int stage = 0; work.head < end_head; stage = (stage + 1) % Stages) {
        Work next = work;
        next.first_query += queries;
        if (next.first_query >= end) next.first_query = begin, next.head++;
        ptx::wait_for_copies();
        Multiply::publish_copies();
        __syncthreads();

        Fragment<warp_rows, queries> weights, grad;
        Multiply::multiply(weights, shared.k, shared.q(stage));
        Multiply::multiply(grad, shared.v, shared.grad_out(stage));
        if (Stages == 2 && next.head < end_head) shared.fetch_queries(1 - stage, plan, next);

        const Weights<queries> tile{plan, work, first_key + warp_row(),
                                    (const float *)__cvta_shared_to_generic(shared.rows(stage))};
        Multiply::template finish<1>(weights);
        tile.template form<Dense>(weights);
        if (Dense && p.mask.data) tile.hide_by_mask(weights);
        if (work.first_query < bottom.begin || work.first_query + queries > end_of_whole)
            tile.hide_by_position(weights);
        tile.exponentiate(weights);
        Multiply::add(grad_v, round_to<Format>(weights), shared.grad_out(stage)); /* P rounded */

        Multiply::template finish<1>(grad);
        tile.differentiate(grad, weights);
        if (Dense && p.grad_bias.data) tile.add_to_grad_bias(grad);
        const auto grad_s = round_to<Format>(grad); /* dS's one rounding */
        shared.share(grad_s);
        Multiply::add(grad_k, grad_s, shared.q(stage));

        Multiply::template finish<1>(grad_v);
        __syncthreads();
        if (Stages == 1 && next.head < end_head) shared.fetch_queries(0, plan, next);
        if (plan.copies > 0) add_to_grad_q<Multiply>(plan, work, walker, shared);
        Multiply::template finish<0>(grad_k);
        work = next;
    }
}

template <afz_dtype Format, int D, bool Dense, int Keys, int Stages, Instructions Units>
__global__ void __launch_bounds__(2 * Keys, 128 / Keys)
    differentiate(const __grid_constant__ Plan plan) {
    using Multiply = Products<Format, Units>;
    extern __shared__ __align__(1024) char memory[];
    if (!Multiply::compiled()) return;

    const afz_problem &p = plan.p;
    const Shared<D, Keys, Stages> shared(uint32_t(__cvta_generic_to_shared(memory)));
    const unsigned walker = blockIdx.x % plan.walkers, key_head = blockIdx.x / plan.walkers;
    const Work work = work_at(p, key_head / p.hkv, key_head % p.hkv * (p.hq / p.hkv), 0);
    for (int tile = walker * Keys; tile < work.nk; tile += plan.walkers * Keys) {
        Fragment<warp_rows, D> grad_k, grad_v;
        sweep<Format, Dense, Multiply>(grad_k, grad_v, plan, work, walker, tile, shared);
        const auto store = [&](const afz_tensor &t, Fragment<warp_rows, D> &x, float scale) {
            const int key = tile + warp_row();
            store_rows<Format>(t, index_of(t, work.entry, work.key_head, key), work.nk - key, x,
                               scale);
        };
        if (p.grad_k.data) store(p.grad_k, grad_k, p.scale);
        if (p.grad_v.data) store(p.grad_v, grad_v, 1);
    }
}

template <afz_dtype Format, int D, bool Dense, int... S>
Entry entry_among(int shape, std::integer_sequence<int, S...>) {
    const Entry entries[] = {differentiate<Format, D, Dense, shapes[S].keys, shapes[S].stages,
                                           shapes[S].instructions>...};
    return entries[shape];
}

template <afz_dtype Format> Entry entry(int shape, int d, bool dense) {
    constexpr auto all = std::make_integer_sequence<int, shape_count>();
    if (d == 64)
        return dense ? entry_among<Format, 64, true>(shape, all)
                     : entry_among<Format, 64, false>(shape, all);
    return dense ? entry_among<Format, 128, true>(shape, all)
                 : entry_among<Format, 128, false>(shape, all);
}

} // namespace afz::flash_bwd

#endif
