#include "kernels/cuda/flash_wgmma/launch.cuh"

#include <algorithm>
#include <cmath>

#include "kernels/cuda/common/card.cuh"

namespace afz::flash_wgmma {
namespace {

constexpr int hopper = 90;
constexpr size_t ticket_bytes = 256;

bool is_narrow(const afz_problem &p) {
    return p.q.dtype == AFZ_E4M3;
}

int element_bytes(const afz_problem &p) {
    return is_narrow(p) ? 1 : 2;
}

Compiled shape_for(const afz_problem &p, bool promotes) {
    if (is_narrow(p)) return e4m3_compiled(p.d, promotes);
    return p.q.dtype == AFZ_F16 ? f16_compiled(p.d) : bf16_compiled(p.d);
}

/* Tasks of unequal length end together best if many heads take turns, but those heads' K and V
 * must stay in the L2 cache. */
unsigned heads_together(const afz_problem &p) {
    constexpr int64_t cached_bytes = 16 << 20;
    if (!p.causal && p.window_right < 0) return 1;
    const int64_t key_heads = cached_bytes / (int64_t(2) * p.nk * p.d * element_bytes(p));
    const int64_t heads = std::max<int64_t>(key_heads, 1) * (p.hq / p.hkv);
    return unsigned(std::min(heads, int64_t(p.b) * p.hq));
}

/* The driver is looked up, since linking it would stop the program where there is none. */
auto find_encoder() {
    void *found = nullptr;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &found, 12000, cudaEnableDefault);
    return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(found);
}

/* Describes a tensor to the copy engine, with a box of one panel of `rows` rows. */
bool describe(CUtensorMap &map, const afz_problem &p, const afz_tensor &t, int rows) {
    static const auto encode = find_encoder();
    const cuuint32_t row_bytes = p.d * element_bytes(p);
    cuuint64_t sizes[4] = {row_bytes}, strides[3];
    for (int i = 0; i < 3; i++) {
        const int axis = 2 - i;
        const bool single = t.shape[axis] <= 1 || t.stride[axis] == 0;
        sizes[i + 1] = single ? 1 : t.shape[axis];
        strides[i] = single ? row_bytes : t.stride[axis] * element_bytes(p);
    }
    const cuuint32_t width = std::min<cuuint32_t>(row_bytes, widest_panel);
    const cuuint32_t box[] = {width, cuuint32_t(rows), 1, 1}, steps[] = {1, 1, 1, 1};
    return encode && encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT8, 4, t.data, sizes, strides, box,
                            steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                            width == 128 ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B,
                            CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                            CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

} // namespace

Launch::Launch(const afz_problem &p, bool promotes) : shape(shape_for(p, promotes)) {
    plan.p = p;
    plan.geometry = Geometry::of(p);
    plan.scale_log2 = float(p.scale * M_LOG2E);
    /* The contract's p_scale=64. Its lagging_max may reach 256 times that, but e4m3 ends at 448. */
    plan.lift = 6;
    plan.ceiling = is_narrow(p) ? 8.8F : 14;
    plan.query_tiles = unsigned(tiles_in(p.nq, shape.queries));
    plan.tasks = unsigned(task_count());
    plan.heads_together = heads_together(p);
    plan.head_tiles =
        p.cu_seqlens_k ? p.v.shape[2] / shape.keys + p.b : p.b * tiles_in(p.nk, shape.keys);
    blocks = std::min<unsigned>(plan.tasks, Card::current().processors);

    char *const after_ticket = (char *)p.workspace + ticket_bytes;
    plan.ticket = (unsigned *)p.workspace;
    workspace_bytes = ticket_bytes;
    if (is_narrow(p)) {
        plan.transposed = (uint4 *)after_ticket;
        workspace_bytes += transposed_bytes();
    } else if (promotes && tiles_in(p.nk, shape.keys) > spill_keys / shape.keys) {
        plan.spilled = (float4 *)after_ticket;
        workspace_bytes +=
            sizeof(float4) * blocks * (shape.threads - group_threads) * (p.d / 8 + 1);
    }
}

int64_t Launch::task_count() const {
    return int64_t(plan.p.b) * plan.p.hq * plan.query_tiles;
}

size_t Launch::transposed_bytes() const {
    return size_t(plan.p.hkv) * plan.head_tiles * shape.keys * plan.p.d;
}

const char *Launch::decline() const {
    if (const char *reason = Card::current().lacks(hopper, hopper)) return reason;
    cudaFuncAttributes code = {};
    cudaFuncGetAttributes(&code, shape.kernel);
    if (code.maxThreadsPerBlock < shape.threads)
        return "this build holds no code for sm_90a: build with AFZ_SM=90";
    if (task_count() > most_blocks) return "more than 2^31 - 1 tiles of queries";
    return Geometry::decline(plan.p);
}

cudaError_t Launch::attend(cudaStream_t stream) {
    const afz_problem &p = plan.p;
    if (!describe(plan.q, p, p.q, group_rows) || !describe(plan.k, p, p.k, shape.keys) ||
        !describe(plan.v, p, p.v, shape.keys))
        return cudaErrorInvalidValue;
    cudaFuncSetAttribute(shape.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                         shape.shared_bytes);
    shape.kernel<<<blocks, shape.threads, shape.shared_bytes, stream>>>(plan);
    return cudaGetLastError();
}

} // namespace afz::flash_wgmma
