/* gqa_decode on the device: a cluster takes 16 rows of one key head, and its blocks divide the
 * keys. */
#ifndef AFZ_KERNELS_CUDA_GQA_DECODE_KERNEL_CUH
#define AFZ_KERNELS_CUDA_GQA_DECODE_KERNEL_CUH

#include "kernels/cuda/common/chain.cuh"
#include "kernels/cuda/decode/sweep.cuh"
#include "kernels/cuda/gqa_decode/exchange.cuh"
#include "kernels/cuda/gqa_decode/plan.cuh"

namespace afz::gqa_decode {

/* The part of `keys` for block `rank` of `blocks`, in whole tiles. */
template <class T>
AFZ_DEVICE decode::KeyRange part_of(decode::KeyRange keys, unsigned rank, unsigned blocks) {
    const unsigned tiles = (keys.end - keys.begin + T::keys - 1) / T::keys;
    const int begin = keys.begin + rank * tiles / blocks * T::keys;
    const int end = keys.begin + (rank + 1) * tiles / blocks * T::keys;
    return {begin, min(end, keys.end)};
}

/* What follows the main loop. It lies in shared memory, after the sweep's. */
template <class T> struct Ending {
    using Quad = decode::Quad<T>;

    Exchange<T::rows * Quad::in_row> exchange;
    decode::Destination<T> destinations[T::rows];

    AFZ_DEVICE void store(const Plan &plan, Quad quad, const decode::Partial &x,
                          float descale) const {
        destinations[quad.row].store(plan, quad.channel, x, descale);
    }

    /* Sends the block's part of each quad to the block that finishes it. */
    AFZ_DEVICE void scatter(const Plan &plan, const char *shared, int quads, int rank,
                            float descale) {
        for (int i = threadIdx.x; i < quads; i += T::threads) {
            const int block = unsigned(i) % plan.blocks;
            const decode::Partial part = Quad(i).of_block(shared, plan.unit_log2);
            if (plan.blocks == 1)
                store(plan, Quad(i), part, descale);
            else
                exchange.send(block, i - block + rank, part);
        }
    }

    /* Finishes the block's `share` quads. */
    AFZ_DEVICE void gather(const Plan &plan, int share, int rank, float descale) {
        constexpr int lanes = decltype(exchange)::lanes;
        exchange.await_parts();
        for (int thread = threadIdx.x; thread - lane() < share * lanes; thread += T::threads) {
            const int run = thread / lanes, first = run * plan.blocks;
            const decode::Partial whole =
                exchange.merged(first, run < share ? plan.blocks : 0, plan.unit_log2);
            if (run < share && thread % lanes == 0) store(plan, Quad(first + rank), whole, descale);
        }
    }
};

/* All addresses are worked out while the previous kernel in the stream still runs. */
template <class T>
__global__ void __launch_bounds__(T::threads, 2) attend(const __grid_constant__ Plan plan) {
    extern __shared__ __align__(128) char shared[];
    if (compiled_sm() < oldest_sm) return;

    const afz_problem &p = plan.p;
    const unsigned rank = blockIdx.x % plan.blocks, cluster = blockIdx.x / plan.blocks;
    const unsigned head = cluster / plan.row_tiles;
    if (plan.has_tables) chain::wait_for_previous();
    const decode::RowTile tile(plan, head / p.hkv, head % p.hkv, cluster % plan.row_tiles, T::rows);
    if (tile.rows <= 0) return;

    auto &ending = *(Ending<T> *)(shared + T::shared_bytes);
    const int quads = tile.rows * decode::Quad<T>::in_row;
    const int share = (quads - rank + plan.blocks - 1) / plan.blocks;
    ending.exchange.open();
    decode::Sweep<T> sweep(shared, plan, tile, part_of<T>(tile.keys(plan), rank, plan.blocks));
    if (threadIdx.x < T::rows)
        ending.destinations[threadIdx.x] = decode::Destination<T>::of(p, tile, threadIdx.x);
    sweep.touch();
    ending.exchange.expect(share * plan.blocks);

    chain::wait_for_previous();
    chain::let_next_start();
    const float descale = T::narrow ? tile.descale(p.v_descale) : 1;
    sweep.run(rank == 0);
    ending.scatter(plan, shared, quads, rank, descale);
    if (plan.blocks > 1) ending.gather(plan, share, rank, descale);
}

/* Four warps, each with 16 KiB of K and V on their way. */
template <afz_dtype Format, afz_dtype Cache, int D, bool Plain> Entry compiled() {
    using T =
        decode::Tiling<Format, Cache, D, tile_rows, 4096 / D, 4, Cache == Format ? 2 : 4, Plain>;
    return {attend<T>, T::threads, T::shared_bytes + sizeof(Ending<T>), T::step};
}

template <afz_dtype Format, int D> Entry entry_of_size(const afz_problem &p) {
    if (p.k.dtype == AFZ_E4M3) return compiled<Format, AFZ_E4M3, D, false>();
    if (p.k.dtype == AFZ_E5M2) return compiled<Format, AFZ_E5M2, D, false>();
    if (p.page_size > 0 || p.softcap > 0) return compiled<Format, Format, D, false>();
    return compiled<Format, Format, D, true>();
}

template <afz_dtype Format> Entry entry(const afz_problem &p) {
    return p.d == 64 ? entry_of_size<Format, 64>(p) : entry_of_size<Format, 128>(p);
}

} // namespace afz::gqa_decode

#endif
