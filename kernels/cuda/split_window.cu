/* split_window: a few queries at the end of a paged cache, under a window. One kernel reduces each
 * part of the window (split_window/kernel.cuh), and a second merges the parts (split/merge.cu).
 *
 * It meets the contract `flash p=f32`: only Q K^T may run on tensor cores. P, its product with V
 * and the parts stay in float32. */
#include "kernels/builtin.h"
#include "kernels/cuda/common/host.cuh"
#include "kernels/cuda/split_window/kernel.cuh"

namespace afz::split_window {
namespace {

enum { on_mma, on_fma };

const afz_variant variants[] = {{"mma", {on_mma}}, {"fma", {on_fma}}, {}};

int64_t row_tiles(const afz_problem &p) {
    return tiles_in(int64_t(p.nq) * (p.hq / p.hkv), tile_rows);
}

int64_t blocks_of_a_part(const afz_problem &p) {
    return int64_t(p.b) * p.hkv * row_tiles(p);
}

/* It follows from the shapes alone, so a captured graph serves any lengths. */
int part_count(const afz_problem &p) {
    constexpr int blocks_per_processor = 3;
    const Geometry geometry = Geometry::of(p);
    const int reach = p.nq + (p.top_left ? geometry.right : geometry.left);
    return Parts::count_for(blocks_of_a_part(p), blocks_per_processor * Card::current().processors,
                            tiles_in(std::min(reach, p.nk), tile_keys));
}

const char *decline(const afz_problem *p) {
    const bool mma = p->params[0] == on_mma;
    const int oldest = mma ? MmaQueries<64>::oldest_sm : FmaQueries<64>::oldest_sm;
    if (const char *reason = Card::current().lacks(oldest)) return reason;
    return Parts::rows(*p) > Geometry::unbounded ? "more than 2^30 rows" : Geometry::decline(*p);
}

size_t workspace_size(const afz_problem *p) {
    return Parts::bytes(*p, part_count(*p));
}

template <int D> auto kernel_for(const int64_t *params) {
    return params[0] == on_mma ? reduce<D, MmaQueries<D>> : reduce<D, FmaQueries<D>>;
}

int launch(const afz_problem *p, void *stream) {
    const Plan plan = {{Scoring::of(*p), Parts::at(p->workspace, *p, part_count(*p))},
                       p->nq * (p->hq / p->hkv),
                       int(row_tiles(*p)),
                       Divisor::of(p->nq),
                       Divisor::of(p->page_size ? p->page_size : p->nk)};
    const auto kernel = p->d == 64 ? kernel_for<64>(p->params) : kernel_for<128>(p->params);
    const int64_t blocks = blocks_of_a_part(*p) * plan.parts.count;
    const int status = chain::launch(kernel, plan, blocks, 32 * warps, 0, stream);
    return status ? status : merge_parts(plan, stream);
}

afz_kernel declare() {
    afz_kernel kernel =
        cuda_kernel("split_window", "A few queries over a split window, with P in float32");
    kernel.formats = "f16";
    kernel.features = "gqa scale causal window lse lengths query_lengths paged strides";
    kernel.domain = "nq=0..64 d=64|128";
    kernel.conventions = "align=bottom-right|top-left table=dense|csr deterministic";
    kernel.contract = "flash p=f32";
    kernel.alignment = 16;
    kernel.variants = variants;
    kernel.decline = decline;
    kernel.workspace_size = workspace_size;
    kernel.launch = launch;
    return kernel;
}

} // namespace
} // namespace afz::split_window

const afz_kernel *afz_split_window_kernel(int index) {
    static const afz_kernel kernel = afz::split_window::declare();
    return index == 0 ? &kernel : nullptr;
}
