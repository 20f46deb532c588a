/* What the lanes of a warp work out together. Every lane must call those that shuffle. */
#ifndef AFZ_KERNELS_CUDA_COMMON_WARP_CUH
#define AFZ_KERNELS_CUDA_COMMON_WARP_CUH

#include "kernels/cuda/ptx.cuh"

namespace afz {

constexpr unsigned whole_warp = 0xFFFFFFFFU;

AFZ_DEVICE int lane() {
    return threadIdx.x % 32;
}

/* Tells the compiler that every lane holds the same x, so that it stays in a uniform register. */
AFZ_DEVICE int uniform(int x) {
    return __shfl_sync(whole_warp, x, 0);
}

AFZ_DEVICE float warp_max(float x) {
    for (int step = 16; step > 0; step /= 2) x = fmaxf(x, __shfl_xor_sync(whole_warp, x, step));
    return x;
}

AFZ_DEVICE float warp_sum(float x) {
    for (int step = 16; step > 0; step /= 2) x += __shfl_xor_sync(whole_warp, x, step);
    return x;
}

/* Over the four neighbouring lanes that share a row of a tensor core's tile. */
AFZ_DEVICE float quad_max(float x) {
    x = fmaxf(x, __shfl_xor_sync(whole_warp, x, 1));
    return fmaxf(x, __shfl_xor_sync(whole_warp, x, 2));
}

AFZ_DEVICE float quad_sum(float x) {
    x += __shfl_xor_sync(whole_warp, x, 1);
    return x + __shfl_xor_sync(whole_warp, x, 2);
}

} // namespace afz

#endif
