/* gqa_decode: low-latency decode on thread-block clusters, for sm_90 and later. This file declares
 * it and picks a cluster's size; gqa_decode/kernel.cuh divides the keys, and decode/sweep.cuh has
 * the main loop.
 *
 * It meets the contract `flash`: an 8-bit cache is widened exactly, partial results stay in
 * float32, and P is rounded once to the format of Q. */
#include "kernels/builtin.h"
#include "kernels/cuda/common/card.cuh"
#include "kernels/cuda/common/host.cuh"
#include "kernels/cuda/gqa_decode/plan.cuh"

namespace afz::gqa_decode {
namespace {

/* The blocks of a cluster, rising. */
const afz_variant variants[] = {
    {"cluster1", {1}}, {"cluster2", {2}},   {"cluster4", {4}},   {"cluster6", {6}},
    {"cluster8", {8}}, {"cluster12", {12}}, {"cluster16", {16}}, {}};

Entry entry_for(const afz_problem &p) {
    return p.q.dtype == AFZ_F16 ? f16_entry(p) : bf16_entry(p);
}

double clusters_for(const afz_problem &p) {
    return double(p.b) * p.hkv * tiles_in(int64_t(p.nq) * (p.hq / p.hkv), tile_rows);
}

struct Launch {
    Entry entry;
    cudaLaunchAttribute attributes[2] = {};
    cudaLaunchConfig_t config;

    Launch(const afz_problem &p, int blocks, cudaStream_t stream = nullptr) : entry(entry_for(p)) {
        cudaFuncSetAttribute(entry.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             entry.shared_bytes);
        cudaFuncSetAttribute(entry.kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
        attributes[0].id = cudaLaunchAttributeClusterDimension;
        attributes[0].val.clusterDim = {unsigned(blocks), 1, 1};
        attributes[1].id = cudaLaunchAttributeProgrammaticStreamSerialization;
        attributes[1].val.programmaticStreamSerializationAllowed = 1;
        const unsigned grid = unsigned(clusters_for(p)) * blocks;
        config = {dim3(grid), dim3(entry.threads), size_t(entry.shared_bytes),
                  stream,     attributes,          2};
    }
};

const char *obstacle(const afz_problem &p, int blocks) {
    if (const char *reason = Card::current().lacks(oldest_sm)) return reason;
    if (const char *reason = decode::Plan::decline(p, tile_rows)) return reason;
    if (clusters_for(p) * blocks > most_blocks) return "more than 2^31 - 1 blocks";
    const Launch launch(p, blocks);
    int at_once = 0;
    cudaOccupancyMaxActiveClusters(&at_once, launch.entry.kernel, &launch.config);
    return cudaGetLastError() == cudaSuccess && at_once > 0
               ? nullptr
               : "this GPU cannot run a cluster of that many blocks";
}

/* Clusters grow until a block has only one turn at its keys, or about three processors in four have
 * work. That many keep memory busy, and larger clusters would come to share processors. */
int choose(const afz_problem *p) {
    constexpr double slack = 1.4; /* a block's keys, over a processor's fair share */
    const double fewest_keys = entry_for(*p).step;
    const double in_sight = p->window_left < 0 ? p->nk : double(p->window_left) + p->nq;
    double all = 0, longest = 0;
    for (int entry = 0; entry < p->b; entry++) {
        const double keys = std::min<double>(p->host_k_lengths[entry], in_sight);
        all += keys;
        longest = std::max(longest, keys);
    }
    const double fair = all / p->b * clusters_for(*p) / Card::current().processors;
    int chosen = 0;
    while (variants[chosen + 1].name &&
           longest > variants[chosen].params[0] * std::max(slack * fair, fewest_keys) &&
           !obstacle(*p, int(variants[chosen + 1].params[0])))
        chosen++;
    return chosen;
}

const char *decline(const afz_problem *p) {
    return obstacle(*p, int(p->params[0]));
}

/* Reading a length would hold up the first keys for a whole trip to memory, so lengths that say
 * nothing are dropped. */
const int32_t *unless_full(const int32_t *lengths, const int32_t *on_host, int entries, int full) {
    return std::count(on_host, on_host + entries, full) == entries ? nullptr : lengths;
}

int launch(const afz_problem *p, void *stream) {
    Plan plan = {decode::Plan::of(*p, tile_rows), int(p->params[0])};
    plan.p.q_lengths = unless_full(p->q_lengths, p->host_q_lengths, p->b, p->nq);
    plan.p.k_lengths = unless_full(p->k_lengths, p->host_k_lengths, p->b, p->nk);
    plan.has_tables =
        plan.p.q_lengths || plan.p.k_lengths || p->cu_seqlens_q || p->cu_seqlens_k || p->page_size;
    const Launch launch(*p, plan.blocks, cudaStream_t(stream));
    cudaLaunchKernelEx(&launch.config, launch.entry.kernel, plan);
    return cudaGetLastError();
}

afz_kernel declare() {
    afz_kernel kernel =
        cuda_kernel("gqa_decode", "Low-latency decode on block clusters, from sm_90");
    kernel.formats = "f16 bf16";
    kernel.features =
        "gqa scale causal window softcap sinks lse lengths query_lengths packed paged "
        "kv_dtype out_dtype strides";
    kernel.domain = "d=64|128 nq=0..16";
    kernel.conventions =
        "align=bottom-right|top-left table=dense|csr descale=tensor|head|batch deterministic";
    kernel.contract = "flash";
    kernel.alignment = 16;
    kernel.variants = variants;
    kernel.choose = choose;
    kernel.decline = decline;
    kernel.launch = launch;
    return kernel;
}

} // namespace
} // namespace afz::gqa_decode

const afz_kernel *afz_gqa_decode_kernel(int index) {
    static const afz_kernel kernel = afz::gqa_decode::declare();
    return index == 0 ? &kernel : nullptr;
}
