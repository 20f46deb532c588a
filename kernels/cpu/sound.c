/* Kernels that are right, each in its own way. None may ever be blamed. */
#include "kernels/builtin.h"
#include "kernels/cpu/loop.h"
#include "kernels/cpu/words.h"

#include <stdlib.h>

#define SOUND(NAME, SUMMARY) AFZ_LOOP_KERNEL("sound/" NAME, SUMMARY)
#define ALLOWANCE(NAME, SUMMARY) AFZ_LOOP_KERNEL("allowance/" NAME, SUMMARY)

static const afz_variant tile_sizes[] = {{"16", {16}}, {"32", {32}}, {"128", {128}}, {NULL, {0}}};

static int choose_tile(const afz_problem *problem) {
    return problem->d > 256 ? 0 : problem->d > 128 ? 1 : 2;
}

static const afz_kernel kernels[] = {
    {SOUND("forward", "online softmax, first tile to last; a variant for each tile size"),
     .formats = WIDE, .features = EVERYTHING,
     .conventions = "align=bottom-right|top-left alibi=absolute|signed deterministic "
                    "batch_invariant",
     .variants = tile_sizes, .choose = choose_tile, AFZ_RECIPE(.order = AFZ_FORWARD)},
    {SOUND("backward", "last tile to first, with the conventions of FlashAttention 2"),
     .formats = HALF, .features = PLAIN " softcap alibi lengths query_lengths",
     .domain = "layout=bshd d=8..256:8",
     .conventions = "empty_lse=+inf deterministic batch_invariant", .alignment = 16,
     AFZ_RECIPE(.tile = 128, .order = AFZ_BACKWARD, .empty_lse_positive = true)},
    {SOUND("shuffled", "tiles of 48 keys in a shuffled order, in float32"), .formats = WIDE,
     .features = EVERYTHING,
     .conventions = "align=top-left window=exclusive alibi=signed deterministic "
                    "batch_invariant",
     .contract = "f32",
     AFZ_RECIPE(.tile = 48, .order = AFZ_SHUFFLED, .exclusive_window = true, .p = AFZ_P_F32)},
    {SOUND("two_pass", "the maximum and the sum first, then the output; an empty row is NaN"),
     .formats = WIDE, .features = MASKED " chunk first_keys sinks lengths",
     .conventions = "empty_rows=any deterministic batch_invariant",
     AFZ_RECIPE(.two_pass = true, .empty_rows_nan = true)},
    {SOUND("eager", "rounds as unfused attention does: the scores, and P once it is normalised"),
     .formats = WIDE " " BYTE, .features = EVERYTHING " kv_dtype", .conventions = EVERY_MEANING,
     .contract = "flash rounded_scores normalised_p",
     AFZ_RECIPE(.two_pass = true, .rounded_scores = true, .normalised_p = true)},
    {SOUND("split_lse", "up to 8 planned parts merged by LSE, with the conventions of FlashInfer"),
     .formats = HALF, .features = SERVING " alibi mask packed kv_dtype",
     .conventions = "lse=base2 alibi=signed table=csr descale=head deterministic "
                    "batch_invariant",
     .contract = "flash splits=8", .prepare = afz_loop_plan, .release = free,
     AFZ_RECIPE(.tile = 32, .splits = 8, .merge_by_lse = true, .lse_base2 = true)},
    {SOUND("split_reset", "3 parts merged by maximum and sum; the last to arrive resets the count"),
     .formats = WIDE, .features = EVERYTHING, .conventions = "deterministic batch_invariant",
     .contract = "f32", .workspace_policy = AFZ_WORKSPACE_ZERO_FIRST,
     AFZ_RECIPE(.tile = 16, .splits = 3, .arrival = AFZ_COUNTED_AND_RESET, .p = AFZ_P_F32)},
    {SOUND("split_cleared", "5 parts, each walked backward, counted in a cleared workspace"),
     .formats = HALF, .features = MASKED " sinks lengths",
     .conventions = "deterministic batch_invariant", .workspace_policy = AFZ_WORKSPACE_ZERO_EACH,
     AFZ_RECIPE(.tile = 32, .order = AFZ_BACKWARD, .splits = 5, .arrival = AFZ_COUNTED)},
    {SOUND("whole_tiles", "reads a cache's tail to the end of the tile, and masks it afterwards"),
     .formats = HALF, .features = SERVING " chunk kv_dtype",
     .conventions = "tail=finite table=dense|csr descale=tensor|head|batch deterministic "
                    "batch_invariant",
     AFZ_RECIPE(.reads_tail = true)},
    {SOUND("split_window", "8 queries at the end of a paged cache, under a two-sided window"),
     .formats = "f16", .features = "gqa window lengths paged lse",
     .domain = "hq=8 hkv=2 nq=8 d=64|128 window=2047,2047 page=16..256",
     .conventions = "deterministic batch_invariant", .contract = "f32 splits=16",
     AFZ_RECIPE(.tile = 128, .splits = 16, .merge_by_lse = true, .p = AFZ_P_F32)},
    {SOUND("flash8", "P times 256 in 8 bits, and Hopper's narrow accumulator"), .formats = BYTE,
     .features = PLAIN " softcap dv lengths paged out_dtype",
     .conventions = "descale=batch deterministic batch_invariant", .contract = "flash8 p_scale=256",
     AFZ_RECIPE(.tile = 128, .product = afz_product_hopper8, .p_scale = 256)},
    {SOUND("flash8_plain", "P in 8 bits as it is, summed in float32"), .formats = BYTE,
     .features = MASKED " sinks", .conventions = "deterministic batch_invariant",
     .contract = "flash8", AFZ_RECIPE(.tile = 32, .order = AFZ_BACKWARD)},

    /* Each of these needs its allowance: under its preset alone, it fails. */
    {ALLOWANCE("scaled_q", "rounds Q times the scale to Q's format"), .formats = HALF,
     .features = MASKED " out_dtype", .contract = "f32 scaled_q",
     AFZ_RECIPE(.scaled_q = true, .p = AFZ_P_F32)},
    {ALLOWANCE("rounded_scores", "keeps its scores in 16 bits"), .formats = WIDE,
     .features = MASKED " alibi out_dtype", .contract = "f32 rounded_scores",
     AFZ_RECIPE(.rounded_scores = true, .p = AFZ_P_F32)},
    {ALLOWANCE("tf32", "cuts the operands of both products to tf32"), .formats = "f32",
     .features = MASKED " out_dtype", .contract = "f32 tf32",
     AFZ_RECIPE(.product = afz_product_tf32, .p = AFZ_P_F32)},
    {ALLOWANCE("tf32x3", "forms both products in three passes of tf32"), .formats = "f32",
     .features = MASKED " out_dtype", .contract = "f32 tf32x3",
     AFZ_RECIPE(.product = afz_product_tf32x3, .p = AFZ_P_F32)},
    {ALLOWANCE("rounded_sum", "sums the denominator from the rounded P"), .formats = HALF,
     .features = MASKED " sinks out_dtype", .contract = "flash rounded_sum",
     AFZ_RECIPE(.rounded_sum = true)},
    {ALLOWANCE("normalised_p", "divides P by the denominator before rounding it"), .formats = HALF,
     .features = MASKED " out_dtype", .contract = "flash normalised_p",
     AFZ_RECIPE(.two_pass = true, .normalised_p = true)},
    {ALLOWANCE("p", "rounds P to bf16"), .formats = WIDE, .features = MASKED " sinks out_dtype",
     .contract = "f32 p=bf16", AFZ_RECIPE(.p = AFZ_P_BF16)},
    {ALLOWANCE("v", "rounds V to bf16"), .formats = WIDE, .features = MASKED " sinks out_dtype",
     .contract = "f32 v=bf16", AFZ_RECIPE(.v = AFZ_BF16, .p = AFZ_P_F32)},
    {ALLOWANCE("alibi_by_key", "adds the slope times the key's index, and corrects the LSE"),
     .formats = WIDE, .features = PLAIN " alibi softcap lengths out_dtype",
     .conventions = "alibi=signed", .contract = "f32 alibi_by_key",
     AFZ_RECIPE(.alibi_by_key = true, .p = AFZ_P_F32)},
    {ALLOWANCE("fused_rescale", "rescales at every tile, by a factor from a fused multiply-add"),
     .formats = WIDE, .features = PLAIN " lengths out_dtype",
     .contract = "f32 fused_rescale max_score=1000",
     AFZ_RECIPE(.tile = 16, .fused_rescale = true, .p = AFZ_P_F32)},
    {ALLOWANCE("partials", "keeps the outputs of 4 parts in bf16"), .formats = WIDE,
     .features = MASKED " sinks out_dtype", .contract = "f32 partials=bf16 splits=4",
     AFZ_RECIPE(.tile = 32, .splits = 4, .merge_by_lse = true, .partials = AFZ_BF16,
                .p = AFZ_P_F32)},
    {ALLOWANCE("accumulator", "accumulates the output in bf16"), .formats = WIDE,
     .features = MASKED " out_dtype", .contract = "f32 accumulator=bf16",
     AFZ_RECIPE(.tile = 16, .accumulator = AFZ_BF16, .p = AFZ_P_F32)},
    {ALLOWANCE("poly_exp", "computes exponentials with a cubic"), .formats = WIDE,
     .features = MASKED " sinks out_dtype", .contract = "f32 poly_exp",
     AFZ_RECIPE(.poly_exp = true, .p = AFZ_P_F32)},
    {ALLOWANCE("tanh_approx", "keeps 11 bits of the tanh of a soft cap"), .formats = WIDE,
     .features = MASKED " out_dtype", .contract = "f32 tanh_approx",
     AFZ_RECIPE(.tanh_approx = true, .p = AFZ_P_F32)},
    {ALLOWANCE("flush", "flushes subnormal inputs, weights and outputs to zero"), .formats = WIDE,
     .features = MASKED " out_dtype", .contract = "flash flush", AFZ_RECIPE(.flush = true)},
};

const afz_kernel *afz_sound_kernel(int index) {
    return index >= 0 && (size_t)index < sizeof kernels / sizeof *kernels ? &kernels[index] : NULL;
}
