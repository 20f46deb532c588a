#include "kernels/cuda/flash_bwd/kernel.cuh"

afz::flash_bwd::Entry afz::flash_bwd::bf16_entry(int shape, int d, bool dense) {
    return entry<AFZ_BF16>(shape, d, dense);
}
