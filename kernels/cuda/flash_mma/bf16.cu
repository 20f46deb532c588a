#include "kernels/cuda/flash_mma/kernel.cuh"

afz::flash_mma::Entry afz::flash_mma::bf16_entry(int shape) {
    return entry<AFZ_BF16>(shape);
}
