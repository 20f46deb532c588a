/* The CPU kernels that have a backward pass: sound ones, and ones with a fault in that pass alone.
 */
#include "kernels/builtin.h"
#include "kernels/cpu/backward.h"
#include "kernels/cpu/words.h"

#define KERNEL(NAME, SUMMARY)                                                                      \
    .version = AFZ_INTERFACE_VERSION, .size = sizeof(afz_kernel), .name = (NAME),                  \
    .summary = (SUMMARY), .workspace_size = afz_backward_workspace_size,                           \
    .launch = afz_loop_launch, .backward = afz_backward_launch
#define PLANTED(NAME, SUMMARY) KERNEL("planted/bwd_" NAME, SUMMARY), .formats = HALF
#define RECIPE(...) .context = (&(const afz_backward_recipe){__VA_ARGS__})

static const afz_kernel kernels[] = {
    {KERNEL("cpu_flash_bwd", "both passes, with flash_bwd's roundings; every feature"),
     .formats = WIDE, .features = EVERYTHING " kv_dtype grad", .conventions = EVERY_MEANING,
     RECIPE(.fault = BACKWARD_SOUND)},
    {KERNEL("sound/grad_f32", "both passes in float32, with an LSE in base 2"),
     .formats = WIDE " " BYTE, .features = EVERYTHING " kv_dtype grad",
     .conventions = EVERY_MEANING " lse=base2 empty_lse=+inf", .contract = "f32",
     RECIPE(.forward =
                {.tile = 48, .p = AFZ_P_F32, .lse_base2 = true, .empty_lse_positive = true})},
    {KERNEL("sound/grad_scaled_q", "both passes from a scaled and rounded Q; an empty row is NaN"),
     .formats = HALF, .features = MASKED " sinks grad", .conventions = "empty_rows=any",
     .contract = "flash scaled_q", RECIPE(.forward = {.scaled_q = true, .empty_rows_nan = true})},

    {KERNEL("allowance/grad_rounded_p", "rounds P before it forms dS"), .formats = HALF,
     .features = MASKED " sinks out_dtype grad", .contract = "flash grad_rounded_p",
     RECIPE(.grad_rounded_p = true)},
    {KERNEL("allowance/grad_partials", "rounds each tile's part of a gradient to its format"),
     .formats = HALF, .features = MASKED " grad", .contract = "f32 grad_partials",
     RECIPE(.forward.p = AFZ_P_F32, .grad_partials = true)},
    {KERNEL("allowance/grad_accumulator", "accumulates gradients in their own format"),
     .formats = HALF, .features = MASKED " grad", .contract = "f32 grad_accumulator",
     RECIPE(.forward = {.tile = 16, .p = AFZ_P_F32}, .grad_accumulator = true)},

    {PLANTED("causal_ignored", "mask geometry: the backward pass ignores the causal flag"),
     .features = PREFILL " grad", RECIPE(.fault = BACKWARD_CAUSAL_IGNORED)},
    {PLANTED("window_short", "mask geometry: the backward pass's left window is one key short"),
     .features = PREFILL " grad", RECIPE(.rescoring = FAULT_WINDOW_SHORT)},
    {PLANTED("empty_row", "emptiness: P of a row with no key is exp(-inf + inf)"),
     .features = PREFILL " grad", RECIPE(.fault = BACKWARD_EMPTY_ROW)},
    {PLANTED("empty_entry", "emptiness: dK and dV of an entry with no queries are left unwritten"),
     .features = PREFILL " grad", RECIPE(.fault = BACKWARD_EMPTY_ENTRY)},
    {PLANTED("dout_strides", "layout: dO is read with the output's strides"),
     .features = PREFILL " grad", RECIPE(.fault = BACKWARD_DOUT_STRIDES)},
    {PLANTED("d_wrong_row", "layout: every tile of 64 queries takes D from the first tile's rows"),
     .features = PREFILL " grad", RECIPE(.fault = BACKWARD_D_WRONG_ROW)},
    {PLANTED("group_unsummed", "layout: dK holds only the last query head of its group"),
     .features = PREFILL " grad", RECIPE(.fault = BACKWARD_GROUP_UNSUMMED)},
    {PLANTED("bias_unsummed", "layout: a broadcast bias's gradient holds only its last term"),
     .features = MASKED " grad", RECIPE(.fault = BACKWARD_BIAS_UNSUMMED)},
    {PLANTED("ds_bf16", "low precision: dS is rounded to bf16 when the inputs are f16"),
     .features = PREFILL " grad", RECIPE(.fault = BACKWARD_DS_BF16)},
    {PLANTED("accumulator", "low precision: gradients are accumulated in 16 bits"),
     .features = PREFILL " grad", RECIPE(.forward.tile = 16, .grad_accumulator = true)},
    {PLANTED("dirty_sums", "stale memory: the sum of the sinks' gradient is not cleared"),
     .features = SERVING " grad", RECIPE(.fault = BACKWARD_DIRTY_SUMS)},
    {PLANTED("tail_unmasked",
             "last tile: P of a padding key is exp(-lse), which overflows and meets a zero of K"),
     .features = PLAIN " grad", RECIPE(.rescoring = FAULT_TAIL_UNMASKED)},
    {PLANTED("d_omitted", "other: D is left out of dS"), .features = PREFILL " grad",
     RECIPE(.fault = BACKWARD_D_OMITTED)},
    {PLANTED("default_scale", "other: the backward pass takes the scale to be 1 / sqrt(d)"),
     .features = PREFILL " grad", RECIPE(.fault = BACKWARD_DEFAULT_SCALE)},
    {PLANTED("cap_derivative", "other: the soft cap's derivative is missing"),
     .features = PREFILL " grad", RECIPE(.fault = BACKWARD_CAP_DERIVATIVE)},
    {PLANTED("bias_capped", "other: the bias's gradient takes the soft cap's derivative too"),
     .features = MASKED " grad", RECIPE(.fault = BACKWARD_BIAS_CAPPED)},
    {PLANTED("sink_sign", "other: the sinks' gradient has the wrong sign"),
     .features = SERVING " grad", RECIPE(.fault = BACKWARD_SINK_SIGN)},
    {PLANTED("dout_overwritten", "other: where d = dv, dQ is also stored over dO"),
     .features = PREFILL " grad", RECIPE(.fault = BACKWARD_DOUT_OVERWRITTEN)},
};

const afz_kernel *afz_cpu_backward_kernel(int index) {
    return index >= 0 && (size_t)index < sizeof kernels / sizeof *kernels ? &kernels[index] : NULL;
}
