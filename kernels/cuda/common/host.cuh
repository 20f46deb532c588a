/* How the host declares a kernel and starts it. */
#ifndef AFZ_KERNELS_CUDA_COMMON_HOST_CUH
#define AFZ_KERNELS_CUDA_COMMON_HOST_CUH

#include "attnfuzz/attnfuzz.h"

namespace afz {

/* A kernel with no declaration but its name; zero is every field's default. */
inline afz_kernel cuda_kernel(const char *name, const char *summary) {
    afz_kernel kernel = {};
    kernel.version = AFZ_INTERFACE_VERSION;
    kernel.size = sizeof kernel;
    kernel.name = name;
    kernel.summary = summary;
    kernel.device = AFZ_CUDA;
    return kernel;
}

/* A launch that may take more than 48 KiB of shared memory. */
template <class Plan>
cudaError_t start_kernel(void (*kernel)(Plan), const Plan &plan, unsigned blocks, int threads,
                         size_t shared_bytes, void *stream) {
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, int(shared_bytes));
    kernel<<<blocks, threads, shared_bytes, cudaStream_t(stream)>>>(plan);
    return cudaGetLastError();
}

} // namespace afz

#endif
