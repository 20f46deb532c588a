#include "kernels/cuda/flash_wgmma/kernel.cuh"

afz::flash_wgmma::Compiled afz::flash_wgmma::f16_compiled(int d) {
    return compiled_for<AFZ_F16>(d);
}
