/* lean: stream-K attention in one launch, for sm_80 and later. This file declares it and sizes its
 * grid; lean/kernel.cuh shares out the work, and decode/sweep.cuh has the main loop.
 *
 * It meets the contract `flash`: partial results stay in float32, and P is rounded once to the
 * format of Q. Where a row is cut depends on the whole batch and on the GPU, but not on timing. */
#include "kernels/builtin.h"
#include "kernels/cuda/common/card.cuh"
#include "kernels/cuda/common/host.cuh"
#include "kernels/cuda/lean/plan.cuh"

namespace afz::lean {
namespace {

enum { rows16, rows64, crowded };

/* The rows of a tile, and how many times over the blocks fill the GPU. */
const afz_variant variants[] = {{"rows16", {16, 1}}, {"rows64", {64, 1}}, {"crowded", {16, 8}}, {}};

struct Launch {
    Entry entry;
    Plan plan;
    int blocks;
    size_t flag_bytes, partial_bytes;

    Launch(const afz_problem &p, const int64_t *params) {
        const int rows = int(params[0]);
        entry = p.q.dtype == AFZ_F16 ? f16_entry(rows, p.d) : bf16_entry(rows, p.d);
        plan = {decode::Plan::of(p, rows)};
        plan.toll = 3;

        /* One block merges a tile's parts, so their number is held to about twice their length. */
        const int64_t longest = plan.toll + tiles_in(p.nk, entry.step);
        plan.least_share = plan.toll + int(std::sqrt(longest / 2));
        const double most_shares =
            double(p.b) * p.hkv * plan.row_tiles * longest / plan.least_share;
        const double places = Card::current().processors * entry.blocks_per_processor;
        blocks = int(std::min(places * params[1], std::ceil(most_shares)));

        flag_bytes = tiles_in(sizeof(unsigned) * (1 + blocks), 128) * 128;
        partial_bytes = sizeof(float) * blocks * rows * decode::partial_floats(p.d);
        plan.tickets = (unsigned *)p.workspace;
        plan.flags = plan.tickets + 1;
        plan.partials = (float *)((char *)p.workspace + flag_bytes);
    }
};

int choose(const afz_problem *p) {
    return int64_t(p->nq) * (p->hq / p->hkv) <= 16 ? rows16 : rows64;
}

const char *decline(const afz_problem *p) {
    if (const char *reason = Card::current().lacks(oldest_sm)) return reason;
    return decode::Plan::decline(*p, int(p->params[0]));
}

size_t workspace_size(const afz_problem *p) {
    const Launch launch(*p, p->params);
    return launch.flag_bytes + launch.partial_bytes;
}

int launch(const afz_problem *p, void *stream) {
    const Launch launch(*p, p->params);
    const Entry &entry = launch.entry;
    return start_kernel(entry.kernel, launch.plan, launch.blocks, entry.threads, entry.shared_bytes,
                        stream);
}

afz_kernel declare() {
    afz_kernel kernel =
        cuda_kernel("lean", "Stream-K: persistent blocks share all key tiles evenly");
    kernel.formats = "f16 bf16";
    kernel.features =
        "gqa scale causal window softcap sinks lse lengths query_lengths packed paged "
        "out_dtype strides";
    kernel.domain = "d=16|64|128";
    kernel.conventions = "align=bottom-right|top-left table=dense|csr deterministic";
    kernel.contract = "flash";
    kernel.alignment = 16;
    kernel.workspace_policy = AFZ_WORKSPACE_ZERO_FIRST;
    kernel.variants = variants;
    kernel.choose = choose;
    kernel.decline = decline;
    kernel.workspace_size = workspace_size;
    kernel.launch = launch;
    return kernel;
}

} // namespace
} // namespace afz::lean

const afz_kernel *afz_lean_kernel(int index) {
    static const afz_kernel kernel = afz::lean::declare();
    return index == 0 ? &kernel : nullptr;
}
