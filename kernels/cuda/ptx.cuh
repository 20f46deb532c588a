/* The instructions of sm_80 that tensor-core kernels are made of, one function each. */
#ifndef AFZ_KERNELS_CUDA_PTX_CUH
#define AFZ_KERNELS_CUDA_PTX_CUH

#include "attnfuzz/attnfuzz.h"

#define AFZ_DEVICE __device__ __forceinline__

namespace afz {

/* The architecture that this code is being compiled for, as in 90. A kernel starts with
 * `if (compiled_sm() < oldest) return;`, which leaves it empty where its instructions do not exist,
 * and its family declines there with Card::lacks. */
AFZ_DEVICE int compiled_sm() {
#ifdef __CUDA_ARCH__
    return __CUDA_ARCH__ / 10;
#else
    return 0;
#endif
}

/* Code for sm_90a alone has wgmma. The PTX that later cards run is for plain sm_90, and has not. */
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr bool compiled_wgmma = true;
#else
constexpr bool compiled_wgmma = false;
#endif

} // namespace afz

namespace afz::ptx {

/* Starts a copy of 16 bytes to shared memory. */
AFZ_DEVICE void copy_async(uint32_t to, const void *from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
}

/* The same, but writes zeros unless `real`. */
AFZ_DEVICE void copy_async_or_zero(uint32_t to, const void *from, bool real) {
    const int bytes = real ? 16 : 0;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes)
                 : "memory");
}

/* Waits for this thread's copies. */
AFZ_DEVICE void wait_for_copies() {
    asm volatile("cp.async.wait_all;" ::: "memory");
}

/* Closes a group of this thread's copies, which may be empty. */
AFZ_DEVICE void close_copy_group() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

/* Waits for all but the last `Later` of this thread's groups. */
template <int Later> AFZ_DEVICE void wait_for_copy_groups() {
    asm volatile("cp.async.wait_group %0;" ::"n"(Later) : "memory");
}

/* Loads four 8 by 8 matrices. Lanes 8 i to 8 i + 7 give the addresses of the rows of matrix i. */
AFZ_DEVICE void load_matrices(uint32_t (&to)[4], uint32_t row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(row)
                 : "memory");
}

AFZ_DEVICE void load_matrices_transposed(uint32_t (&to)[4], uint32_t row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(row)
                 : "memory");
}

/* sum (16 by 8, float32) += a (16 by 16) times b (16 by 8). */
template <afz_dtype Format>
AFZ_DEVICE void mma(float (&sum)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#define AFZ_MMA(types)                                                                             \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." types ".f32 "                                     \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                          \
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])                                   \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
    if constexpr (Format == AFZ_F16)
        AFZ_MMA("f16.f16");
    else
        AFZ_MMA("bf16.bf16");
#undef AFZ_MMA
}

/* Rounds two values to nearest, into the halves of one register. */
template <afz_dtype Format> AFZ_DEVICE uint32_t round_pair(float low, float high) {
    uint32_t pair;
    if constexpr (Format == AFZ_F16)
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    else
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

/* 2^x within 2 ulp, and zero below 2^-126. One instruction, where exp2f takes four. */
AFZ_DEVICE float exp2_flushed(float x) {
    float y;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}

} // namespace afz::ptx

#endif
