#include "kernels/cuda/flash_wgmma/launch.cuh"

#include <algorithm>
#include <cmath>

#include "kernels/cuda/common/card.cuh"
#include "kernels/cuda/common/host.cuh"
#include "kernels/cuda/common/tensor_map.cuh"

namespace afz::flash_wgmma {
namespace {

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
    if (const char *reason = Card::current().lacks_wgmma()) return reason;
    if (task_count() > most_blocks) return "more than 2^31 - 1 tiles of queries";
    return Geometry::decline(plan.p);
}

cudaError_t Launch::attend(cudaStream_t stream) {
    const afz_problem &p = plan.p;
    if (!map_tensor(plan.q, p.q, element_bytes(p), group_rows) ||
        !map_tensor(plan.k, p.k, element_bytes(p), shape.keys) ||
        !map_tensor(plan.v, p.v, element_bytes(p), shape.keys))
        return cudaErrorInvalidValue;
    return start_kernel(shape.kernel, plan, blocks, shape.threads, shape.shared_bytes, stream);
}

} // namespace afz::flash_wgmma
