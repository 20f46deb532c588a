/* gqa_decode on the device: a cluster takes 16 rows of one key head, and its blocks divide the
 * keys. */
#ifndef AFZ_KERNELS_CUDA_GQA_DECODE_KERNEL_CUH
#define AFZ_KERNELS_CUDA_GQA_DECODE_KERNEL_CUH

#include "kernels/cuda/decode/sweep.cuh"
#include "kernels/cuda/gqa_decode/exchange.cuh"
#include "kernels/cuda/gqa_decode/plan.cuh"

namespace afz::gqa_decode {

/* The part of `keys` for block `rank`, in whole tiles. */
template <class T>
AFZ_DEVICE decode::KeyRange part_of(decode::KeyRange keys, int rank, int cluster_log2) {
    const int tiles = (keys.end - keys.begin + T::keys - 1) / T::keys;
    const int size = ((tiles + (1 << cluster_log2) - 1) >> cluster_log2) * T::keys;
    const int begin = keys.begin + rank * size;
    return {begin, min(begin + size, keys.end)};
}

/* A kernel may start while the one before it in the stream still runs, and work out its addresses.
 * It must call this before it touches global memory. */
AFZ_DEVICE void await_previous_kernel() {
    asm volatile("griddepcontrol.wait;" ::: "memory");
}

AFZ_DEVICE void let_next_kernel_start() {
    asm volatile("griddepcontrol.launch_dependents;");
}

template <class T>
__global__ void __launch_bounds__(T::threads, 2) attend(const __grid_constant__ Plan plan) {
    using Quad = decode::Quad<T>;
    extern __shared__ __align__(128) char shared[];
    if (compiled_sm() < oldest_sm) return;

    const int blocks = 1 << plan.cluster_log2, rank = blockIdx.x & (blocks - 1);
    const unsigned cluster = blockIdx.x >> plan.cluster_log2, head = cluster / plan.row_tiles;
    if (plan.has_tables) await_previous_kernel();
    const decode::RowTile tile(plan, head / plan.p.hkv, head % plan.p.hkv, cluster % plan.row_tiles,
                               T::rows);
    if (tile.rows <= 0) return;
    const int quads = (tile.rows * Quad::in_row + 31) / 32 * 32;
    auto &exchange = *(Exchange<T::rows * Quad::in_row> *)(shared + T::shared_bytes);
    exchange.open(quads);
    decode::Sweep<T> sweep(shared, plan, tile,
                           part_of<T>(tile.keys(plan), rank, plan.cluster_log2));
    exchange.await_neighbours();

    await_previous_kernel();
    let_next_kernel_start();
    sweep.run(rank == 0);

    for (int i = threadIdx.x; i < quads; i += T::threads)
        exchange.send(i & (blocks - 1), (i & -blocks) + rank,
                      Quad(i).of_block(shared, plan.unit_log2));
    for (int i = threadIdx.x; i < quads; i += T::threads) {
        const Quad quad(i);
        decode::Destination<T> destination(plan.p, tile, quad);
        asm volatile("" : "+l"(destination.index), "+l"(destination.lse)); /* while parts travel */
        exchange.await_parts();
        const decode::Partial whole = exchange.merged(i, blocks, plan.unit_log2);
        if ((i & (blocks - 1)) == rank && quad.row < tile.rows) destination.store(plan, whole);
    }
}

template <afz_dtype Format, afz_dtype Cache, int D, int Keys, int Warps, int Slots>
Entry compiled() {
    using T = decode::Tiling<Format, Cache, D, tile_rows, Keys, Warps, Slots>;
    return {attend<T>, T::threads, T::shared_bytes + sizeof(Exchange<tile_rows * D / 4>)};
}

template <afz_dtype Format, afz_dtype Cache> Entry entry_for_cache(int d) {
    constexpr int more = Cache == Format ? 1 : 2;
    return d == 64 ? compiled<Format, Cache, 64, 32 * more, 4, 4>()
                   : compiled<Format, Cache, 128, 16 * more, 4, 4>();
}

template <afz_dtype Format> Entry entry(const afz_problem &p) {
    if (p.k.dtype == AFZ_E4M3) return entry_for_cache<Format, AFZ_E4M3>(p.d);
    if (p.k.dtype == AFZ_E5M2) return entry_for_cache<Format, AFZ_E5M2>(p.d);
    return entry_for_cache<Format, Format>(p.d);
}

} // namespace afz::gqa_decode

#endif
