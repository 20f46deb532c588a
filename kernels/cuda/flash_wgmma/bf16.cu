#include "kernels/cuda/flash_wgmma/kernel.cuh"

afz::flash_wgmma::Compiled afz::flash_wgmma::bf16_compiled(int d) {
    return compiled_for<AFZ_BF16>(d);
}
