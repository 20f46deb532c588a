#include "kernels/cuda/flash_mma/kernel.cuh"

afz::flash_mma::Entry afz::flash_mma::f16_entry(int shape) {
    return entry<AFZ_F16>(shape);
}
