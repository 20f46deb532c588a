/* flash_mma: tiled online softmax on mma.sync, for sm_80 and later. This file declares it and picks
 * a compiled shape for each problem; flash_mma/kernel.cuh has the main loop.
 *
 * It meets the contract `flash`: scores, maximum, denominator and accumulator are float32, and P is
 * rounded once to the format of Q. A row's bits depend on the size of the key tile, and on nothing
 * else that is chosen here. */
#include "kernels/builtin.h"
#include "kernels/cuda/common/card.cuh"
#include "kernels/cuda/common/host.cuh"
#include "kernels/cuda/flash_mma/plan.cuh"

namespace afz::flash_mma {
namespace {

enum { tile_128x64, tile_128x128, tile_64x64 };

const afz_variant variants[] = {
    {"128x64", {128, 64}}, {"128x128", {128, 128}}, {"64x64", {64, 64}}, {}};

bool is_plain(const afz_problem &p) {
    const auto near = [](const afz_tensor &t) { return uint64_t(t.stride[2]) <= INT32_MAX; };
    return (p.d == 64 || p.d == 128) && p.dv == p.d && !Scoring::must_form(p) && !p.mask.data &&
           p.chunk == 0 && p.first_keys == 0 && p.page_size == 0 && p.out.dtype == p.q.dtype &&
           near(p.q) && near(p.k) && near(p.v);
}

/* The shape with the variant's tile that fits this GPU and cuts V into fewest slices, or -1. */
int shape_for(const afz_problem &p, const int64_t *tile) {
    const bool plain = is_plain(p);
    const size_t limit = Card::current().shared_limit;
    int best = -1;
    for (int i = 0; i < shape_count; i++) {
        const Shape &shape = shapes[i];
        if (shape.queries != tile[0] || shape.keys != tile[1] || shape.plain != plain) continue;
        if (shape.shared_bytes(p.d) > limit || (plain && shape.slice != p.d)) continue;
        best = i;
        if (shape.slice >= p.dv) break;
    }
    return best;
}

Plan plan_for(const afz_problem &p, const Shape &shape) {
    Plan plan = {Scoring::of(p)};
    plan.query_tiles = int(tiles_in(p.nq, shape.queries));
    plan.slices = int(tiles_in(p.dv, shape.slice));
    plan.heads_together = p.causal ? 64 : 1;
    return plan;
}

double blocks_for(const afz_problem &p, const Shape &shape) {
    return double(p.b) * p.hq * tiles_in(p.nq, shape.queries) * tiles_in(p.dv, shape.slice);
}

/* The key tile follows from the head sizes alone, so a batch does not change its entries' bits. */
int choose(const afz_problem *p) {
    if (p->d <= 64 && p->dv <= 64) return tile_128x128;
    constexpr int enough_blocks = 128; /* about one for each processor of a large GPU */
    const bool fills_gpu = double(p->b) * p->hq * tiles_in(p->nq, 128) >= enough_blocks;
    return p->d <= 192 && p->dv <= 128 && p->nq > 64 && fills_gpu ? tile_128x64 : tile_64x64;
}

const char *decline(const afz_problem *p) {
    if (const char *reason = Card::current().lacks(oldest_sm)) return reason;
    const int shape = shape_for(*p, p->params);
    if (shape < 0) return "tiles of this head size do not fit in this GPU's shared memory";
    if (blocks_for(*p, shapes[shape]) > most_blocks) return "more than 2^31 - 1 blocks";
    return Geometry::decline(*p);
}

int launch(const afz_problem *p, void *stream) {
    const int index = shape_for(*p, p->params);
    const Shape &shape = shapes[index];
    const Entry kernel = p->q.dtype == AFZ_F16 ? f16_entry(index) : bf16_entry(index);
    return start_kernel(kernel, plan_for(*p, shape), unsigned(blocks_for(*p, shape)),
                        32 * shape.warps, shape.shared_bytes(p->d), stream);
}

afz_kernel declare() {
    afz_kernel kernel = cuda_kernel("flash_mma", "Tiled online softmax on mma.sync, from sm_80");
    kernel.formats = "f16 bf16";
    kernel.features = "gqa scale causal window chunk first_keys mask bias softcap alibi sinks lse "
                      "dv lengths query_lengths packed paged out_dtype strides";
    kernel.domain = "d=8..576:8 dv=8..576:8";
    kernel.conventions = "align=bottom-right|top-left alibi=absolute|signed table=dense|csr "
                         "deterministic batch_invariant";
    kernel.contract = "flash";
    kernel.alignment = 16;
    kernel.variants = variants;
    kernel.choose = choose;
    kernel.decline = decline;
    kernel.launch = launch;
    return kernel;
}

} // namespace
} // namespace afz::flash_mma

const afz_kernel *afz_flash_mma_kernel(int index) {
    static const afz_kernel kernel = afz::flash_mma::declare();
    return index == 0 ? &kernel : nullptr;
}
