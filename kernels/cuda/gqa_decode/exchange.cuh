/* Merges the partial results of a cluster's blocks through distributed shared memory.
 *
 * It is a transposition. Of each run of n quads, block i of n finishes quad i, and finds the n
 * parts of it in n neighbouring slots. Parts are pushed, and counted by the receiver's own barrier,
 * so no block waits for a round trip, or has to outlive its neighbours' reads. */
#ifndef AFZ_KERNELS_CUDA_GQA_DECODE_EXCHANGE_CUH
#define AFZ_KERNELS_CUDA_GQA_DECODE_EXCHANGE_CUH

#include "kernels/cuda/common/async.cuh"
#include "kernels/cuda/decode/partial.cuh"
#include "kernels/cuda/gqa_decode/plan.cuh"

namespace afz::gqa_decode {

template <int Quads> struct Exchange {
    static constexpr int lanes = 4; /* that merge one quad */

    float4 outs[Quads + most_cluster_blocks];
    float2 scales[Quads + most_cluster_blocks];
    uint64_t barrier;

    /* Every thread of the cluster calls open, and then expect, before it sends. */
    AFZ_DEVICE void open() {
        if (threadIdx.x == 0)
            asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;\n"
                         "fence.mbarrier_init.release.cluster;" ::"r"(local(&barrier))
                         : "memory");
        __syncthreads();
        asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
    }

    AFZ_DEVICE void expect(int parts) {
        const int bytes = parts * (sizeof *outs + sizeof *scales);
        asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
        if (threadIdx.x == 0) Barrier{local(&barrier)}.arrive_expecting(bytes);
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

    /* Merges `count` slots from `first` on. Every lane of the warp must call it, and each group of
     * `lanes` with the same slots. */
    AFZ_DEVICE decode::Partial merged(int first, int count, float unit_log2) const {
        constexpr int each = most_cluster_blocks / lanes;
        decode::Partial parts[each];
        float top = -FLT_MAX;
        unrolled<each>([&](int j) {
            const int i = j * lanes + threadIdx.x % lanes;
            parts[j] = {{0, 0, 0, 0}, -FLT_MAX, 0};
            if (i < count) parts[j] = {outs[first + i], scales[first + i].x, scales[first + i].y};
            top = fmaxf(top, parts[j].maximum);
        });
        for (int distance = 1; distance < lanes; distance *= 2)
            top = fmaxf(top, __shfl_xor_sync(whole_warp, top, distance));

        decode::Partial x = parts[0].raised(top, unit_log2);
        unrolled<each - 1>([&](int j) { x.add(parts[j + 1].raised(top, unit_log2)); });
        for (int distance = 1; distance < lanes; distance *= 2) {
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
