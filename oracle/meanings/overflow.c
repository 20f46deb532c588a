/* Meanings that say which rows are spoiled, where they cannot say with what. */
#include "oracle/meanings/meaning.h"

/* In float32, exp overflows from the first on, and is zero from the second down. A sum of many
 * terms leaves the range at most ROOM earlier. */
#define OVERFLOW_EXPONENT 88.73
#define UNDERFLOW_EXPONENT (-104.0)
#define ROOM 20.0

static int64_t any_row(afz_reading *r) {
    (void)r;
    return 1;
}

static int64_t first_visible(const afz_reading *r) {
    int64_t j = 0;
    while (j < r->count && r->pairs[j].score.value == -INFINITY) j++;
    return j;
}

static void spoil_if_empty(afz_reading *r) {
    if (first_visible(r) == r->count && r->sink == -INFINITY) r->fate = AFZ_SURELY_NONFINITE;
}

static void spoil_if_late(afz_reading *r) {
    if (first_visible(r) >= afz_imin((int64_t)r->x, r->count)) r->fate = AFZ_MAYBE_NONFINITE;
}

static bool has_narrow_p(const afz_reading *r) {
    return r->p.q.dtype != AFZ_F32 && r->p.q.dtype != AFZ_BF16;
}

/* The exponentials are taken from `origin`, not from the row's largest score. */
static void exponentiate_from(afz_reading *r, double origin) {
    const double peak = afz_reading_peak(r, 0, r->count), gap = peak - origin;
    if (origin == -INFINITY || peak == -INFINITY || gap == 0) return;
    const double doubt = 1 + 0x1p-10 * fabs(peak);
    if (has_narrow_p(r) || fabs(gap) > OVERFLOW_EXPONENT - ROOM) r->fate = AFZ_ANYTHING;
    if (gap > OVERFLOW_EXPONENT + doubt) r->fate = AFZ_SURELY_NONFINITE;
    if (gap < UNDERFLOW_EXPONENT - doubt) r->fate = AFZ_SURELY_LOST;
}

static void subtract_nothing(afz_reading *r) {
    exponentiate_from(r, 0);
}

static void start_from(afz_reading *r) {
    exponentiate_from(r, afz_max(afz_reading_peak(r, 0, r->count), r->x));
}

static void keep_first_max(afz_reading *r) {
    exponentiate_from(r, afz_reading_peak(r, 0, (int64_t)r->x));
}

static void take_least(afz_reading *r) {
    double least = INFINITY;
    for (const afz_scored *pair = r->pairs; pair < r->pairs + r->count; pair++)
        if (pair->score.value > -INFINITY) least = afz_min(pair->score.value, least);
    const double most_p =
        has_narrow_p(r) ? log(afz_formats[r->p.q.dtype].max) - 1 : OVERFLOW_EXPONENT - ROOM;
    if (afz_reading_peak(r, 0, r->count) - least > most_p) r->fate = AFZ_MAYBE_NONFINITE;
}

static int64_t has_negative_scale(afz_reading *r) {
    return r->p.scale < 0;
}

static int64_t has_cap(afz_reading *r) {
    return r->p.softcap > 0;
}

static void overflow_tanh(afz_reading *r) {
    double top = -INFINITY;
    for (const afz_scored *pair = r->pairs; pair < r->pairs + r->count; pair++)
        if (pair->score.value > -INFINITY)
            top = afz_max(r->x == 0 ? pair->uncapped.value : -pair->uncapped.value, top);
    const double exponent = 2 * top / r->p.softcap;
    if (exponent > OVERFLOW_EXPONENT - 1) r->fate = AFZ_MAYBE_NONFINITE;
    if (exponent > OVERFLOW_EXPONENT + 1) r->fate = AFZ_SURELY_NONFINITE;
}

static int64_t has_bias(afz_reading *r) {
    return r->p.bias.data != NULL;
}

static void overflow_bias(afz_reading *r) {
    const double peak = afz_reading_peak(r, 0, r->count);
    if (peak > -INFINITY && peak * M_LOG2E < -afz_formats[AFZ_F32].max) r->fate = AFZ_SURELY_LOST;
}

/* The residue is up to an ulp of the maximum, and P overflows once that is large enough. */
static void leave_residue(afz_reading *r) {
    const double peak = fabs(afz_reading_peak(r, 0, r->count));
    const double residue = peak < INFINITY ? 2 * AFZ_U32 * peak : 0;
    if (residue > (has_narrow_p(r) ? 1 : ROOM)) r->fate = AFZ_MAYBE_NONFINITE;
}

/* clang-format off */
const afz_meaning_kind afz_meanings_of_overflow[] = {
    {"empty_row_nan", "a row with no key gives NaN, as 0 / 0 does (the convention empty_rows=any)",
     .read = any_row, .rescore = spoil_if_empty},
    {"no_max", "no maximum is subtracted from the scores, so exp overflows and underflows", .read = any_row,
     .rescore = subtract_nothing, .by_values = true},
    {"max_start", "the running maximum starts at X, so scores far below that underflow", .read = any_row,
     {AFZ_NUMBERS(0, -1e3, -1e4, -5e4, -65504)}, .rescore = start_from, .by_values = true},
    {"first_max", "the maximum of the first X serves for the whole row, so later ones overflow",
     .read = any_row, {AFZ_NUMBERS(1024, 512, 256, 128, 64, 32, 16), .unit = "key"},
     .rescore = keep_first_max, .by_values = true},
    {"tanh_overflow", "the soft cap's tanh is formed from X, which overflows", .read = has_cap,
     {AFZ_NAMES("exp(2 x)", "exp(-2 x)")}, .rescore = overflow_tanh, .by_values = true},
    {"bias_overflow", "a bias near the least float32 overflows to -inf, as it does times log2(e)",
     .read = has_bias, .rescore = overflow_bias, .by_values = true},
    {"max_before_scale", "the maximum is taken before a negative scale, so exp overflows",
     .read = has_negative_scale, .rescore = take_least, .freedom = AFZ_BY_ROW, .by_values = true},
    {"fused_residue", "rounding leaves a residue at a huge maximum, as exp2(fma(s, c, -m c)) does, "
     "and P overflows; max_score in the contract declines such cases",
     .read = any_row, .rescore = leave_residue, .freedom = AFZ_BY_ROW, .by_values = true},
    {"empty_start", "a row whose first X are all hidden gives NaN, as -inf - -inf does in a first "
     "tile or in merging empty parts",
     .read = any_row, {AFZ_TILES}, .rescore = spoil_if_late, .freedom = AFZ_BY_ROW, .nested = true},
    {.name = NULL},
};
/* clang-format on */
