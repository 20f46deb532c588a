#include "kernels/cuda/flash_wgmma/kernel.cuh"

afz::flash_wgmma::Compiled afz::flash_wgmma::e4m3_compiled(int d, bool folds) {
    return folds ? compiled_for<AFZ_E4M3, true>(d) : compiled_for<AFZ_E4M3>(d);
}
