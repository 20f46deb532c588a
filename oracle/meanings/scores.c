/* Meanings in which the scores, or what is made of them at the end, are others. */
#include "oracle/meanings/meaning.h"

static int64_t ignore(afz_reading *r) {
    static const int roles[] = {AFZ_BIAS,      AFZ_SLOPES,    AFZ_SINKS,
                                AFZ_Q_DESCALE, AFZ_K_DESCALE, AFZ_V_DESCALE};
    const int what = (int)r->x;
    if (what < AFZ_COUNT(roles)) afz_problem_tensor(&r->p, roles[what])->data = NULL;
    if (what == 6) r->p.q_descale.data = r->p.k_descale.data = r->p.v_descale.data = NULL;
    if (what == 7) r->p.softcap = 0;
    return 1;
}

static int64_t other_scale(afz_reading *r) {
    const double d = r->p.d;
    const double scales[] = {1,
                             1 / sqrt(d),
                             1 / d,
                             1 / sqrt(r->p.dv),
                             1 / sqrt(exp2(ceil(log2(d)))),
                             1 / sqrt(d * r->p.hq),
                             fabsf(r->p.scale),
                             afz_value_round(r->p.scale, AFZ_BF16),
                             afz_value_round(r->p.scale, AFZ_F16)};
    r->p.scale = (float)scales[(int)r->x];
    return 1;
}

static int64_t earlier_scale(afz_reading *r) {
    if (r->exhibit->earlier) r->p.scale = r->exhibit->earlier->scale;
    return 1;
}

/* Stands for the problem's scale among the factors. */
#define THE_SCALE INFINITY

static int64_t multiply(afz_reading *r) {
    const bool has[AFZ_FACTORS] = {
        true, r->p.softcap > 0, r->p.bias.data, r->p.alibi_slopes.data, r->p.sinks.data, true};
    r->factor[(int)r->x] = r->y == THE_SCALE ? r->p.scale : r->y;
    return has[(int)r->x];
}

static int64_t move_cap(afz_reading *r) {
    r->cap_place = (afz_cap_place)(r->x + 1);
    return r->p.softcap > 0;
}

static int64_t other_alibi(afz_reading *r) {
    r->p.alibi_signed = r->x != 0;
    return r->p.alibi_slopes.data != NULL;
}

static int64_t drop_odd_channels(afz_reading *r) {
    r->p.d -= r->p.d % (int)r->x;
    if (!r->p.d) r->fate = AFZ_ANYTHING;
    return 1;
}

static int64_t drop_high_channels(afz_reading *r) {
    r->p.d = (int32_t)afz_imin(r->p.d, (int64_t)r->x);
    return 1;
}

static int64_t leave_unnormalised(afz_reading *r) {
    return r->unnormalised = true;
}

static int64_t other_lse(afz_reading *r) {
    if (r->x <= 1) r->lse_scale = r->x == 0 ? M_LOG2E : 1;
    r->lse_lacks_peak = r->x == 2;
    r->lse_lacks_sink = r->x == 3 && r->p.sinks.data;
    return r->exhibit->exam.problem.lse.data != NULL;
}

static int64_t other_empty_lse(afz_reading *r) {
    r->empty_lse = r->x;
    return isinf(r->exhibit->exam.exact_lse[r->row]) != 0;
}

static int64_t repeat_sink(afz_reading *r) {
    enum { MOST_PARTS = 128 };
    r->sink_count = (double)r->option + 1;
    return r->p.sinks.data ? MOST_PARTS : 0;
}

/* clang-format off */
#define FACTORS AFZ_NAMES("the scale", "the soft cap", "the bias", "ALiBi's slope", "the sink", "the output")

const afz_meaning_kind afz_meanings_of_scores[] = {
    {"ignored", "X ignored", .read = ignore,
     {AFZ_NAMES("the bias is", "ALiBi is", "the sink is", "Q's descale is", "K's descale is",
                "V's descale is", "the descales are", "the soft cap is")}},
    {"stale_scale", "the scale is that of an earlier call", .read = earlier_scale,
     .remembers = true},
    {"other_scale", "the scale is X", .read = other_scale,
     {AFZ_NAMES("left out", "always 1/sqrt(d)", "1/d", "1/sqrt(dv)",
                "1/sqrt(d), with d padded to a power of two", "1/sqrt(hq d)",
                "taken without its sign", "rounded to bf16", "rounded to f16")}},
    {"lse", "the LSE X", .read = other_lse,
     {AFZ_NAMES("is in base 2 (the convention lse=base2)", "is natural (the convention lse=natural)",
                "lacks the row's maximum", "leaves out the sink")}},
    {"factor", "X is multiplied by Y", .read = multiply, {FACTORS},
     {.values = (const double[]){THE_SCALE, -1, 2, 0.5, M_LOG2E, M_LN2},
      AFZ_NAMES("the scale", "-1", "2", "1/2", "log2(e)", "ln(2)")}},
    {"cap_misplaced", "the soft cap comes X", .read = move_cap,
     {AFZ_NAMES("after the bias or ALiBi", "before the scale", "before K's descale",
                "before the descales")}},
    {"other_alibi", "ALiBi's distance is X", .read = other_alibi,
     {AFZ_NAMES("absolute, not signed", "signed, not absolute")}},
    {"odd_channels", "channels past the last multiple of X are left out of the scores",
     .read = drop_odd_channels, {AFZ_NUMBERS(64, 32, 16, 8, 4, 2)}},
    {"high_channels", "only the first X are in the scores", .read = drop_high_channels,
     {AFZ_NUMBERS(8, 16, 32, 64, 96, 128, 192, 256, 512), .unit = "channel"}},
    {"unnormalised", "the output is not divided by the sum of the weights", .read = leave_unnormalised},
    {"empty_lse", "a row with no key gets an LSE of X", .read = other_empty_lse,
     {.values = (const double[]){0, INFINITY, -INFINITY, -0x1.fffffep127},
      AFZ_NAMES("0", "+inf (the convention empty_lse=+inf)", "-inf (the convention empty_lse=-inf)",
                "-FLT_MAX")}},
    {"factor", "X is multiplied by Y", .read = multiply, {FACTORS}, .freedom = AFZ_FITTED},
    {"sink_repeated", "the sink is counted more than once, as if by each part of a split row",
     .read = repeat_sink, .freedom = AFZ_BY_ROW},
    {.name = NULL},
};
/* clang-format on */
