#include "kernels/cuda/gqa_decode/kernel.cuh"

afz::gqa_decode::Entry afz::gqa_decode::f16_entry(const afz_problem &p) {
    return entry<AFZ_F16>(p);
}
