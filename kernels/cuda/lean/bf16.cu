#include "kernels/cuda/lean/kernel.cuh"

afz::lean::Entry afz::lean::bf16_entry(int rows, int d) {
    return entry<AFZ_BF16>(rows, d);
}
