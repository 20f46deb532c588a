/* Meanings in which each row lacks, or repeats, a stretch of keys of its own. These say least, and
 * come last. */
#include <stdlib.h>

#include "oracle/meanings/meaning.h"

enum { MISSING, DOUBLED, VALUES_MISSING };
enum { AT_START, AT_END, ANYWHERE };
/* Among more tiles than FEW, a stretch that touches neither end has at most SHORT of them. */
enum { FEW_TILES = 64, SHORT = 4, MOST_SUMS = 1 << 21 };

/* A row's tiles, and the sums of all before and all after each edge between them. A sum is the
 * largest score, the sum of the weights, and a numerator for each channel. */
typedef struct tiling {
    int64_t keys, first, tiles, width;
    double *before, *after;
} tiling;

static void merge(double *to, const double *a, const double *b, int64_t width) {
    const double peak = afz_max(a[0], b[0]);
    const double of_a = a[1] > 0 ? exp(a[0] - peak) : 0, of_b = b[1] > 0 ? exp(b[0] - peak) : 0;
    to[0] = peak;
    for (int64_t c = 1; c < width; c++) to[c] = of_a * a[c] + of_b * b[c];
}

static int64_t edge(const afz_reading *r, const tiling *t, int64_t number) {
    return afz_imin((t->first + number) * t->keys, r->count);
}

static void sum_tile(double *sum, const afz_reading *r, int64_t from, int64_t to) {
    sum[0] = afz_reading_peak(r, from, to);
    for (int64_t j = from; j < to; j++) {
        if (r->pairs[j].score.value == -INFINITY) continue;
        float v[AFZ_MAX_HEAD_SIZE];
        afz_reading_key(v, r, AFZ_V, j);
        const double p = exp(r->pairs[j].score.value - sum[0]);
        sum[1] += p;
        for (int c = 0; c < r->p.dv; c++) sum[c + 2] += p * v[c];
    }
}

/* The sink goes with the keys before every edge. */
static void sum_tiles(const tiling *t, const afz_reading *r) {
    t->before[0] = r->sink;
    t->before[1] = r->sink > -INFINITY;
    t->after[t->tiles * t->width] = -INFINITY;
    for (int64_t i = 0; i < t->tiles; i++) {
        double *own = t->after + i * t->width;
        sum_tile(own, r, edge(r, t, i), edge(r, t, i + 1));
        merge(t->before + (i + 1) * t->width, t->before + i * t->width, own, t->width);
    }
    for (double *own = t->after + (t->tiles - 1) * t->width; own >= t->after; own -= t->width)
        merge(own, own, own + t->width, t->width);
}

static double distance_with(const afz_reading *r, const tiling *t, int fault, const float *got,
                            int64_t from, int64_t to) {
    double sum[AFZ_MAX_HEAD_SIZE + 2] = {0};
    const double *whole = t->before + t->tiles * t->width;
    merge(sum, t->before + (fault == DOUBLED ? to : from) * t->width,
          t->after + (fault == DOUBLED ? from : to) * t->width, t->width);
    const double *below = fault == VALUES_MISSING ? whole : sum;
    const double unit = sum[1] > 0 ? r->v_descale * exp(sum[0] - below[0]) / below[1] : 0;
    const double lse = below[1] > 0 ? (below[0] + log(below[1])) * r->lse_scale : r->empty_lse;
    const int dv = r->p.dv;
    double distance =
        r->exhibit->exam.problem.lse.data ? afz_reading_distance(r, dv, got[dv], lse) : 0;
    for (int c = 0; c < dv; c++) distance += afz_reading_distance(r, c, got[c], sum[c + 2] * unit);
    return distance;
}

static void nearest_stretch(int64_t best[2], const afz_reading *r, const tiling *t, int fault) {
    float got[AFZ_MAX_HEAD_SIZE + 1];
    afz_exhibit_read(got, r->exhibit, r->row);
    double least = INFINITY;
    for (int64_t from = 0; from < (r->y == AT_START ? 1 : t->tiles); from++)
        for (int64_t to = r->y == AT_END ? t->tiles : from + 1; to <= t->tiles; to++) {
            if (t->tiles > FEW_TILES && from > 0 && to - from > SHORT) to = t->tiles;
            const double distance = distance_with(r, t, fault, got, from, to);
            if (distance >= least) continue;
            least = distance;
            best[0] = edge(r, t, from);
            best[1] = edge(r, t, to);
        }
}

static void change_stretch(afz_reading *r, int fault) {
    tiling t = {.keys = (int64_t)r->x, .width = r->p.dv + 2};
    t.first = (r->sight.first_hi > r->sight.first_lo ? r->sight.first_lo : r->sight.lo) / t.keys;
    t.tiles = afz_ceil_div(r->count, t.keys) - t.first;
    const int64_t numbers = (t.tiles + 1) * t.width;
    if (t.tiles <= 0 || numbers > MOST_SUMS) return;
    t.before = calloc(2 * (size_t)numbers, sizeof *t.before);
    if (!t.before) return;
    t.after = t.before + numbers;
    int64_t stretch[2] = {0};
    sum_tiles(&t, r);
    nearest_stretch(stretch, r, &t, fault);
    free(t.before);
    for (afz_scored *pair = r->pairs + stretch[0]; pair < r->pairs + stretch[1]; pair++) {
        if (fault == VALUES_MISSING) pair->gain = 0;
        if (fault != VALUES_MISSING) pair->score.value += fault == DOUBLED ? M_LN2 : -INFINITY;
    }
}

static void lose_keys(afz_reading *r) {
    change_stretch(r, MISSING);
}

static void double_keys(afz_reading *r) {
    change_stretch(r, DOUBLED);
}

static void lose_values(afz_reading *r) {
    change_stretch(r, VALUES_MISSING);
}

static int64_t if_wrong(afz_reading *r) {
    return afz_exhibit_is_wrong(r->exhibit, r->row);
}

static int64_t free_denominator(afz_reading *r) {
    r->free_factor = 0x1p10;
    return if_wrong(r);
}

/* clang-format off */
#define STRETCHES                                                                                  \
    .read = if_wrong,                                                                              \
    {.values = (const double[]){256, 128, 64, 32, 16, 8, 1},                                       \
     AFZ_NAMES("whole tiles of 256 keys", "whole tiles of 128 keys", "whole tiles of 64 keys",     \
               "whole tiles of 32 keys", "whole tiles of 16 keys", "whole tiles of 8 keys",        \
               "keys")},                                                                           \
    {AFZ_NAMES("at the start of", "at the end of", "within")},                                     \
    .freedom = AFZ_BY_ROW, .nested = true, .about_keys = true

const afz_meaning_kind afz_meanings_of_stretches[] = {
    {"keys_missing", "X are missing Y a row", STRETCHES, .rescore = lose_keys},
    {"keys_doubled", "X count twice Y a row", STRETCHES, .rescore = double_keys},
    {"values_missing", "X Y a row count in the denominator, but their values are not added",
     STRETCHES, .rescore = lose_values},
    {"denominator", "the denominator is wrong: each row is right but for one factor",
     .read = free_denominator, .freedom = AFZ_BY_ROW},
    {.name = NULL},
};
/* clang-format on */
