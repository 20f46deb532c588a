/* Hopper's barriers and bulk copies, one function each. Addresses are in shared memory. */
#ifndef AFZ_KERNELS_CUDA_COMMON_ASYNC_CUH
#define AFZ_KERNELS_CUDA_COMMON_ASYNC_CUH

#include <cuda.h>

#include "kernels/cuda/ptx.cuh"

namespace afz {

/* A phase ends when all have arrived, and the bytes that they expect have landed. */
struct Barrier {
    uint32_t address;

    AFZ_DEVICE void open(int arrivals) const {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals)
                     : "memory");
    }

    AFZ_DEVICE void arrive() const {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
    }

    AFZ_DEVICE void arrive_expecting(int bytes) const {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address),
                     "r"(bytes)
                     : "memory");
    }

    /* Waits for the end of a phase of that parity. A new barrier has just ended an odd one. */
    AFZ_DEVICE void wait(uint32_t parity) const {
        asm volatile("{ .reg .pred ended;\n"
                     "again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
                     "@!ended bra again; }" ::"r"(address),
                     "r"(parity)
                     : "memory");
    }
};

/* Makes this thread's writes to shared memory visible to the copy engine. */
AFZ_DEVICE void fence_for_copies() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/* A row of Q, K or V, as a tensor map counts. */
struct Place {
    int row, head, entry;
};

/* A tensor map has one index along an axis that is broadcast. */
AFZ_DEVICE Place place_in(const afz_tensor &t, int entry, int head, int row) {
    return {row, t.stride[1] ? head : 0, t.stride[0] ? entry : 0};
}

/* Starts to copy the map's box, from the byte `column` of a row on. */
AFZ_DEVICE void copy_box(uint32_t to, const CUtensorMap &map, int column, Place from,
                         Barrier landed) {
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(to),
                 "l"(&map), "r"(column), "r"(from.row), "r"(from.head), "r"(from.entry),
                 "r"(landed.address)
                 : "memory");
}

AFZ_DEVICE void copy_bytes(uint32_t to, const void *from, int bytes, Barrier landed) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1], %2, [%3];" ::"r"(to),
                 "l"(from), "r"(bytes), "r"(landed.address)
                 : "memory");
}

/* The two sides of a numbered barrier: one waits, and the other does not. */
template <int Threads> AFZ_DEVICE void meet(int number) {
    asm volatile("bar.sync %0, %1;" ::"r"(number), "n"(Threads) : "memory");
}

template <int Threads> AFZ_DEVICE void signal(int number) {
    asm volatile("bar.arrive %0, %1;" ::"r"(number), "n"(Threads) : "memory");
}

/* A warpgroup gives registers back to its block, or takes those that another gave. */
template <int Count> AFZ_DEVICE void lower_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

template <int Count> AFZ_DEVICE void raise_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

} // namespace afz

#endif
