/* Meanings in which keys that should be hidden take part, with a low score. */
#include "oracle/meanings/meaning.h"

#define MILDEST_MASK (-20.0) /* that would hide a key on ordinary values */

/* A row's options are the hidden keys that its block of rows does not skip: from key 0, or from the
 * tile of the row's first key or the one before, up to any key past its last, and then padding. */
static int64_t keep_hidden(afz_reading *r, double score) {
    enum { LONGEST = 1024, USUAL_TILE = 64, STARTS = 3 };
    static const int64_t paddings[] = {1, 8, 16, 32, 64, 128};
    const int64_t ways = STARTS * (int64_t)AFZ_COUNT(paddings);
    const int64_t options = ways * (r->nk - r->sight.hi + 1);
    if (r->nk > LONGEST || r->option >= options) return r->nk > LONGEST ? 0 : options;
    r->stored = r->nk - r->option / ways;
    const int64_t tile = r->sight.lo / USUAL_TILE, starts[STARTS] = {0, tile, tile - 1};
    r->hidden_lo = starts[r->option % STARTS] * USUAL_TILE;
    r->hidden_hi = afz_round_up(r->stored, paddings[r->option % ways / STARTS]);
    r->hidden_score = score;
    if (r->sight.lo == r->sight.hi) r->fate = AFZ_ANYTHING;
    return options;
}

static int64_t cap_hidden(afz_reading *r) {
    return r->p.softcap > 0 ? keep_hidden(r, -r->p.softcap) : 0;
}

static int64_t finite_hidden(afz_reading *r) {
    r->hidden_adds = r->y != 0;
    return keep_hidden(r, r->x);
}

static int64_t some_finite_hidden(afz_reading *r) {
    r->hidden_adds = r->y != 0;
    return r->exhibit->exam.problem.lse.data && afz_exhibit_is_wrong(r->exhibit, r->row)
               ? keep_hidden(r, 0)
               : 0;
}

/* Gives the hidden keys the value that the kernel's own LSE implies. */
static void infer_hidden(afz_reading *r) {
    float got[AFZ_MAX_HEAD_SIZE + 1];
    afz_exhibit_read(got, r->exhibit, r->row);
    const double lse = got[r->p.dv] / r->lse_scale;
    const double share = -expm1(r->exhibit->exam.exact_lse[r->row] / r->lse_scale - lse);
    double sum = 0;
    for (const afz_scored *key = r->pairs; key < r->pairs + r->count; key++)
        sum += key->hidden ? exp(key->score.value) : 0;
    const bool empty = isinf(r->exhibit->exam.exact_lse[r->row]);
    const double value = lse + (empty ? 0 : log(share)) - log(sum);
    if (!(value < MILDEST_MASK)) return;
    for (afz_scored *key = r->pairs; key < r->pairs + r->count; key++)
        if (key->hidden) key->score = afz_score_add(&r->exhibit->exam.terms, key->score, value, 0);
}

/* clang-format off */
const afz_meaning_kind afz_meanings_of_hidden_keys[] = {
    {"cap_after_mask", "the soft cap comes after the mask, so hidden keys score minus the cap",
     .read = cap_hidden, .freedom = AFZ_BY_ROW, .by_values = true},
    {"finite_mask", "a finite mask value, X, Y hidden keys' scores", .read = finite_hidden,
     {AFZ_NUMBERS(-1e4, -5e4, -65504, -1e5, -1e6, -1e9, -1e20, -1e30, -0x1.fffffep127, -1e3, -100, 0)},
     {AFZ_NAMES("replaces", "is added to")}, .freedom = AFZ_BY_ROW, .by_values = true},
    {"finite_mask", "a finite mask value Y hidden keys' scores", .read = some_finite_hidden,
     .y = {AFZ_NAMES("replaces", "is added to")}, infer_hidden, AFZ_BY_ROW, .by_values = true},
    {.name = NULL},
};
/* clang-format on */
