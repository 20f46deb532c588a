#include "kernels/cuda/gqa_decode/kernel.cuh"

afz::gqa_decode::Entry afz::gqa_decode::bf16_entry(const afz_problem &p) {
    return entry<AFZ_BF16>(p);
}
