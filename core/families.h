/* The input families: how each row of Q, K and V is made. See recipe.h for what must not change. */
#ifndef AFZ_CORE_FAMILIES_H
#define AFZ_CORE_FAMILIES_H

#include "core/recipe.h"

/* A family is a name here and a function below. New ones go at the end. */
/* clang-format off */
#define AFZ_FAMILIES(X)                                                                            \
    X(normal) X(uniform) X(integers) X(outliers) X(flat) X(peaked) X(huge) X(negative) X(abyss)    \
    X(sink) X(tail) X(ramp) X(offset) X(constant) X(count) X(needles) X(pointer) X(bands)          \
    X(ternary) X(silent)
/* clang-format on */

#define AFZ_FAMILY_NUMBER(name) AFZ_VALUES_##name,
enum { AFZ_FAMILIES(AFZ_FAMILY_NUMBER) AFZ_FAMILY_COUNT };

/* What a random word becomes. Up to AFZ_BASE_SIGN, the sign is the word's lowest bit alone. */
typedef enum afz_base {
    AFZ_BASE_NORMAL,
    AFZ_BASE_OUTLIERS,
    AFZ_BASE_WHOLE,
    AFZ_BASE_SIGN,
    AFZ_BASE_UNIFORM,
    AFZ_BASE_NEEDLE,
    AFZ_BASE_ZERO
} afz_base;

/* One row: channel c is gain base(word c) + shift, but for the hot channel and the muted ones. */
typedef struct afz_line {
    int32_t role, b, h, row, nq, nk; /* after broadcasting and sharing */
    int32_t stream, word_row;        /* with b and h, where its words come from */
    afz_base base;
    int32_t bound; /* of whole numbers; for outliers, how many in 1,024 */
    float gain, shift;
    int32_t hot; /* or -1 */
    float hot_value;
    int32_t mute; /* channels with one of these bits are zero */
} afz_line;

AFZ_INLINE afz_line afz_line_plain(const afz_recipe *r, int role, int32_t b, int32_t h,
                                   int32_t row) {
    if ((r->repeat[role] & 1) || (role != AFZ_Q && row < r->shared_keys)) b = 0;
    if (r->repeat[role] & 2) h = 0;
    const afz_line line = {
        role, b,  h, row, r->q_lengths[b], r->k_lengths[b], role, row, AFZ_BASE_NORMAL, 0, 1,
        0,    -1, 0, 0};
    return line;
}

AFZ_INLINE float afz_scale_or_one(const afz_recipe *r) {
    return fabsf(r->scale) < 0x1p-20F ? 1 : r->scale;
}

/* Gives channel 0 of Q and K over to adding `share` times `shift` to this key's scores. */
AFZ_INLINE void afz_line_shift_scores(afz_line *l, const afz_recipe *r, float shift, float share) {
    if (l->role == AFZ_V) return;
    const float scale = afz_scale_or_one(r);
    l->hot = 0;
    l->hot_value = sqrtf(shift / fabsf(scale)) * (l->role == AFZ_K ? share : scale < 0 ? -1.0F : 1);
}

AFZ_INLINE bool afz_line_is_at_position(const afz_line *l, const afz_recipe *r) {
    return l->role != AFZ_Q && l->row == r->position % l->nk;
}

#define AFZ_FAMILY(name) AFZ_INLINE void afz_family_##name(afz_line *l, const afz_recipe *r)

AFZ_FAMILY(normal) {
    (void)l, (void)r;
}

AFZ_FAMILY(uniform) {
    (void)r;
    l->base = AFZ_BASE_UNIFORM;
}

AFZ_FAMILY(integers) {
    (void)r;
    l->base = AFZ_BASE_WHOLE;
    l->bound = 4;
}

AFZ_FAMILY(outliers) {
    l->base = AFZ_BASE_OUTLIERS;
    l->bound = 1 << r->strength / 2;
}

AFZ_FAMILY(flat) {
    if (l->role != AFZ_V) l->gain = afz_power_of_two(-2 - r->strength);
}

AFZ_FAMILY(peaked) {
    if (l->role != AFZ_V) l->gain = 2 + (float)r->strength / 2;
}

AFZ_FAMILY(huge) {
    if (l->role != AFZ_V) l->gain = afz_power_of_two(4 + r->strength);
}

AFZ_FAMILY(negative) {
    afz_line_shift_scores(l, r, 40 + 3 * (float)r->strength, -1);
}

AFZ_FAMILY(abyss) {
    afz_line_shift_scores(l, r, 100 * afz_power_of_two((2 * r->strength + 2) / 3), -1);
}

AFZ_FAMILY(sink) {
    afz_line_shift_scores(l, r, 8 + 2 * (float)r->strength, afz_line_is_at_position(l, r));
}

/* The other keys' weights are subnormal in P's format, or below. Odd channels see only them. */
AFZ_FAMILY(tail) {
    const int halvings = (r->dtype[AFZ_Q] == AFZ_E4M3 ? 8 : 16) + r->strength;
    const bool dominant = afz_line_is_at_position(l, r);
    afz_line_shift_scores(l, r, 0.693147F * (float)halvings, dominant ? 0 : -1.0F);
    if (l->role == AFZ_Q) l->gain = 0x1p-4F;
    if (l->role != AFZ_V) return;
    l->base = AFZ_BASE_UNIFORM;
    l->shift = 1;
    l->mute = dominant;
}

/* Rises at an even position and falls at an odd one, in steps of 1 to 256 keys. */
AFZ_FAMILY(ramp) {
    const int32_t step = 1 << r->position / 2 % 9;
    const float along = l->role == AFZ_K ? (float)(l->row - l->row % step) / (float)l->nk : 0;
    afz_line_shift_scores(l, r, afz_power_of_two(3 + r->strength / 2),
                          r->position & 1 ? -along : along);
}

AFZ_FAMILY(offset) {
    if (l->role == AFZ_V) l->shift = afz_power_of_two(2 + r->strength / 2);
}

AFZ_FAMILY(constant) {
    (void)r;
    if (l->role != AFZ_V) return;
    l->base = AFZ_BASE_UNIFORM;
    l->shift = 1;
    l->word_row = 0;
}

/* Q is zero, and this row of V is one in channel `hot` alone, if it has such a channel. */
AFZ_INLINE void afz_line_count_in(afz_line *l, int64_t hot) {
    if (l->role != AFZ_K) l->base = AFZ_BASE_ZERO;
    if (l->role != AFZ_V) return;
    l->hot = (int32_t)afz_imin(afz_imax(hot, -1), AFZ_MAX_HEAD_SIZE);
    l->hot_value = 1;
}

AFZ_FAMILY(count) {
    afz_line_count_in(l, (l->row + r->position) % r->dv);
}

AFZ_FAMILY(needles) {
    if (l->role == AFZ_Q) l->gain = 1 + (float)r->strength / 2;
    if (l->role != AFZ_V) return;
    l->base = AFZ_BASE_NEEDLE;
    l->word_row = 0;
}

/* A key on either side of an edge of the row's sight, or of a tile, or anywhere. */
AFZ_INLINE int32_t afz_pointer_target(const afz_line *l, const afz_recipe *r) {
    const afz_sight sight = afz_sight_of(&r->geometry, l->row, l->nq, l->nk);
    const uint32_t word = afz_choice(r, AFZ_Q, l->b, l->h, l->row, 0);
    const int32_t anywhere = afz_pick_of(word, l->nk);
    const int32_t edges[8] = {sight.hi,       sight.hi,       sight.lo,        sight.first_hi,
                              anywhere & ~15, anywhere & ~63, anywhere & ~255, anywhere};
    return (int32_t)afz_imax(afz_imin(edges[word & 7] - (int32_t)(word >> 3 & 1), l->nk - 1), 0);
}

AFZ_FAMILY(pointer) {
    if (l->role == AFZ_V) return;
    if (l->role == AFZ_Q) {
        *l = afz_line_plain(r, AFZ_K, l->b, l->h / (r->hq / r->hkv), afz_pointer_target(l, r));
        l->gain = (16 + 4 * (float)r->strength) / (afz_scale_or_one(r) * (float)r->d);
    }
    l->base = AFZ_BASE_SIGN;
}

/* At strength 0 the stretches of all heads tile the row; each step up halves them. */
AFZ_INLINE int64_t afz_band_keys(const afz_recipe *r, int64_t nk) {
    return afz_imax(afz_ceil_div(nk, (int64_t)r->hkv * r->dv) >> r->strength, 1);
}

AFZ_FAMILY(bands) {
    const int32_t nk = l->nk > 0 ? l->nk : 1;
    const int32_t along = (l->row + nk - r->position % nk) % nk;
    afz_line_count_in(l, along / (int32_t)afz_band_keys(r, nk) - (int64_t)l->h * r->dv);
}

AFZ_FAMILY(ternary) {
    (void)r;
    if (l->role == AFZ_V) return;
    l->base = AFZ_BASE_WHOLE;
    l->bound = 1;
}

AFZ_FAMILY(silent) {
    (void)r;
    l->mute = l->role == AFZ_Q;
}

/* A channel's needle: one of the last four keys, one of the first 64, or anywhere. */
AFZ_INLINE int32_t afz_needle_of(uint32_t word, int32_t nk) {
    const int32_t few = (word & 7) == 0 ? 4 : (word & 7) == 1 ? 64 : nk;
    const int32_t pick = afz_pick_of(word, few < nk ? few : nk);
    return (word & 7) == 0 ? nk - 1 - pick : pick;
}

/* A row of dO, which goes by the key `dout` and not by the family. Its `nk` counts queries. */
AFZ_INLINE afz_line afz_line_of_dout(const afz_recipe *r, int32_t b, int32_t h, int32_t row) {
    const int32_t nq = r->q_lengths[b];
    afz_line l = {AFZ_GRAD_OUT, b, h, row, nq, nq, AFZ_GRAD_OUT, row, AFZ_BASE_NORMAL, 0, 1, 0,
                  -1,           0, 0};
    switch (r->dout) {
    case AFZ_DOUT_ROW:
        if (row != afz_needle_of(afz_choice(r, AFZ_GRAD_OUT, b, h, 0, 0), nq))
            l.base = AFZ_BASE_ZERO;
        break;
    case AFZ_DOUT_CHANNEL:
        l.base = AFZ_BASE_ZERO;
        l.hot = afz_pick_of(afz_choice(r, AFZ_GRAD_OUT, b, h, row, 1), r->dv);
        l.hot_value = afz_normal_of(afz_choice(r, AFZ_GRAD_OUT, b, h, row, 2));
        break;
    case AFZ_DOUT_NEEDLES:
        l.base = AFZ_BASE_NEEDLE;
        l.word_row = 0;
        break;
    case AFZ_DOUT_ONES:
        l.base = AFZ_BASE_ZERO;
        l.shift = 1;
        break;
    default: break;
    }
    return l;
}

#define AFZ_FAMILY_CASE(name)                                                                      \
    case AFZ_VALUES_##name: afz_family_##name(&line, r); break;

AFZ_INLINE afz_line afz_line_make(const afz_recipe *r, int role, int32_t b, int32_t h,
                                  int32_t row) {
    if (role == AFZ_GRAD_OUT) return afz_line_of_dout(r, b, h, row);
    afz_line line = afz_line_plain(r, role, b, h, row);
    switch (r->family) { AFZ_FAMILIES(AFZ_FAMILY_CASE) }
    return line;
}

/* `base` is the line's own: apart from it, so that a loop can have it as a constant. */
AFZ_INLINE float afz_line_base(const afz_line *l, afz_base base, uint32_t word) {
    const float sign = word & 1 ? -1.0F : 1.0F;
    switch (base) {
    case AFZ_BASE_NORMAL: return afz_normal_of(word);
    case AFZ_BASE_OUTLIERS: /* N(0, 1) + N(0, 100) is N(0, 101) */
        return afz_normal_of(word) * ((int32_t)(word >> 1 & 1023) < l->bound ? 10.049876F : 1);
    case AFZ_BASE_WHOLE:
        return sign * (float)((((int32_t)(word >> 8) * (2 * l->bound + 1) >> 24) + 1) >> 1);
    case AFZ_BASE_SIGN: return sign;
    case AFZ_BASE_UNIFORM: return afz_uniform_of(word);
    case AFZ_BASE_NEEDLE: return afz_needle_of(word, l->nk) == l->row ? 1.0F : 0;
    default: return 0;
    }
}

/* Channel `c`, not yet rounded to its format, whose largest value is `top`. */
AFZ_INLINE float afz_line_value(const afz_line *l, afz_base base, int32_t c, uint32_t word,
                                float top) {
    const float drawn = afz_line_base(l, base, word) * l->gain + l->shift;
    const float x = c == l->hot ? l->hot_value : c & l->mute ? 0 : drawn;
    return x > top ? top : x < -top ? -top : x;
}

#endif
