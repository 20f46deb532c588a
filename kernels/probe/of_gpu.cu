/* The instructions themselves. One of any format multiplies 32 bytes of each row and column, and a
 * thread holds the same words of them, so one kernel serves them all. */
#include <initializer_list>

#include "kernels/cuda/ptx.cuh"
#include "kernels/probe/target.h"

namespace afz::probe {
namespace {

constexpr int warps = 4, columns = 8, words = 8, sweepers = 256;

#define AFZ_FOR_FORMAT(STEP)                                                                       \
    if constexpr (Format == AFZ_F32) STEP("k8", "tf32.tf32", "");                                  \
    if constexpr (Format == AFZ_F16) STEP("k16", "f16.f16", ", 0");                                \
    if constexpr (Format == AFZ_BF16) STEP("k16", "bf16.bf16", ", 0");                             \
    if constexpr (Format == AFZ_E4M3) STEP("k32", "e4m3.e4m3", "");                                \
    if constexpr (Format == AFZ_E5M2) STEP("k32", "e5m2.e5m2", "")
#define AFZ_SUMS "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])

/* Whether the code that is running has an instruction. PTX for a later card has no wgmma. */
AFZ_DEVICE constexpr bool compiled(int instruction, int format) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
    return true;
#elif __CUDA_ARCH__ >= 890
    return instruction == AFZ_MMA_SYNC;
#elif __CUDA_ARCH__ >= 800
    return instruction == AFZ_MMA_SYNC && format < AFZ_E4M3;
#else
    return instruction == AFZ_MMA_SYNC && format == AFZ_F16;
#endif
}

/* Rows 8 to 15 repeat rows 0 to 7. */
template <afz_dtype Format> AFZ_DEVICE void mma_sync(float (&sum)[4], uint2 a, uint2 b) {
#if __CUDA_ARCH__ < 800 /* whose instruction is half as deep */
    for (const uint2 half : {uint2{a.x, b.x}, uint2{a.y, b.y}})
        asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
                     "{%0, %1, %2, %3}, {%4, %4}, {%5}, {%0, %1, %2, %3};"
                     : AFZ_SUMS
                     : "r"(half.x), "r"(half.y));
#else
#define AFZ_STEP(depth, types, rest)                                                               \
    asm volatile("mma.sync.aligned.m16n8" depth ".row.col.f32." types ".f32 "                      \
                 "{%0, %1, %2, %3}, {%4, %4, %5, %5}, {%6, %7}, {%0, %1, %2, %3};"                 \
                 : AFZ_SUMS                                                                        \
                 : "r"(a.x), "r"(a.y), "r"(b.x), "r"(b.y))
    AFZ_FOR_FORMAT(AFZ_STEP);
#undef AFZ_STEP
#endif
}

/* B goes through shared memory, as two matrices of 8 columns by 16 bytes, 128 bytes apart. */
template <afz_dtype Format> AFZ_DEVICE void wgmma(float (&sum)[4], uint2 a, uint2 b) {
    __shared__ __align__(128) uint32_t tile[2][32];
    __syncthreads();
    if (threadIdx.x < 32) tile[0][threadIdx.x] = b.x, tile[1][threadIdx.x] = b.y;
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    const uint64_t apart = 128 / 16;
    const uint64_t place =
        (__cvta_generic_to_shared(tile) & 0x3FFFF) / 16 | apart << 16 | apart << 32;
#define AFZ_STEP(depth, types, rest)                                                               \
    asm volatile("wgmma.fence.sync.aligned;\n"                                                     \
                 "wgmma.mma_async.sync.aligned.m64n8" depth ".f32." types " "                      \
                 "{%0, %1, %2, %3}, {%4, %4, %5, %5}, %6, 1, 1, 1" rest ";\n"                      \
                 "wgmma.commit_group.sync.aligned;\n"                                              \
                 "wgmma.wait_group.sync.aligned 0;"                                                \
                 : AFZ_SUMS                                                                        \
                 : "r"(a.x), "r"(a.y), "l"(place)                                                  \
                 : "memory")
    AFZ_FOR_FORMAT(AFZ_STEP);
#undef AFZ_STEP
}

/* Word `index` of one lane's factors. */
template <afz_dtype Format>
AFZ_DEVICE uint32_t word_of(const float (&factors)[AFZ_DEPTH][AFZ_LANES], int lane, int index) {
    const int per_word = 4 / afz_dtype_size(Format);
    uint32_t word = 0;
    for (int i = 0; i < per_word; i++) {
        const float x = factors[index * per_word + i][lane];
        const uint32_t infinity = 0x7C | __float_as_uint(x) >> 31 << 7;
        const uint32_t code = Format == AFZ_F32    ? __float_as_uint(x)
                              : Format == AFZ_F16  ? afz_f16_from_float(x)
                              : Format == AFZ_BF16 ? afz_bf16_from_float(x)
                              : Format == AFZ_E4M3 ? afz_e4m3_from_float(x)
                              : isinf(x)           ? infinity
                                                   : afz_e5m2_from_float(x);
        word |= code << 32 / per_word * i;
    }
    return word;
}

/* A block forms 8 dot products, on the diagonal of a tile. Its four warps all form them, and
 * blocks take turns at whose result is kept. */
template <int Instruction, afz_dtype Format> __global__ void multiply_batches(afz_dots *batches) {
    if constexpr (compiled(Instruction, Format)) {
        afz_dots &dots = batches[blockIdx.x / 2];
        const int row = threadIdx.x % 32 / 4, quarter = threadIdx.x % 4;
        const int lane = blockIdx.x % 2 * columns + row;
        const float c = dots.c[lane];
        float sum[4] = {c, c, c, c};
        for (int first = 0; first < AFZ_DEPTH * afz_dtype_size(Format) / 4; first += words) {
            const int at = first + quarter;
            const uint2 a = {word_of<Format>(dots.a, lane, at),
                             word_of<Format>(dots.a, lane, at + 4)};
            const uint2 b = {word_of<Format>(dots.b, lane, at),
                             word_of<Format>(dots.b, lane, at + 4)};
            if constexpr (Instruction == AFZ_WGMMA)
                wgmma<Format>(sum, a, b);
            else
                mma_sync<Format>(sum, a, b);
        }
        const int turn = blockIdx.x / 2;
        const float upper = row % 2 ? sum[1] : sum[0], lower = row % 2 ? sum[3] : sum[2];
        if (threadIdx.x / 32 == turn % warps && quarter == row / 2)
            dots.d[lane] = turn / warps % 2 ? lower : upper;
    }
}

__global__ void list_instructions(bool *has) {
    has[threadIdx.x] = compiled(threadIdx.x / AFZ_ADDER_FORMATS, threadIdx.x % AFZ_ADDER_FORMATS);
}

AFZ_DEVICE float approximation(afz_function function, float x) {
    float y = 0;
    if (function == AFZ_EX2) y = ptx::exp2_flushed(x);
    if (function == AFZ_LG2) asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    if (function == AFZ_RCP) asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    if (function == AFZ_TANH) asm("tanh.approx.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}

/* A block for each binade. */
__global__ void sweep_binades(afz_worst *worst, afz_function function) {
    __shared__ afz_worst found[sweepers];
    afz_worst own = {0, 0, -1};
    for (uint32_t i = threadIdx.x; i < AFZ_BINADE_SIZE; i += sweepers) {
        const float x = afz_swept_input(blockIdx.x * AFZ_BINADE_SIZE + i);
        const float y = approximation(function, x);
        const double error = afz_function_error(function, y, afz_function_value(function, x));
        if (error > own.error) own.x = x, own.y = y, own.error = error;
    }
    found[threadIdx.x] = own;
    __syncthreads();
    if (threadIdx.x > 0) return;
    for (const afz_worst &other : found)
        if (other.error > own.error) own = other;
    worst[blockIdx.x] = own;
}

/* The GPU's memory for one call. It is kept, as allocating takes longer than a call. */
cudaError_t make_room(void **at, size_t bytes) {
    static void *room;
    static size_t size;
    cudaError_t status = cudaSuccess;
    if (bytes > size) {
        cudaFree(room);
        status = cudaMalloc(&room, bytes);
        size = status ? 0 : bytes;
    }
    *at = room;
    return status;
}

/* Calls `launch` on a copy of `count` values in the GPU's memory, and copies each back from its
 * byte `first` on. */
template <class Value, class Launch>
const char *on_gpu(Value *values, int count, size_t first, Launch launch) {
    const size_t size = sizeof(Value);
    void *copy = nullptr;
    cudaError_t status = make_room(&copy, size * count);
    if (!status) status = cudaMemcpy(copy, values, size * count, cudaMemcpyHostToDevice);
    if (!status) launch((Value *)copy), status = cudaGetLastError();
    if (!status)
        status = cudaMemcpy2D((char *)values + first, size, (char *)copy + first, size,
                              size - first, count, cudaMemcpyDeviceToHost);
    return status ? cudaGetErrorString(status) : nullptr;
}

template <int Instruction> auto kernel_for(int dtype) {
    void (*const kernels[])(afz_dots *) = {
        multiply_batches<Instruction, AFZ_F32>, multiply_batches<Instruction, AFZ_F16>,
        multiply_batches<Instruction, AFZ_BF16>, multiply_batches<Instruction, AFZ_E4M3>,
        multiply_batches<Instruction, AFZ_E5M2>};
    return kernels[dtype];
}

const char *multiply(const afz_target *, afz_dots *batches, int count, int instruction, int dtype) {
    const auto kernel =
        instruction == AFZ_WGMMA ? kernel_for<AFZ_WGMMA>(dtype) : kernel_for<AFZ_MMA_SYNC>(dtype);
    return on_gpu(batches, count, offsetof(afz_dots, d),
                  [&](afz_dots *copy) { kernel<<<2 * count, 32 * warps>>>(copy); });
}

const char *sweep(const afz_target *, afz_worst worst[AFZ_BINADES], afz_function function) {
    return on_gpu(worst, AFZ_BINADES, 0, [&](afz_worst *copy) {
        sweep_binades<<<AFZ_BINADES, sweepers>>>(copy, function);
    });
}

} // namespace
} // namespace afz::probe

const char *afz_target_of_gpu(afz_target *target) {
    using namespace afz::probe;
    *target = {};
    target->stride = 1;
    target->multiply = multiply;
    target->sweep = sweep;
    constexpr int count = AFZ_INSTRUCTIONS * AFZ_ADDER_FORMATS;
    return on_gpu(&target->has[0][0], count, 0,
                  [](bool *has) { list_instructions<<<1, count>>>(has); });
}
