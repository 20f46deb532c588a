/* masked_split's first kernel reads the mask once, however many heads share it, and packs it into
 * bits. A warp takes one unit, and a block the eight units of one byte of Sight::live. */
#include "kernels/cuda/common/chain.cuh"
#include "kernels/cuda/common/tiles.cuh"
#include "kernels/cuda/masked_split/plan.cuh"

namespace afz::masked_split {
namespace {

constexpr int warps = 8;
constexpr int run = 16; /* four neighbouring lanes take a row's keys, in runs of so many */

/* The bits of the run from `key` on that lie in the span. */
AFZ_DEVICE uint32_t bits_in(const Span &span, int key) {
    const auto below = [&](int end) { return (1U << min(max(end - key, 0), run)) - 1; };
    return below(span.end) & ~below(span.begin);
}

/* The multiplication gathers the lowest bits of the four bytes in the top one. */
AFZ_DEVICE uint32_t bits_of(uint32_t booleans) {
    return __vsetne4(booleans, 0) * 0x01020408U >> 24;
}

AFZ_DEVICE uint32_t bits_of(const uint4 &x) {
    return bits_of(x.x) | bits_of(x.y) << 4 | bits_of(x.z) << 8 | bits_of(x.w) << 12;
}

/* Those of the `wanted` bits that the mask keeps, read one at a time. */
__device__ __noinline__ uint32_t kept_among(uint32_t wanted, const uint8_t *mask, int64_t stride) {
    uint32_t kept = 0;
    unrolled<run>([&](int i) { kept |= (wanted >> i & 1 && mask[i * stride]) << i; });
    return kept;
}

/* From this lane's runs of two rows to its bits in a fragment, which has two keys of every 8. */
AFZ_DEVICE uint32_t in_fragment_order(uint32_t upper, uint32_t lower) {
    uint32_t bits = 0;
    unrolled<4>([&](int i) {
        const uint32_t runs = __shfl_sync(whole_warp, upper | lower << run, i, 4) >> lane() % 4 * 2;
        bits |= (runs & 0x00030003 | runs >> 6 & 0x000C000C) << 4 * i;
    });
    return bits;
}

/* Sets runs[r] to what this lane's row r of the unit sees of its run. */
template <int Rows>
AFZ_DEVICE void read_unit(uint32_t (&runs)[Rows], const Plan &plan, const Work &work, int unit) {
    const afz_tensor &mask = plan.p.mask;
    const int query = work.first_query + lane() / 4, key = unit + lane() % 4 * run;
    unrolled<Rows>([&](int r) {
        const Span span = plan.geometry.band(query + 8 * r + work.diagonal, work.nk);
        runs[r] = query + 8 * r < work.nq ? bits_in(span, key) : 0;
    });
    if (!mask.data) return;

    const uint8_t *first =
        (const uint8_t *)mask.data + index_of(mask, work.entry, work.head, query, key);
    const auto row = [&](int r) { return first + 8 * r * mask.stride[2]; };
    if (plan.mask_in_pieces && unit + unit_keys <= work.nk) {
        uint4 pieces[Rows] = {};
        unrolled<Rows>([&](int r) {
            if (runs[r]) pieces[r] = __ldcs((const uint4 *)row(r));
        });
        unrolled<Rows>([&](int r) { runs[r] &= bits_of(pieces[r]); });
    } else {
        unrolled<Rows>([&](int r) {
            if (runs[r]) runs[r] = kept_among(runs[r], row(r), mask.stride[3]);
        });
    }
}

template <int Side>
__global__ void __launch_bounds__(32 * warps, 3) survey(const __grid_constant__ Plan plan) {
    __shared__ bool lives[warps];
    const Sight &sight = plan.sight;
    const unsigned bytes = 4 * sight.words, strip = blockIdx.x / bytes;
    const unsigned head = strip / sight.query_tiles, warp = threadIdx.x / 32;
    chain::wait_for_previous();
    chain::let_next_start();

    const Work work =
        work_at(plan.p, head / sight.heads, head % sight.heads, strip % sight.query_tiles * Side);
    uint32_t runs[Side / 8], any = 0;
    read_unit(runs, plan, work, (blockIdx.x % bytes * warps + warp) * unit_keys);
    unrolled<Side / 8>([&](int r) { any |= runs[r]; });
    const bool live = __any_sync(whole_warp, any);
    if (lane() == 0) lives[warp] = live;
    __syncthreads();

    constexpr int units = Side / unit_keys;
    const auto in_live_tile = [&](int unit) { return lives[unit] || lives[unit ^ (units - 1)]; };
    uint32_t *seen = sight.seen + (int64_t(blockIdx.x) * warps + warp) * 2 * Side + lane();
    if (in_live_tile(warp))
        unrolled<Side / warp_rows>(
            [&](int w) { seen[32 * w] = in_fragment_order(runs[2 * w], runs[2 * w + 1]); });
    const bool first = lane() < warps && lane() % units == 0;
    const uint32_t byte = __ballot_sync(whole_warp, first && in_live_tile(lane()));
    if (threadIdx.x == 0) ((uint8_t *)sight.live)[blockIdx.x] = uint8_t(byte);
}

} // namespace

cudaError_t survey_mask(const Plan &plan, int side, void *stream) {
    const Sight &sight = plan.sight;
    const int64_t blocks = int64_t(plan.p.b) * sight.heads * sight.query_tiles * sight.words * 4;
    return chain::launch(side == 64 ? survey<64> : survey<128>, plan, blocks, 32 * warps, 0,
                         stream);
}

} // namespace afz::masked_split
