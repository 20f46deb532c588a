/* flash_wgmma on the host. */
#ifndef AFZ_KERNELS_CUDA_FLASH_WGMMA_LAUNCH_CUH
#define AFZ_KERNELS_CUDA_FLASH_WGMMA_LAUNCH_CUH

#include "kernels/cuda/flash_wgmma/plan.cuh"

namespace afz::flash_wgmma {

/* One problem on one compiled shape. */
struct Launch {
    Compiled shape;
    Plan plan = {};
    unsigned blocks;
    size_t workspace_bytes;

    /* With `promotes`, the accumulator is emptied into float32. */
    Launch(const afz_problem &p, bool promotes);

    const char *decline() const;

    /* Starts to fill plan.transposed, if V has 8 bits. */
    void transpose(cudaStream_t stream) const;

    /* Starts the attention itself. */
    cudaError_t attend(cudaStream_t stream);

    size_t transposed_bytes() const;
    int64_t task_count() const;
};

/* A kernel that declares and does what flash_wgmma/direct does. */
afz_kernel declare(const char *name, const char *summary);

} // namespace afz::flash_wgmma

#endif
