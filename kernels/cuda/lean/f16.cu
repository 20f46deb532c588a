#include "kernels/cuda/lean/kernel.cuh"

afz::lean::Entry afz::lean::f16_entry(int rows, int d) {
    return entry<AFZ_F16>(rows, d);
}
