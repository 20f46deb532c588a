/* Meanings of the backward pass alone. */
#include "oracle/meanings/meaning.h"

/* clang-format off */
#define GRADIENTS AFZ_NAMES("dQ is", "dK is", "dV is", "the bias's gradient is", "the sinks' gradient is", \
                            "dQ and dK are", "dK and dV are", "dQ, dK and dV are")
static const uint32_t gradients_named[] = {
    1 << AFZ_IN_DQ, 1 << AFZ_IN_DK, 1 << AFZ_IN_DV, 1 << AFZ_IN_DBIAS, 1 << AFZ_IN_DSINKS,
    3 << AFZ_IN_DQ, 3 << AFZ_IN_DK, 7 << AFZ_IN_DQ};
/* clang-format on */

static int64_t weigh(afz_reading *r, double gain) {
    for (int g = 0; g < AFZ_GRADIENTS; g++)
        if (gradients_named[(int)r->x] >> g & 1) r->slips.gain[g] = gain;
    return 1;
}

static int64_t multiply(afz_reading *r) {
    const double scale = r->p.scale != 0 ? r->p.scale : 1;
    const double factors[] = {0, -1, 1 / scale, scale, 2, 0.5, M_LOG2E, M_LN2};
    return weigh(r, factors[(int)r->y]);
}

static int64_t sum_group_wrongly(afz_reading *r) {
    const int64_t group = r->p.hq / r->p.hkv, member = r->h % group;
    const double gains[] = {member == group - 1, member == 0, 1 / (double)group};
    return weigh(r, gains[(int)r->y]);
}

static int64_t omit_d(afz_reading *r) {
    r->slips.row_of_d = -1;
    return 1;
}

static int64_t d_of_first_tile(afz_reading *r) {
    r->slips.row_of_d = r->row - r->i + r->i % (int64_t)r->x;
    return 1;
}

static int64_t d_of_other_row(afz_reading *r) {
    const int64_t nq = r->exhibit->exam.problem.nq;
    const int64_t rows_back[] = {r->i, r->h * nq, r->b * r->p.hq * nq};
    r->slips.row_of_d = r->row - rows_back[(int)r->x];
    return 1;
}

static int64_t omit_cap_slope(afz_reading *r) {
    return r->slips.no_cap_slope = true;
}

static int64_t cap_bias(afz_reading *r) {
    return r->slips.bias_has_cap_slope = true;
}

static int64_t overwrite_bias(afz_reading *r) {
    return r->slips.bias_overwritten = true;
}

static int64_t other_base(afz_reading *r) {
    r->slips.lse_factor = r->x == 0 ? M_LOG2E : M_LN2;
    return 1;
}

static int64_t other_strides(afz_reading *r) {
    const int64_t *shape = r->p.grad_out.shape;
    const int64_t dense[] = {shape[1] * shape[2] * shape[3], shape[2] * shape[3], shape[3], 1};
    const int64_t *strides[] = {r->p.out.stride, r->p.q.stride, dense};
    memcpy(r->p.grad_out.stride, strides[(int)r->x], sizeof dense);
    return 1;
}

static int64_t spoil_if_empty(afz_reading *r) {
    if (isinf(r->exhibit->exam.exact_lse[r->row])) r->fate = AFZ_MAYBE_NONFINITE;
    return 1;
}

/* Until its weight overflows, a key of zeros adds nothing, so the tile's size does not show. */
static int64_t overflow_padding(afz_reading *r) {
    enum { LARGEST_TILE = 256 };
    if (r->nk % LARGEST_TILE == 0 || r->sight.hi < r->nk) return 0;
    r->sight.hi++;
    return 1;
}

/* clang-format off */
const afz_meaning_kind afz_meanings_of_gradients[] = {
    {"d_omitted", "D, the sum of dO times the output, is left out of dS", .read = omit_d,
     .backward = true},
    {"d_of_first_tile", "every tile of X queries takes D from the first tile's rows",
     .read = d_of_first_tile, {AFZ_NUMBERS(256, 128, 64, 32, 16)}, .backward = true},
    {"d_of_other_row", "D is that of the first X", .read = d_of_other_row,
     {AFZ_NAMES("query", "head", "batch entry")}, .backward = true},
    {"cap_derivative", "the soft cap's derivative is missing", .read = omit_cap_slope,
     .backward = true},
    {"bias_capped", "the bias's gradient takes the soft cap's derivative too", .read = cap_bias,
     .backward = true},
    {"bias_unsummed", "a broadcast bias's gradient holds only its last term",
     .read = overwrite_bias, .backward = true},
    {"gradient_factor", "X Y", .read = multiply, {GRADIENTS},
     {AFZ_NAMES("zero", "of the wrong sign", "not multiplied by the scale",
                "multiplied by the scale once too often", "doubled", "halved",
                "multiplied by log2(e)", "multiplied by ln(2)")}, .backward = true},
    {"group_unsummed", "X not summed over a group of query heads: Y", .read = sum_group_wrongly,
     {GRADIENTS}, {AFZ_NAMES("only the last counts", "only the first counts", "their mean is taken")}, .backward = true},
    {"lse_base", "the backward pass takes X", .read = other_base,
     {AFZ_NAMES("an LSE in base 2 for a natural one", "a natural LSE for one in base 2")},
     .backward = true},
    {"dout_strides", "dO is read X", .read = other_strides,
     {AFZ_NAMES("with the output's strides", "with Q's strides", "as if contiguous")},
     .backward = true},
    {"empty_row_gradient", "a row with no key puts NaN in the gradients, as exp(-inf - -inf) does",
     .read = spoil_if_empty, .backward = true},
    {"padding_overflows", "the last tile's padding takes part in the backward pass, and its "
     "weight, exp(-LSE), overflows", .read = overflow_padding, .by_values = true, .backward = true},
    {.name = NULL},
};
/* clang-format on */
