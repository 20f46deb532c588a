/* Meanings in which a row's tiles, or the parts of a split, are put together wrongly. */
#include "oracle/meanings/meaning.h"

/* Such faults show as soon as a row has a few tiles. */
enum { LONGEST = 8192 };

static int64_t has_tiles(afz_reading *r) {
    return r->sight.hi > (int64_t)r->x && r->sight.hi <= LONGEST;
}

/* The keys before `end` are not scaled down by exp(-rise) in the numerator, or in the denominator.
 */
static void leave_unscaled(afz_reading *r, int64_t end, double rise, bool above, bool below) {
    for (afz_scored *pair = r->pairs; pair < r->pairs + end; pair++) {
        if (below) pair->score.value += rise;
        if (above != below) pair->gain *= exp(above ? rise : -rise);
    }
}

static void skip_rescales(afz_reading *r, double threshold, bool above, bool below) {
    const int64_t tile = (int64_t)r->x;
    double max = -INFINITY;
    for (int64_t first = 0; first < r->count; first += tile) {
        const double rise = afz_reading_peak(r, first, first + tile) - max;
        const double doubt = 4 * r->pairs[first].score.slack + 0x1p-12 * threshold;
        if (threshold < INFINITY && fabs(rise - threshold) < doubt) r->fate = AFZ_ANYTHING;
        if (rise > 0 && rise < threshold) leave_unscaled(r, first, rise, above, below);
        max = afz_max(afz_reading_peak(r, first, first + tile), max);
    }
}

static void never_rescale(afz_reading *r) {
    skip_rescales(r, INFINITY, r->y != 1, r->y != 0);
}

static void skip_small_rescales(afz_reading *r) {
    skip_rescales(r, r->y, true, true);
}

static double log_sum(const afz_reading *r, int64_t from, int64_t to) {
    const double peak = afz_reading_peak(r, from, to);
    double sum = 0;
    for (int64_t j = from; j < to; j++) sum += exp(r->pairs[j].score.value - peak);
    return peak > -INFINITY ? peak + log(sum) : peak;
}

/* A row's options are the ways to cut it: its tiles dealt evenly among some parts, or some tiles to
 * each part. */
enum { MOST_PARTS = 16 };
static const int64_t part_tiles[] = {16, 32, 64, 128, 256};

static int64_t cut(afz_reading *r) {
    return r->nk > part_tiles[0] && r->nk <= LONGEST ? 2 * MOST_PARTS * AFZ_COUNT(part_tiles) : 0;
}

static int64_t part_start(const afz_reading *r, int64_t part) {
    const int64_t tile = part_tiles[r->option / 2 / MOST_PARTS], tiles = afz_ceil_div(r->nk, tile);
    const int64_t number = afz_imin(r->option / 2 % MOST_PARTS + 1, tiles);
    return afz_imin(tile * (r->option % 2 ? part * number : tiles * part / number), r->count);
}

static void merge_wrongly(afz_reading *r) {
    for (int64_t part = 0; part_start(r, part) < r->count; part++) {
        const int64_t from = part_start(r, part), to = part_start(r, part + 1);
        const double lse = log_sum(r, from, to), peak = afz_reading_peak(r, from, to);
        const double weights[] = {lse * M_LOG2E, lse * M_LN2, 0, lse - peak, peak};
        if (to - from == r->nk || lse == -INFINITY) continue;
        for (afz_scored *pair = r->pairs + from; pair < r->pairs + to; pair++) {
            pair->score.value += weights[(int)r->x] - lse;
            pair->score.slack *= 1 + M_LOG2E;
        }
    }
}

/* clang-format off */
const afz_meaning_kind afz_meanings_of_sums[] = {
    {"no_rescale", "Y not rescaled when a tile of X raises the maximum", .read = has_tiles, {AFZ_TILES},
     {AFZ_NAMES("the output is", "the denominator is", "the output and the denominator are")},
     never_rescale},
    {"rescale_skipped", "a row is not rescaled when a tile of X raises its maximum by under Y",
     .read = has_tiles, {AFZ_NUMBERS(128, 64, 32, 16), .unit = "key"},
     {AFZ_NUMBERS(0x1p-6, 0x1p-5, 0x1p-4, 0x1p-3, 0.25, 0.5, 1, 2, 4, 8 * M_LN2, 8)},
     skip_small_rescales},
    {"wrong_merge", "the parts of a split row are merged X", .read = cut,
     {AFZ_NAMES("in base e by LSEs that are in base 2", "in base 2 by LSEs that are natural",
                "with equal weights", "by their sums, without their maxima",
                "by their maxima, without their sums")},
     .rescore = merge_wrongly, .freedom = AFZ_BY_ROW},
    {.name = NULL},
};
/* clang-format on */
