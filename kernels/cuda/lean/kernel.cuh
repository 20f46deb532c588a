/* lean on the device. A block takes one share of the line, tile by tile. The block that holds a
 * tile's first step owns it, and merges in what the following shares found for it.
 *
 * It cannot deadlock, however few blocks run at once. Shares go out by ticket from the last to the
 * first, so an owner waits only for blocks that have started. Those leave their part in their first
 * tile, before they wait for anything. */
#ifndef AFZ_KERNELS_CUDA_LEAN_KERNEL_CUH
#define AFZ_KERNELS_CUDA_LEAN_KERNEL_CUH

#include <cuda/atomic>

#include "kernels/cuda/decode/partial.cuh"
#include "kernels/cuda/decode/sweep.cuh"
#include "kernels/cuda/lean/line.cuh"

namespace afz::lean {

using Flag = cuda::atomic_ref<unsigned, cuda::thread_scope_device>;

/* Every thread of the block must call it with what the first thread drew. */
AFZ_DEVICE int share_of(unsigned drawn) {
    __shared__ unsigned ticket;
    if (threadIdx.x == 0) ticket = drawn;
    __syncthreads();
    return gridDim.x - 1 - ticket;
}

template <class T> AFZ_DEVICE float *partials_of(const Plan &plan, int share) {
    return plan.partials + int64_t(share) * T::rows * decode::partial_floats(T::d);
}

template <class T>
AFZ_DEVICE void hand_over(const Plan &plan, const decode::RowTile &tile, const char *shared,
                          int share) {
    for (int i = threadIdx.x; i < tile.rows * decode::Quad<T>::in_row; i += T::threads) {
        const decode::Quad<T> quad(i);
        quad.write(partials_of<T>(plan, share), quad.of_block(shared, plan.unit_log2));
    }
    __syncthreads();
    if (threadIdx.x == 0) Flag(plan.flags[share]).store(1, cuda::memory_order_release);
}

/* Merges the block's own rows with those of `count` shares from `first` on, and stores them. */
template <class T>
AFZ_DEVICE void finish(const Plan &plan, const decode::RowTile &tile, const char *shared, int first,
                       int count) {
    for (int i = threadIdx.x; i < count; i += T::threads) {
        const Flag flag(plan.flags[first + i]);
        while (!flag.load(cuda::memory_order_acquire)) __nanosleep(100);
        flag.store(0, cuda::memory_order_relaxed);
    }
    __syncthreads();
    for (int i = threadIdx.x; i < tile.rows * decode::Quad<T>::in_row; i += T::threads) {
        const decode::Quad<T> quad(i);
        const auto other = [&](int j) { return quad.read(partials_of<T>(plan, first + j)); };
        const decode::Partial own = quad.of_block(shared, plan.unit_log2);
        const decode::Partial whole = merge(own, count, other, plan.unit_log2);
        decode::Destination<T>::of(plan.p, tile, quad.row).store(plan, quad.channel, whole);
    }
    __syncthreads();
}

template <class T, int Blocks>
__global__ void __launch_bounds__(T::threads, Blocks) attend(const __grid_constant__ Plan plan) {
    extern __shared__ __align__(128) char shared[];
    if (compiled_sm() < oldest_sm) return;

    /* The last ticket puts the counter back to zero. */
    const unsigned ticket = threadIdx.x == 0 ? atomicInc(plan.tickets, gridDim.x - 1) : 0;
    Line<T> line{plan};
    const int64_t length = line.length();
    const int64_t size = max(tiles_in(length, gridDim.x), int64_t(plan.least_share));
    const int share = share_of(ticket);
    const int64_t end = min((share + 1) * size, length);
    for (int64_t step = share * size; step < end;) {
        const Stretch stretch = line.seek(step);
        const bool owns = step == stretch.begin;
        decode::Sweep<T>(shared, plan, stretch.tile, line.keys_of(stretch, step, end)).run(owns);
        if (owns)
            finish<T>(plan, stretch.tile, shared, share + 1, int((stretch.end - 1) / size) - share);
        else
            hand_over<T>(plan, stretch.tile, shared, share);
        step = stretch.end;
    }
}

template <afz_dtype Format, int D, int Rows, int Keys, int Warps, int Slots, int Blocks>
Entry compiled() {
    using T = decode::Tiling<Format, Format, D, Rows, Keys, Warps, Slots>;
    return {attend<T, Blocks>, T::threads, T::shared_bytes, T::step, Blocks};
}

template <afz_dtype Format> Entry entry(int rows, int d) {
    if (rows == 16) {
        if (d == 16) return compiled<Format, 16, 16, 64, 8, 2, 2>();
        if (d == 64) return compiled<Format, 64, 16, 32, 8, 3, 1>();
        return compiled<Format, 128, 16, 16, 8, 2, 1>();
    }
    if (d == 16) return compiled<Format, 16, 64, 64, 4, 4, 4>();
    if (d == 64) return compiled<Format, 64, 64, 64, 4, 4, 3>();
    return compiled<Format, 128, 64, 64, 4, 4, 2>();
}

} // namespace afz::lean

#endif
