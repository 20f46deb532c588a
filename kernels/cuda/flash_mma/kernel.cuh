/* flash_mma on the device: one block takes a tile of one head's queries over all their keys. */
#ifndef AFZ_KERNELS_CUDA_FLASH_MMA_KERNEL_CUH
#define AFZ_KERNELS_CUDA_FLASH_MMA_KERNEL_CUH

#include <utility>

#include "kernels/cuda/common/pipeline.cuh"
#include "kernels/cuda/common/scores.cuh"
#include "kernels/cuda/common/store.cuh"
#include "kernels/cuda/flash_mma/plan.cuh"

namespace afz::flash_mma {

/* The grid has one axis, since the others end at 65,535. In each group of heads the last queries
 * go first: under a causal mask they take longest. */
AFZ_DEVICE Work work_of_block(const Plan &plan, int queries, int slice) {
    const afz_problem &p = plan.p;
    const unsigned block = blockIdx.x / plan.slices;
    const unsigned group_blocks = plan.heads_together * plan.query_tiles;
    const unsigned first_head = block / group_blocks * plan.heads_together;
    const unsigned heads = min(plan.heads_together, p.b * p.hq - first_head);
    const unsigned rank = block % group_blocks, head = first_head + rank % heads;

    Work work;
    work.entry = head / p.hq;
    work.head = head % p.hq;
    work.key_head = work.head / (p.hq / p.hkv);
    work.first_query = (plan.query_tiles - 1 - rank / heads) * queries;
    work.first_channel = blockIdx.x % plan.slices * slice;
    work.nq = p.q_lengths ? p.q_lengths[work.entry] : p.nq;
    work.nk = p.k_lengths ? p.k_lengths[work.entry] : p.nk;
    work.diagonal = p.top_left ? 0 : work.nk - work.nq;
    return work;
}

template <afz_dtype Format, int Queries, int Keys, int Slice, bool Plain, int Warps, int Stages,
          int Blocks>
__global__ void __launch_bounds__(32 * Warps, Blocks) attend(const __grid_constant__ Plan plan) {
    constexpr int rows = Queries / Warps, threads = 32 * Warps;
    extern __shared__ __align__(128) char shared[];
    if (compiled_sm() < oldest_sm) return;

    const afz_problem &p = plan.p;
    const Work work = work_of_block(plan, Queries, Slice);
    if (work.first_query >= work.nq) return;
    const int warp_row = threadIdx.x / 32 * rows, first_query = work.first_query + warp_row;
    const int width = Plain ? Slice : min(Slice, p.dv - work.first_channel);
    const KeyTiles<Plain, Keys> tiles(plan, work, Queries);

    const SharedTile<Queries> q{uint32_t(__cvta_generic_to_shared(shared)), Plain ? Slice : p.d};
    const SharedTile<Keys> k{q.end(), q.width}, v{k.end(), width};
    Pipeline<Keys, Stages, threads, Plain> pipeline{
        k, v, cache_source<Plain>(p, work, p.k, 0),
        cache_source<Plain>(p, work, p.v, work.first_channel)};
    if (tiles.has(tiles.first())) {
        q.template fetch<threads, Plain>(query_source<Plain>(p, work), work.first_query);
        pipeline.start(tiles.first());
    }

    Fragment<rows, Slice> out;
    Softmax<rows> softmax(plan.unit_log2, Plain ? -INFINITY : sink_of(p, work.head));
    for (int tile = tiles.first(); tiles.has(tile); tile = tiles.after(tile)) {
        const int next = tiles.after(tile);
        auto weights = product<Format, rows, Plain>(q, warp_row, pipeline.keys(tile, next));

        const Scores<rows, Keys> scores{weights, plan, work, first_query, tile};
        if (!Plain && plan.forms_scores) scores.form();
        if (!Plain && p.mask.data) scores.hide_by_mask();
        if (tiles.cuts(tile)) scores.template hide_by_position<Plain>();

        const SharedTile<Keys> values = pipeline.values(next);
        softmax.absorb(weights, out);
        accumulate<Format, Plain>(out, round_to<Format>(weights), values); /* P's one rounding */
    }
    pipeline.finish();
    store<Format, Plain>(plan, work, first_query, width, out, softmax);
}

template <afz_dtype Format, int... S>
Entry entry_among(int shape, std::integer_sequence<int, S...>) {
    const Entry entries[] = {
        attend<Format, shapes[S].queries, shapes[S].keys, shapes[S].slice, shapes[S].plain,
               shapes[S].warps, shapes[S].stages, shapes[S].blocks_per_processor>...};
    return entries[shape];
}

template <afz_dtype Format> Entry entry(int shape) {
    return entry_among<Format>(shape, std::make_integer_sequence<int, shape_count>());
}

} // namespace afz::flash_mma

#endif
