/* Division by a number that the host knows, for kernels so short that a division shows. */
#ifndef AFZ_KERNELS_CUDA_SPLIT_DIVISOR_CUH
#define AFZ_KERNELS_CUDA_SPLIT_DIVISOR_CUH

#include "kernels/cuda/problem.cuh"

namespace afz {

/* The factor is 2^shift / value, rounded up by less than 1, and 2^shift is at least 2^31 value. So
 * the quotient of a number under 2^31 is too large by less than 1 / value, which never reaches the
 * next whole number. */
struct Divisor {
    uint32_t value, factor, shift;

    static Divisor of(uint32_t value) {
        uint32_t shift = 31;
        while (1ULL << (shift - 31) < value) shift++;
        return {value, uint32_t(((1ULL << shift) + value - 1) / value), shift};
    }

    AFZ_DEVICE uint32_t quotient(uint32_t n) const {
        return uint32_t(uint64_t(n) * factor >> shift);
    }

    AFZ_DEVICE uint32_t remainder(uint32_t n) const {
        return n - quotient(n) * value;
    }
};

} // namespace afz

#endif
