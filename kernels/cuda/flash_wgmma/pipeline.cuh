/* One thread hands tasks and tiles to the computing warps, through rings in shared memory. */
#ifndef AFZ_KERNELS_CUDA_FLASH_WGMMA_PIPELINE_CUH
#define AFZ_KERNELS_CUDA_FLASH_WGMMA_PIPELINE_CUH

#include "kernels/cuda/flash_wgmma/task.cuh"

namespace afz::flash_wgmma {

/* Slots that the loader fills and the warps read, in the same order. Each thread has its own copy
 * of this, and so its own place in the ring. */
template <class Slot, int Stages> struct Ring {
    static constexpr int slot_bytes = Stages * Slot::bytes, barrier_bytes = Stages * 16;

    uint32_t slots, barriers;
    uint32_t stage = 0, parity = 0;

    AFZ_DEVICE Barrier filled() const {
        return {barriers + 16 * stage};
    }

    AFZ_DEVICE Barrier emptied() const {
        return {barriers + 16 * stage + 8};
    }

    AFZ_DEVICE void advance() {
        parity ^= stage == Stages - 1;
        stage = stage == Stages - 1 ? 0 : stage + 1;
    }

    AFZ_DEVICE void open(int readers) const {
        Ring each = *this;
        unrolled<Stages>([&](int) {
            each.filled().open(1);
            each.emptied().open(readers);
            each.advance();
        });
    }

    /* The loader's side: write(slot, barrier) must arrive at the barrier. */
    template <class Write> AFZ_DEVICE void put(Write write) {
        emptied().wait(parity ^ 1);
        write(Slot{slots + stage * Slot::bytes}, filled());
        advance();
    }

    AFZ_DEVICE void fetch(const CUtensorMap &map, Place from) {
        put([&](Slot slot, Barrier landed) {
            landed.arrive_expecting(Slot::bytes);
            slot.fetch(map, from, landed);
        });
    }

    AFZ_DEVICE void fetch(const void *from) {
        put([&](Slot slot, Barrier landed) {
            landed.arrive_expecting(Slot::bytes);
            copy_bytes(slot.start, from, Slot::bytes, landed);
        });
    }

    /* The warps' side. */
    AFZ_DEVICE Slot wait() const {
        filled().wait(parity);
        return {slots + stage * Slot::bytes};
    }

    /* For a slot that only the tensor cores read, one lane speaks for its warp. */
    AFZ_DEVICE void release() {
        __syncwarp();
        if (lane() == 0) emptied().arrive();
        advance();
    }

    AFZ_DEVICE void skip() {
        wait();
        release();
    }

    AFZ_DEVICE void release_by_every_lane() {
        emptied().arrive();
        advance();
    }
};

struct TaskSlot {
    static constexpr int bytes = sizeof(Task);

    uint32_t start;

    AFZ_DEVICE Task &task() const {
        return *(Task *)__cvta_shared_to_generic(start);
    }
};

template <class S> struct Pipeline {
    using QueryRing = Ring<QueryTile<S>, S::groups>;
    using KeyRing = Ring<KeyTile<S>, S::stages>;
    using ValueRing = Ring<ValueTile<S>, S::stages>;
    using TaskRing = Ring<TaskSlot, 2>;

    static constexpr int slot_bytes =
        QueryRing::slot_bytes + KeyRing::slot_bytes + ValueRing::slot_bytes + TaskRing::slot_bytes;
    static constexpr int bytes = slot_bytes + QueryRing::barrier_bytes + KeyRing::barrier_bytes +
                                 ValueRing::barrier_bytes + TaskRing::barrier_bytes;

    QueryRing queries;
    KeyRing keys;
    ValueRing values;
    TaskRing tasks;

    /* Every thread calls it. Requires: `start` is a multiple of 1,024, the swizzle's period. */
    AFZ_DEVICE explicit Pipeline(uint32_t start)
        : queries{start, start + slot_bytes}, keys(after<KeyRing>(queries)),
          values(after<ValueRing>(keys)), tasks(after<TaskRing>(values)) {
        if (threadIdx.x == 0) {
            constexpr int warps = S::groups * group_threads / 32;
            queries.open(warps / S::groups);
            keys.open(warps);
            values.open(warps);
            tasks.open(32 * warps);
            fence_for_copies();
        }
        __syncthreads();
    }

    template <class Next, class Last> static AFZ_DEVICE Next after(const Last &last) {
        return {last.slots + Last::slot_bytes, last.barriers + Last::barrier_bytes};
    }

    /* A warpgroup reads only its own slot of Q. */
    AFZ_DEVICE Ring<QueryTile<S>, 1> queries_of(int group) const {
        return {queries.slots + group * QueryTile<S>::bytes, queries.barriers + 16 * group};
    }

    /* The loader's whole life. */
    AFZ_DEVICE void feed(const Plan &plan) {
        for (unsigned number = blockIdx.x; number < plan.tasks; number = next_task(plan)) {
            const Assignment<S> assigned(plan, number);
            if (!assigned.has_queries()) continue;
            const Task task = assigned.task();
            announce(task);
            if (task.tiles.end > 0) fetch_tiles(assigned, task.tiles);
        }
        announce({});
    }

    AFZ_DEVICE void announce(const Task &task) {
        tasks.put([&](TaskSlot slot, Barrier written) {
            slot.task() = task;
            written.arrive();
        });
    }

    /* Tiles are asked for in the order in which the warps need them: in 16 bits, K runs ahead. */
    AFZ_DEVICE void fetch_tiles(const Assignment<S> &a, Stretch tiles) {
        const Plan &plan = a.plan;
        const afz_problem &p = plan.p;
        const int last_row = a.packed_row(p.cu_seqlens_k, a.nk - S::keys);
        const auto fetch_keys = [&](int tile) {
            keys.fetch(plan.k, place_in(p.k, a.entry, a.key_head, last_row - tile * S::keys));
        };

        fetch_keys(tiles.first);
        const int q_row = a.packed_row(p.cu_seqlens_q, a.first_query);
#pragma unroll 1
        for (int group = 0; group < S::groups; group++)
            queries.fetch(plan.q, place_in(p.q, a.entry, a.head, q_row + group * group_rows));
        const char *const last_transposed =
            (const char *)transposed_start(plan, a.entry, a.key_head) +
            int64_t((a.nk - 1) / S::keys) * ValueTile<S>::bytes;
#pragma unroll 1
        for (int tile = tiles.first; tile < tiles.end; tile++) {
            if (!S::narrow && tile + 1 < tiles.end) fetch_keys(tile + 1);
            if constexpr (S::narrow)
                values.fetch(last_transposed - int64_t(tile) * ValueTile<S>::bytes);
            else
                values.fetch(plan.v, place_in(p.v, a.entry, a.key_head, last_row - tile * S::keys));
            if (S::narrow && tile + 1 < tiles.end) fetch_keys(tile + 1);
        }
    }
};

} // namespace afz::flash_wgmma

#endif
