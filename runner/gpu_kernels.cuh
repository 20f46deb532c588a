/* The GPU's side of the bulk operations in device.h. A small trial's time goes into starting
 * kernels, so all the work on one side of a launch is one kernel, with a block on each
 * multiprocessor and barriers between its steps. */
#ifndef AFZ_RUNNER_GPU_KERNELS_CUH
#define AFZ_RUNNER_GPU_KERNELS_CUH

#include <cooperative_groups.h>

#include "runner/device.h"

namespace afz_bulk {

constexpr int THREADS = 1024, LANES = 32, FEW_SPANS = 16;

/* afz_chores as a kernel's argument, which is the quicker to pass the smaller it is. */
template <int MOVES> struct Chores {
    afz_move moves[MOVES];
    afz_span few[FEW_SPANS];
    const afz_span *many; /* in the GPU's memory, if there are more than a few */
    int span_count, move_count, watched, poison;

    __device__ afz_span span(int i) const {
        return many ? many[i] : few[i];
    }
};

/* Deals items out to the blocks in hands of EACH a thread. One lot goes on where the last ended, so
 * that small ones are done side by side. */
struct Dealer {
    unsigned turn = blockIdx.x; /* the hands before this block's next */

    /* Returns whether this block got any. */
    template <int EACH, class Work> __device__ bool deal(int64_t items, Work work) {
        constexpr int HAND = EACH * THREADS;
        const unsigned hands = (items + HAND - 1) / HAND;
        const bool any = turn < hands;
        for (; turn < hands; turn += gridDim.x) {
            const int64_t first = int64_t{turn} * HAND + threadIdx.x;
#pragma unroll
            for (int i = 0; i < HAND; i += THREADS)
                if (first + i < items) work(first + i);
        }
        turn -= hands;
        return any;
    }
};

/* Every thread of the block must call it. */
__device__ inline void add_up(uint64_t *total, uint64_t part) {
    static_assert(THREADS == LANES * LANES, "one warp adds up the warps' sums");
    extern __shared__ uint4 shared[];
    uint64_t *sums = reinterpret_cast<uint64_t *>(shared);
    for (int lanes = LANES / 2; lanes; lanes /= 2) part += __shfl_xor_sync(~0U, part, lanes);
    if (threadIdx.x % LANES == 0) sums[threadIdx.x / LANES] = part;
    __syncthreads();
    part = sums[threadIdx.x % LANES];
    __syncthreads();
    if (threadIdx.x >= LANES) return;
    for (int lanes = LANES / 2; lanes; lanes /= 2) part += __shfl_xor_sync(~0U, part, lanes);
    if (threadIdx.x == 0 && part) atomicAdd(reinterpret_cast<unsigned long long *>(total), part);
}

constexpr int ADDING_BYTES = LANES * sizeof(uint64_t); /* of shared memory */

__device__ inline void poison(Dealer &dealer, const afz_span s) {
    const uint32_t word = 0x01010101U * s.poison;
    const int64_t head = afz_imin(-reinterpret_cast<uintptr_t>(s.at) % 16, s.bytes);
    const int64_t vectors = (s.bytes - head) / 16, tail = head + 16 * vectors;
    dealer.deal<1>(vectors, [&](int64_t i) {
        reinterpret_cast<uint4 *>(s.at + head)[i] = make_uint4(word, word, word, word);
    });
    if (blockIdx.x > 0) return;
    if (threadIdx.x < head) s.at[threadIdx.x] = s.poison;
    if (tail + threadIdx.x < s.bytes) s.at[tail + threadIdx.x] = s.poison;
}

template <int MOVES> __device__ void total(uint64_t *totals, const Chores<MOVES> &chores) {
    Dealer dealer;
    for (int n = 0; n < chores.watched; n++) {
        const afz_span s = chores.span(n);
        const uint32_t *words = reinterpret_cast<const uint32_t *>(s.at);
        uint64_t sum = 0;
        if (dealer.deal<8>(s.bytes / 4, [&](int64_t i) { sum += afz_total_term(words[i], i); }))
            add_up(&totals[s.tag], sum);
    }
}

/* Item `i` of a move: one element, of 1, 2, 4 or 16 bytes. */
struct Item {
    int64_t b, h, row, c;

    template <class Index> __device__ void split(const afz_move &m, Index i) {
        const Index line = i / m.count[3], head = line / m.count[2];
        c = i - line * m.count[3];
        row = line - head * m.count[2];
        b = head / m.count[1];
        h = head - b * m.count[1];
    }
    __device__ Item(const afz_move &m, int64_t i) {
        i >> 31 ? split<int64_t>(m, i) : split<uint32_t>(m, i);
    }
    __device__ bool is_used(const afz_move &m) const {
        return afz_move_uses(&m, b, row);
    }
    __device__ char *logical(const afz_move &m) const {
        const int64_t *s = m.logical_stride;
        return m.logical + (b * s[0] + h * s[1] + row * s[2] + c * s[3]) * m.size;
    }
    __device__ char *placed(const afz_move &m) const {
        return m.placed + (afz_move_place(&m, b, h, row) + c * m.placed_stride[3]) * m.size;
    }
};

__device__ inline int64_t items_of(const afz_move &m) {
    return int64_t(m.count[0]) * m.count[1] * m.count[2] * m.count[3];
}

template <class T> __device__ T exchange(char *to, const char *from) {
    return *reinterpret_cast<T *>(to) = *reinterpret_cast<const T *>(from);
}

/* Returns the element, if it has at most 4 bytes. */
__device__ inline uint32_t copy_element(char *to, const char *from, int size) {
    if (size == 16) return exchange<uint4>(to, from).x;
    if (size == 4) return exchange<uint32_t>(to, from);
    return size == 2 ? exchange<uint16_t>(to, from) : exchange<uint8_t>(to, from);
}

__device__ inline void scatter(Dealer &dealer, const afz_move &m) {
    dealer.deal<1>(items_of(m), [&](int64_t i) {
        const Item item(m, i);
        if (item.is_used(m)) copy_element(item.placed(m), item.logical(m), m.size);
    });
}

__device__ inline void gather(afz_totals *totals, Dealer &dealer, const afz_move &m, int poison,
                              int entry) {
    uint64_t all = 0, one = 0;
    const bool any = dealer.deal<1>(items_of(m), [&](int64_t i) {
        const Item item(m, i);
        if (!item.is_used(m) && m.starts) return;
        char *placed = item.placed(m);
        if (item.is_used(m)) {
            const uint32_t bits = copy_element(item.logical(m), placed, m.size);
            const uint64_t term = afz_hash_term(bits, item.h, item.row, item.c);
            all += term * (2 * item.b + 1);
            one += item.b == entry ? term : 0;
        }
        for (int byte = 0; byte < m.size; byte++) placed[byte] = poison;
    });
    if (!any) return;
    add_up(&totals->hash, all);
    add_up(&totals->entry_hash, one);
}

/* A block takes all of a multiprocessor's shared memory, so one for each reaches them all. */
__device__ inline void dirty_shared(int poison, int bytes) {
    extern __shared__ uint4 shared[];
    for (int i = threadIdx.x; i < bytes / 16; i += THREADS)
        asm volatile("st.shared.v4.u32 [%0], {%1, %1, %1, %1};" ::"r"(
                         uint32_t(__cvta_generic_to_shared(shared + i))),
                     "r"(0x01010101U * poison)
                     : "memory");
}

__global__ void __launch_bounds__(THREADS)
    dirty(const __grid_constant__ Chores<1> chores, int shared_bytes) {
    Dealer dealer;
    for (int n = 0; n < chores.span_count; n++) poison(dealer, chores.span(n));
    dirty_shared(chores.poison, shared_bytes);
}

/* Zeroes the totals, after copying them to `report` if there is one. */
__device__ inline void hand_in(afz_totals *report, afz_totals *totals) {
    if (blockIdx.x > 0 || threadIdx.x >= sizeof *totals / sizeof(uint64_t)) return;
    uint64_t &word = reinterpret_cast<uint64_t *>(totals)[threadIdx.x];
    if (report) reinterpret_cast<uint64_t *>(report)[threadIdx.x] = word;
    word = 0;
}

template <int MOVES>
__global__ void __launch_bounds__(THREADS)
    fill(const __grid_constant__ Chores<MOVES> chores, afz_totals *totals, int shared_bytes) {
    const cooperative_groups::grid_group grid = cooperative_groups::this_grid();
    Dealer dealer;
    hand_in(nullptr, totals);
    for (int n = 0; n < chores.span_count; n++) poison(dealer, chores.span(n));
    grid.sync();
    for (int n = 0; n < chores.move_count; n++) scatter(dealer, chores.moves[n]);
    grid.sync();
    total(totals->before, chores);
    dirty_shared(chores.poison, shared_bytes);
}

template <int MOVES>
__global__ void __launch_bounds__(THREADS)
    collect(const __grid_constant__ Chores<MOVES> chores, afz_totals *totals, afz_totals *report,
            int entry) {
    const cooperative_groups::grid_group grid = cooperative_groups::this_grid();
    Dealer dealer;
    for (int n = 0; n < chores.move_count; n++)
        gather(totals, dealer, chores.moves[n], chores.poison, entry);
    grid.sync();
    total(totals->after, chores);
    grid.sync();
    hand_in(report, totals);
}

__global__ void stall(int64_t cycles) {
    for (const int64_t start = clock64(); clock64() - start < cycles;) {
    }
}

} // namespace afz_bulk

#endif
