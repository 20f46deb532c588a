/* masked_split: split keys under a dense mask and a bias, for sm_80 and later. One kernel packs the
 * mask and marks the tiles that it leaves (masked_split/survey.cu), a second attends to those alone
 * (masked_split/kernel.cuh), and a third merges the parts, if there are several (split/merge.cu).
 *
 * It meets the contract `flash`: P is rounded once to the format of Q, and all else is float32. */
#include "kernels/builtin.h"
#include "kernels/cuda/common/host.cuh"
#include "kernels/cuda/masked_split/kernel.cuh"

namespace afz::masked_split {
namespace {

enum { mma_64x64, wgmma_128x128 };

const afz_variant variants[] = {
    {"mma_64x64", {64, on_mma}}, {"wgmma_128x128", {128, on_wgmma}}, {}};

int choose(const afz_problem *p) {
    return p->nq > 64 && !card_lacks(on_wgmma) ? wgmma_128x128 : mma_64x64;
}

int bias_size(const afz_problem &p) {
    return !p.bias.data ? 0 : p.bias.dtype == AFZ_F32 ? 4 : 2;
}

/* The sizes of one launch. They follow from the shapes alone, so a captured graph serves any
 * lengths and any mask. */
struct Sizes {
    int side, parts;
    Instructions instructions;
    Sight sight = {};
    int64_t blocks, live_words;
    size_t shared_bytes, seen_bytes, part_bytes;

    explicit Sizes(const afz_problem &p) {
        constexpr int least_keys = 128; /* of a part */
        constexpr int barrier_bytes = 128;
        side = int(p.params[0]);
        instructions = Instructions(p.params[1]);
        sight.heads = p.mask.data && p.mask.stride[1] ? p.hq : 1;
        sight.query_tiles = int(tiles_in(p.nq, side));
        sight.words = int(tiles_in(p.nk, 32 * unit_keys));

        const int64_t whole_rows = int64_t(p.b) * p.hq * sight.query_tiles;
        parts = Parts::count_for(whole_rows, 128 / side * Card::current().processors,
                                 tiles_in(p.nk, least_keys));
        blocks = whole_rows * parts;
        live_words = int64_t(p.b) * sight.heads * sight.query_tiles * sight.words;
        shared_bytes = side * (5 * 2 * p.d + side * bias_size(p)) + barrier_bytes;
        seen_bytes = size_t(live_words) * 32 * side * unit_keys / 8;
        part_bytes = parts > 1 ? Parts::bytes(p, parts) : 0;
    }
};

bool in_pieces(const afz_tensor &t, int size) {
    const auto aligned = [&](int axis) { return t.stride[axis] * size % 16 == 0; };
    return uintptr_t(t.data) % 16 == 0 && aligned(0) && aligned(1) && aligned(2) &&
           t.stride[3] == 1 && t.stride[2] * size <= UINT32_MAX;
}

const char *decline(const afz_problem *p) {
    const Sizes sizes(*p);
    if (const char *reason = card_lacks(sizes.instructions)) return reason;
    if (sizes.shared_bytes > Card::current().shared_limit)
        return "its tiles do not fit in this GPU's shared memory";
    if (std::max({p->q.stride[2], p->k.stride[2], p->v.stride[2]}) > INT32_MAX)
        return "rows of Q, K or V are 2^31 elements or more apart";
    if (std::max(sizes.blocks, 4 * sizes.live_words) > most_blocks)
        return "more than 2^31 - 1 blocks";
    return Geometry::decline(*p);
}

size_t workspace_size(const afz_problem *p) {
    const Sizes sizes(*p);
    return sizes.seen_bytes + sizes.part_bytes + sizes.live_words * sizeof(uint32_t);
}

Plan plan_for(const afz_problem &p, const Sizes &sizes) {
    char *parts = (char *)p.workspace + sizes.seen_bytes;
    Plan plan = {{Scoring::of(p), Parts::at(parts, p, sizes.parts)}, sizes.sight};
    plan.sight.seen = (uint32_t *)p.workspace;
    plan.sight.live = (uint32_t *)(parts + sizes.part_bytes);
    plan.mask_in_pieces = in_pieces(p.mask, 1);
    plan.bias_size = bias_size(p);
    plan.bias_in_pieces = in_pieces(p.bias, plan.bias_size);
    return plan;
}

/* The copy engine takes a bias whose rows are its own, and counts their bytes in 32 bits. */
bool map_tensors(Plan &plan, int side) {
    const afz_problem &p = plan.p;
    plan.bias_in_bulk = p.bias.data && plan.bias_in_pieces && p.bias.stride[2] != 0 &&
                        p.nk >= side && p.nk < Geometry::longest &&
                        map_tensor(plan.bias_map, p.bias, plan.bias_size, warp_rows);
    return map_tensor(plan.k_map, p.k, 2, side) && map_tensor(plan.v_map, p.v, 2, side);
}

template <afz_dtype Format> auto kernel_for(int d, Instructions instructions) {
    if (instructions == on_wgmma)
        return d == 64 ? attend<Format, 128, 64, on_wgmma> : attend<Format, 128, 128, on_wgmma>;
    return d == 64 ? attend<Format, 64, 64, on_mma> : attend<Format, 64, 128, on_mma>;
}

int launch(const afz_problem *p, void *stream) {
    const Sizes sizes(*p);
    Plan plan = plan_for(*p, sizes);
    if (sizes.instructions == on_wgmma && !map_tensors(plan, sizes.side))
        return cudaErrorInvalidValue;
    const auto kernel = p->q.dtype == AFZ_F16 ? kernel_for<AFZ_F16>(p->d, sizes.instructions)
                                              : kernel_for<AFZ_BF16>(p->d, sizes.instructions);
    int status = survey_mask(plan, sizes.side, stream);
    if (!status)
        status =
            chain::launch(kernel, plan, sizes.blocks, 2 * sizes.side, sizes.shared_bytes, stream);
    return status || sizes.parts == 1 ? status : merge_parts(plan, stream);
}

afz_kernel declare() {
    afz_kernel kernel =
        cuda_kernel("masked_split", "Split keys under a mask and a bias; skips masked tiles");
    kernel.formats = "f16 bf16";
    kernel.features = "gqa scale causal window mask bias lse lengths query_lengths strides";
    kernel.domain = "d=64|128";
    kernel.conventions = "align=bottom-right|top-left deterministic";
    kernel.contract = "flash";
    kernel.alignment = 16;
    kernel.variants = variants;
    kernel.choose = choose;
    kernel.decline = decline;
    kernel.workspace_size = workspace_size;
    kernel.launch = launch;
    return kernel;
}

} // namespace
} // namespace afz::masked_split

const afz_kernel *afz_masked_split_kernel(int index) {
    static const afz_kernel kernel = afz::masked_split::declare();
    return index == 0 ? &kernel : nullptr;
}
