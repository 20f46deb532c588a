/* The warpgroup's matrix product, which runs while its threads do other work. */
#ifndef AFZ_KERNELS_CUDA_COMMON_WGMMA_CUH
#define AFZ_KERNELS_CUDA_COMMON_WGMMA_CUH

#include <type_traits>

#include "kernels/cuda/common/tiles.cuh"

namespace afz {

/* A factor in shared memory, made of blocks of 8 rows by 16 bytes. */
struct Descriptor {
    uint32_t low, high;

    /* `swizzle` is the length of a swizzled row, 128 or 64, or 0. What the two offsets step over
     * depends on it, and on whether the factor is transposed. All are in bytes. */
    static AFZ_DEVICE Descriptor of(uint32_t address, int leading, int stride, int swizzle) {
        const uint32_t mode = swizzle == 128 ? 1 : swizzle == 64 ? 2 : 0;
        return {address / 16 + (leading / 16 << 16), stride / 16 | mode << 30};
    }

    AFZ_DEVICE Descriptor operator+(int bytes) const {
        return {low + bytes / 16, high};
    }

    AFZ_DEVICE uint64_t bits() const {
        return uint64_t(high) << 32 | low;
    }
};

/* The instruction names each register of the sum, and numbers its other operands after them. */
// clang-format off
#define AFZ_TEN(X, t)                                                                              \
    X(t##0) X(t##1) X(t##2) X(t##3) X(t##4) X(t##5) X(t##6) X(t##7) X(t##8) X(t##9)
#define AFZ_BELOW_30(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) AFZ_TEN(X, 1) AFZ_TEN(X, 2)
#define AFZ_BELOW_32(X) AFZ_BELOW_30(X) X(30) X(31)
#define AFZ_BELOW_40(X) AFZ_BELOW_30(X) AFZ_TEN(X, 3)
#define AFZ_BELOW_60(X) AFZ_BELOW_40(X) AFZ_TEN(X, 4) AFZ_TEN(X, 5)
#define AFZ_BELOW_64(X) AFZ_BELOW_60(X) X(60) X(61) X(62) X(63)
#define AFZ_BELOW_128(X)                                                                           \
    AFZ_BELOW_60(X) AFZ_TEN(X, 6) AFZ_TEN(X, 7) AFZ_TEN(X, 8) AFZ_TEN(X, 9) AFZ_TEN(X, 10)         \
    AFZ_TEN(X, 11) X(120) X(121) X(122) X(123) X(124) X(125) X(126) X(127)
#define AFZ_NAMED(i) ", %" #i
#define AFZ_BOUND(i) , "+f"(sum.blocks[0][i / 4][i % 4])
#define AFZ_WGMMA(shape, transposes_b, transposes_both, BELOW, n0, n1, n2, n3, n4, n5)             \
    if constexpr (std::is_same_v<Left, Descriptor>)                                                \
        asm volatile("{ .reg .pred adds; setp.ne.u32 adds, %" #n2 ", 0;\n"                         \
                     "wgmma.mma_async.sync.aligned." shape " {%0" BELOW(AFZ_NAMED) "}, "           \
                     "%" #n0 ", %" #n1 ", adds, 1, 1" transposes_both "; }"                        \
                     : "+f"(sum.blocks[0][0][0]) BELOW(AFZ_BOUND)                                  \
                     : "l"(a.bits()), "l"(b.bits()), "r"(int(adds)));                              \
    else                                                                                           \
        asm volatile("{ .reg .pred adds; setp.ne.u32 adds, %" #n5 ", 0;\n"                         \
                     "wgmma.mma_async.sync.aligned." shape " {%0" BELOW(AFZ_NAMED) "}, "           \
                     "{%" #n0 ", %" #n1 ", %" #n2 ", %" #n3 "}, %" #n4 ", adds, 1, 1"              \
                     transposes_b "; }"                                                            \
                     : "+f"(sum.blocks[0][0][0]) BELOW(AFZ_BOUND)                                  \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b.bits()), "r"(int(adds)))
#define AFZ_WGMMA_16(shape, ...)                                                                   \
    if constexpr (Transposed) { AFZ_WGMMA(shape, ", 1", ", 0, 1", __VA_ARGS__); }                  \
    else { AFZ_WGMMA(shape, ", 0", ", 0, 0", __VA_ARGS__); }
#define AFZ_WGMMA_OF_FORMAT(n, ...)                                                                \
    if constexpr (Format == AFZ_F16) { AFZ_WGMMA_16("m64n" #n "k16.f32.f16.f16", __VA_ARGS__) }    \
    else if constexpr (Format == AFZ_BF16) {                                                       \
        AFZ_WGMMA_16("m64n" #n "k16.f32.bf16.bf16", __VA_ARGS__) }                                 \
    else { AFZ_WGMMA("m64n" #n "k32.f32.e4m3.e4m3", "", "", __VA_ARGS__); }

/* Starts sum = a b, or sum += a b if `adds`, over 32 bytes of the inner axis. `a` is a Descriptor
 * or four registers. The inner axis of `b` is contiguous, unless `Transposed` (in 16 bits). */
template <afz_dtype Format, bool Transposed, int Columns, class Left>
AFZ_DEVICE void wgmma(Fragment<16, Columns> &sum, const Left &a, Descriptor b, bool adds) {
    static_assert(Columns == 64 || Columns == 80 || Columns == 128 || Columns == 256);
    if constexpr (Columns == 64) { AFZ_WGMMA_OF_FORMAT(64, AFZ_BELOW_32, 32, 33, 34, 35, 36, 37); }
    if constexpr (Columns == 80) { AFZ_WGMMA_OF_FORMAT(80, AFZ_BELOW_40, 40, 41, 42, 43, 44, 45); }
    if constexpr (Columns == 128) {
        AFZ_WGMMA_OF_FORMAT(128, AFZ_BELOW_64, 64, 65, 66, 67, 68, 69);
    }
    if constexpr (Columns == 256) {
        AFZ_WGMMA_OF_FORMAT(256, AFZ_BELOW_128, 128, 129, 130, 131, 132, 133);
    }
}
// clang-format on

/* Keeps the compiler from moving a use of these registers across this point. */
template <int Columns> AFZ_DEVICE void pin(Fragment<16, Columns> &x) {
    unrolled<Columns / 2>([&](int i) {
        asm volatile("" : "+f"(x.blocks[0][i / 4][i % 4])::"memory");
    });
}

/* The products between these two make one batch, which writes `sum`. */
template <int Columns> AFZ_DEVICE void begin_products(Fragment<16, Columns> &sum) {
    pin(sum);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

AFZ_DEVICE void end_products() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/* Waits for the batch that writes `sum`, after which `Later` more were started. */
template <int Later, int Columns> AFZ_DEVICE void wait_for(Fragment<16, Columns> &sum) {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Later) : "memory");
    pin(sum);
}

} // namespace afz

#endif
