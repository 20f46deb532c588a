#include "kernels/cuda/common/card.cuh"

#include <cstdio>

#include "kernels/cuda/ptx.cuh"

namespace afz {
namespace {

/* Every file is compiled for the same architectures, so this kernel stands for all. The host cannot
 * ask whether code is for sm_90a, so the bound on its threads tells. */
__global__ void __launch_bounds__(compiled_wgmma ? 64 : 32) witness() {
}

int attribute(cudaDeviceAttr which, int device) {
    int value = 0;
    cudaDeviceGetAttribute(&value, which, device);
    return value;
}

Card examine(int device) {
    cudaFuncAttributes code = {};
    if (cudaFuncGetAttributes(&code, witness) != cudaSuccess) cudaGetLastError();
    return {10 * attribute(cudaDevAttrComputeCapabilityMajor, device) +
                attribute(cudaDevAttrComputeCapabilityMinor, device),
            code.ptxVersion, code.maxThreadsPerBlock > 32,
            attribute(cudaDevAttrMultiProcessorCount, device),
            size_t(attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, device))};
}

} // namespace

const Card &Card::current() {
    thread_local Card card;
    thread_local int examined = -1;
    int device = 0;
    cudaGetDevice(&device);
    if (device != examined) card = examine(device);
    examined = device;
    return card;
}

const char *Card::lacks(int oldest) const {
    thread_local char reason[96];
    if (sm < oldest)
        snprintf(reason, sizeof reason,
                 "it needs the instructions of sm_%d, which this GPU (sm_%d) lacks", oldest, sm);
    else if (compiled_sm < oldest)
        snprintf(reason, sizeof reason, "this build holds no code for sm_%d: build with AFZ_SM=%d",
                 sm, sm);
    else
        return nullptr;
    return reason;
}

const char *Card::lacks_wgmma() const {
    if (sm != 90) return "it needs wgmma, which only sm_90 has";
    return has_wgmma ? nullptr : "the code that runs here is not for sm_90a: build with AFZ_SM=90";
}

} // namespace afz
