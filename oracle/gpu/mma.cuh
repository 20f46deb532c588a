/* Products on the tensor cores: exact sums in float64, and upper bounds in tf32.
 *
 * Both multiply 16 by 8 by 8. With g = lane / 4 and t = lane % 4, a lane holds
 *
 *     left[e][r]    row g + 8 r, term 2 t + e
 *     right[e]      term 2 t + e, column g
 *     sum[r][e]     row g + 8 r, column 2 t + e
 *
 * PTX numbers the terms t + 4 e, but their order does not matter if both operands agree on it. So a
 * lane holds the same places of a sum as of the next product's left operand.
 */
#ifndef AFZ_ORACLE_GPU_MMA_CUH
#define AFZ_ORACLE_GPU_MMA_CUH

#include <float.h>

namespace afz::gpu {

constexpr int LANES = 32;
constexpr int ROWS = 16;
constexpr int STEP = 8;

/* A lane's part of a left operand. */
template <typename T> struct alignas(16) Left { T at[2][2]; };

/* A warp's left operands in memory, so arranged that each access is 512 contiguous bytes. */
struct Doubles {
    double2 pairs[2][LANES];

    __device__ Left<double> read(int lane) const {
        const double2 first = pairs[0][lane], second = pairs[1][lane];
        return {{{first.x, first.y}, {second.x, second.y}}};
    }
    __device__ void write(int lane, const Left<double> &x) {
        pairs[0][lane] = {x.at[0][0], x.at[0][1]};
        pairs[1][lane] = {x.at[1][0], x.at[1][1]};
    }
};

struct Floats {
    float4 quads[LANES];

    __device__ Left<float> read(int lane) const {
        const float4 x = quads[lane];
        return {{{x.x, x.y}, {x.z, x.w}}};
    }
    __device__ void write(int lane, const Left<float> &x) {
        quads[lane] = {x.at[0][0], x.at[0][1], x.at[1][0], x.at[1][1]};
    }
};

/* Either product from fused multiply-adds, for sm_75, whose tensor cores take neither format. In
 * float32 a step then loses at most 8 2^-24 of the sum, which `inflation` covers. */
template <typename T>
__device__ void multiply_plainly(T (&sum)[2][2], const Left<T> &left, T right0, T right1) {
    const int g = threadIdx.x % LANES / 4, t = threadIdx.x % 4;
#pragma unroll 1
    for (int term = 0; term < STEP; term++) {
        const auto from = [&](T even, T odd, int group) {
            return __shfl_sync(~0U, term % 2 ? odd : even, 4 * group + term / 2);
        };
        const T rights[2] = {from(right0, right1, 2 * t), from(right0, right1, 2 * t + 1)};
#pragma unroll
        for (int r = 0; r < 2; r++) {
            const T factor = from(left.at[0][r], left.at[1][r], g);
            sum[r][0] = fma(factor, rights[0], sum[r][0]);
            sum[r][1] = fma(factor, rights[1], sum[r][1]);
        }
    }
}

__device__ inline void multiply(double (&sum)[2][2], const Left<double> &left, double right0,
                                double right1) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+d"(sum[0][0]), "+d"(sum[0][1]), "+d"(sum[1][0]), "+d"(sum[1][1])
        : "d"(left.at[0][0]), "d"(left.at[0][1]), "d"(left.at[1][0]), "d"(left.at[1][1]),
          "d"(right0), "d"(right1));
#elif __CUDA_ARCH__ >= 800
#pragma unroll
    for (int e = 0; e < 2; e++)
#pragma unroll
        for (int r = 0; r < 2; r++)
            asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
                : "+d"(sum[r][0]), "+d"(sum[r][1])
                : "d"(left.at[e][r]), "d"(e ? right1 : right0));
#else
    multiply_plainly(sum, left, right0, right1);
#endif
}

/* Each operand must be zero, or at least FLT_MIN. It is cut to tf32. */
__device__ inline void multiply(float (&sum)[2][2], const Left<float> &left, float right0,
                                float right1) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sum[0][0]), "+f"(sum[0][1]), "+f"(sum[1][0]), "+f"(sum[1][1])
        : "r"(__float_as_uint(left.at[0][0])), "r"(__float_as_uint(left.at[0][1])),
          "r"(__float_as_uint(left.at[1][0])), "r"(__float_as_uint(left.at[1][1])),
          "r"(__float_as_uint(right0)), "r"(__float_as_uint(right1)));
#else
    multiply_plainly(sum, left, right0, right1);
#endif
}

/* The factor that raises a tf32 sum of `terms` terms, none negative, over the true sum.
 * Requires: `cut` of each term's two operands may have more than 10 fraction bits.
 * Because:  such an operand loses under 2^-10 of itself. A step loses under 2^-20 of the sum so far
 *           in every tf32 adder of profiles/; twice that also covers a float32 rounding of
 *           each operand. Underflow loses at most FLT_MIN a term, which the caller adds. */
constexpr double inflation(int cut, int terms) {
    return 1 / (1 - cut * 0x1p-10 - (terms / STEP + 1) * 0x1p-19);
}

/* A sum that overflowed may have become NaN. This is more than any sum of float32 products. */
constexpr double OVERFLOWED = 0x1p300;

__device__ inline double widen_sum(float sum) {
    return sum < INFINITY ? sum : OVERFLOWED;
}

} // namespace afz::gpu
#endif
