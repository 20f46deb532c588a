/* Launches that overlap. From sm_90 on, a kernel can start before the one ahead of it in the stream
 * has ended, which hides the microsecond between two short kernels. */
#ifndef AFZ_KERNELS_CUDA_COMMON_CHAIN_CUH
#define AFZ_KERNELS_CUDA_COMMON_CHAIN_CUH

#include "kernels/cuda/common/card.cuh"
#include "kernels/cuda/problem.cuh"

namespace afz::chain {

constexpr int oldest_sm = 90;

/* Every thread of a chained kernel calls this before it reads or writes global memory. */
AFZ_DEVICE void wait_for_previous() {
    if (compiled_sm() >= oldest_sm) asm volatile("griddepcontrol.wait;" ::: "memory");
}

AFZ_DEVICE void let_next_start() {
    if (compiled_sm() >= oldest_sm) asm volatile("griddepcontrol.launch_dependents;");
}

/* May come before the wait, as L2 sees every write that is still to come. */
AFZ_DEVICE void prefetch(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

template <class Plan>
cudaError_t launch(void (*kernel)(Plan), const Plan &plan, int64_t blocks, int threads,
                   size_t shared_bytes, void *stream) {
    cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};
    overlap.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {dim3(unsigned(blocks)), dim3(threads), shared_bytes,
                                 cudaStream_t(stream), &overlap};
    config.numAttrs = Card::current().compiled_sm >= oldest_sm;
    if (shared_bytes)
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             int(shared_bytes));
    cudaLaunchKernelEx(&config, kernel, plan);
    return cudaGetLastError();
}

} // namespace afz::chain

#endif
