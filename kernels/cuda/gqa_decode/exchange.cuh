/* Merges the partial results of a cluster's blocks through distributed shared memory.
 *
 * It is a transposition. Of each run of n quads, block i of n finishes quad i, and finds the n
 * parts of it in n neighbouring slots. Parts are pushed, and counted by the receiver's own barrier,
 * so no block waits for a round trip, or has to outlive its neighbours' reads. */
#ifndef AFZ_KERNELS_CUDA_GQA_DECODE_EXCHANGE_CUH
#define AFZ_KERNELS_CUDA_GQA_DECODE_EXCHANGE_CUH

#include "kernels/cuda/decode/partial.cuh"

namespace afz::gqa_decode {

template <int Slots> struct Exchange {
    float4 outs[Slots];
    float2 scales[Slots];
    uint64_t barrier;

    /* Every thread of the cluster calls open, then await_neighbours, before any sends. */
    AFZ_DEVICE void open(int parts) {
        const int bytes = parts * (sizeof *outs + sizeof *scales);
        if (threadIdx.x == 0)
            asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;\n"
                         "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;\n"
                         "fence.mbarrier_init.release.cluster;" ::"r"(local(&barrier)),
                         "r"(bytes)
                         : "memory");
        __syncwarp();
        asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
    }

    AFZ_DEVICE void await_neighbours() {
        asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
    }

    AFZ_DEVICE void send(int block, int slot, const decode::Partial &x) {
#define AFZ_SEND "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes"
        const uint32_t counter = remote(&barrier, block);
        asm volatile(AFZ_SEND
                     ".v4.f32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(remote(outs + slot, block)),
                     "f"(x.out.x), "f"(x.out.y), "f"(x.out.z), "f"(x.out.w), "r"(counter)
                     : "memory");
        asm volatile(AFZ_SEND ".v2.f32 [%0], {%1, %2}, [%3];" ::"r"(remote(scales + slot, block)),
                     "f"(x.maximum), "f"(x.sum), "r"(counter)
                     : "memory");
#undef AFZ_SEND
    }

    AFZ_DEVICE void await_parts() {
        for (uint32_t done = 0; !done;)
            asm volatile("{ .reg .pred p;\n"
                         "mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%1], 0;\n"
                         "selp.u32 %0, 1, 0, p; }"
                         : "=r"(done)
                         : "r"(local(&barrier))
                         : "memory");
    }

    /* Merges each run of `blocks` slots. Every lane of the warp must call it, with the next slot.
     */
    AFZ_DEVICE decode::Partial merged(int slot, int blocks, float unit_log2) const {
        decode::Partial x = {outs[slot], scales[slot].x, scales[slot].y};
        float top = x.maximum;
        for (int distance = 1; distance < blocks; distance *= 2)
            top = fmaxf(top, __shfl_xor_sync(whole_warp, top, distance));
        x = x.raised(top, unit_log2);
        for (int distance = 1; distance < blocks; distance *= 2) {
            const auto other = [&](float y) { return __shfl_xor_sync(whole_warp, y, distance); };
            x.add({{other(x.out.x), other(x.out.y), other(x.out.z), other(x.out.w)},
                   top,
                   other(x.sum)});
        }
        return x;
    }

    static AFZ_DEVICE uint32_t local(const void *address) {
        return __cvta_generic_to_shared(address);
    }

    static AFZ_DEVICE uint32_t remote(const void *address, int block) {
        uint32_t mapped;
        asm("mapa.shared::cluster.u32 %0, %1, %2;"
            : "=r"(mapped)
            : "r"(local(address)), "r"(block));
        return mapped;
    }
};

} // namespace afz::gqa_decode

#endif
