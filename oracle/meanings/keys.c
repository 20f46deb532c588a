/* Meanings in which a row sees other keys. */
#include "oracle/meanings/meaning.h"

static int64_t look(afz_reading *r, afz_geometry g) {
    r->sight = afz_sight_of(&g, r->i, r->nq, r->nk);
    return 1;
}

/* The row stands at `position`, among `nk` keys. */
static int64_t look_from(afz_reading *r, int64_t position, int64_t nk) {
    afz_geometry g = afz_problem_geometry(&r->p);
    g.top_left = 1;
    r->sight = afz_sight_of(&g, position, r->nq, nk);
    return 1;
}

static int64_t narrow(afz_reading *r, int64_t from, int64_t to) {
    int32_t *edges[] = {&r->sight.first_lo, &r->sight.first_hi, &r->sight.lo, &r->sight.hi};
    for (int i = 0; i < AFZ_COUNT(edges); i++)
        *edges[i] = (int32_t)afz_imax(afz_imin(afz_imax(*edges[i], from), to), 0);
    return 1;
}

static int64_t no_keys(afz_reading *r) {
    return narrow(r, 0, 0);
}

static int64_t ignore(afz_reading *r) {
    afz_geometry g = afz_problem_geometry(&r->p);
    const int what = (int)r->x;
    if (what == 0) g.causal = 0;
    if (what == 1 || what == 3) g.window_left = -1;
    if (what == 2 || what == 3) g.window_right = -1;
    if (what == 4) g.first_keys = 0;
    if (what == 5) g.chunk = 0;
    if (what == 6) r->p.mask.data = NULL;
    return look(r, g);
}

static int64_t align(afz_reading *r) {
    afz_geometry g = afz_problem_geometry(&r->p);
    g.top_left = r->x != 0;
    return look(r, g);
}

static int64_t align_to_padding(afz_reading *r) {
    const int64_t nk = r->x != 1 ? r->p.nk : r->nk, nq = r->x != 0 ? r->p.nq : r->nq;
    return r->p.top_left ? 0 : look_from(r, r->i + nk - nq, r->nk);
}

static int64_t shift_diagonal(afz_reading *r) {
    return look_from(r, r->sight.position + (int64_t)(r->y != 0 ? r->x : -r->x), r->nk);
}

/* What a kernel makes of a window that is shortened to less than nothing is anyone's guess. */
static int64_t resize_window(afz_reading *r, int32_t by) {
    afz_geometry g = afz_problem_geometry(&r->p);
    int32_t *sides[] = {&g.window_left, &g.window_right};
    for (int side = 0; side < 2; side++) {
        if (*sides[side] < 0 || r->y == 1 - side) continue;
        *sides[side] += by;
        if (*sides[side] < 0) r->fate = AFZ_ANYTHING;
    }
    return look(r, g);
}

static int64_t shorten_window(afz_reading *r) {
    return resize_window(r, -(int32_t)r->x);
}

static int64_t lengthen_window(afz_reading *r) {
    return resize_window(r, (int32_t)r->x);
}

static int64_t swap_window(afz_reading *r) {
    afz_geometry g = afz_problem_geometry(&r->p);
    g.window_left = r->p.window_right;
    g.window_right = r->p.window_left;
    return look(r, g);
}

static int64_t chunk_by_index(afz_reading *r) {
    if (!r->p.chunk) return 0;
    const int64_t start = r->i / r->p.chunk * r->p.chunk;
    const int64_t end = r->x != 0 ? start + r->p.chunk : r->sight.hi;
    afz_geometry g = afz_problem_geometry(&r->p);
    g.chunk = 0;
    look(r, g);
    return narrow(r, start, end);
}

static int64_t pad(afz_reading *r) {
    if (r->nk % (int64_t)r->x == 0) return 0;
    const int32_t end = r->sight.hi;
    look_from(r, r->sight.position, afz_round_up(r->nk, (int64_t)r->x));
    r->tail = (afz_tail)r->y;
    return r->sight.hi != end;
}

static int64_t round_edges(afz_reading *r) {
    afz_sight *s = &r->sight;
    const int32_t tile = (int32_t)r->x;
    if (s->lo == s->hi) r->fate = AFZ_ANYTHING;
    if (r->y != 1) s->hi = (int32_t)afz_imin(afz_round_up(s->hi, tile), r->nk);
    if (r->y != 0) s->lo = (int32_t)afz_imax(s->lo - s->lo % tile, s->first_hi);
    return 1;
}

static int64_t take_length(afz_reading *r, int64_t nk) {
    r->nk = r->stored = nk;
    return look(r, afz_problem_geometry(&r->p));
}

static int64_t other_length(afz_reading *r) {
    const int32_t *lengths = r->exhibit->exam.problem.host_k_lengths;
    return take_length(r, r->x == 0 ? r->p.nk : r->x == 1 ? lengths[0] : r->nq);
}

static int64_t earlier_length(afz_reading *r) {
    const afz_problem *earlier = r->exhibit->earlier;
    return earlier && r->b < earlier->b && take_length(r, earlier->host_k_lengths[r->b]);
}

/* The diagonal may follow either length. */
static int64_t wrap_length(afz_reading *r) {
    return look_from(r, r->sight.position, r->nk % ((int64_t)1 << (int)r->x));
}

static int64_t drop_last(afz_reading *r) {
    return narrow(r, 0, r->nk - (int64_t)r->x);
}

static int64_t drop_first(afz_reading *r) {
    return narrow(r, (int64_t)r->x, r->nk);
}

static int64_t drop_partial_tile(afz_reading *r) {
    return narrow(r, 0, r->nk - r->nk % (int64_t)r->x);
}

static int64_t cut_off(afz_reading *r) {
    return narrow(r, 0, (int64_t)r->x);
}

static int64_t reaches_range(afz_reading *r) {
    return r->sight.hi > r->x;
}

static void lose_range(afz_reading *r) {
    for (int64_t j = (int64_t)r->x; j <= afz_imin((int64_t)r->y, r->count - 1); j++)
        r->pairs[j].score.value = -INFINITY;
}

static void double_range(afz_reading *r) {
    for (int64_t j = (int64_t)r->x; j <= afz_imin((int64_t)r->y, r->count - 1); j++)
        r->pairs[j].score.value += M_LN2;
}

/* clang-format off */
#define FEW_KEYS AFZ_NUMBERS(1, 2, 3, 4, 5, 6, 7, 8, 15, 16, 31, 32, 63, 64, 127, 128), .unit = "key"
#define SIDES AFZ_NAMES("the left", "the right", "each side")

const afz_meaning_kind afz_meanings_of_keys[] = {
    {"no_keys", "no key takes part, so the output is zeros", .read = no_keys},
    {"mask_ignored", "X ignored", .read = ignore,
     {AFZ_NAMES("the causal mask is", "the window's left edge is", "the window's right edge is",
                "the window is", "the first keys are", "the chunks are", "the mask is")},
     .about_keys = true},
    {"alignment", "the diagonal is aligned X", .read = align,
     {AFZ_NAMES("bottom-right, not top-left", "top-left, not bottom-right")}, .about_keys = true},
    {"padded_diagonal", "the diagonal follows the padded X, not the entry's own", .read = align_to_padding,
     {AFZ_NAMES("key length", "query length", "lengths")}, .about_keys = true},
    {"window_short", "the window is X short on Y", .read = shorten_window, {FEW_KEYS}, {SIDES},
     .about_keys = true},
    {"window_long", "the window is X too long on Y", .read = lengthen_window, {FEW_KEYS}, {SIDES},
     .about_keys = true},
    {"window_swapped", "the window's two sides are swapped", .read = swap_window, .about_keys = true},
    {"diagonal_shifted", "the diagonal lies X too far to the Y", .read = shift_diagonal, {FEW_KEYS},
     {AFZ_NAMES("left", "right")}, .about_keys = true},
    {"chunk_by_index", "X from the query's index, not its position among the keys", .read = chunk_by_index,
     {AFZ_NAMES("a chunk's start comes", "a row's chunk comes")}, .about_keys = true},
    {"padding", "the padding that fills the last tile of X takes part, Y", .read = pad, {AFZ_TILES},
     {AFZ_NAMES("with score 0", "as copies of the last key", "with whatever follows in memory")}},
    {"edge_tile", "the tile of X at Y of a row's sight is not masked", .read = round_edges, {AFZ_TILES},
     {AFZ_NAMES("the end", "the start", "each end")}, .about_keys = true},
    {"other_length", "an entry's key length is taken to be X", .read = other_length,
     {AFZ_NAMES("the padded length", "the first entry's", "its query length")}, .about_keys = true},
    {"stale_lengths", "the key lengths are those of an earlier call", .read = earlier_length,
     .remembers = true},
    {"length_wraps", "the key length wraps at X", .read = wrap_length,
     {AFZ_NUMBERS(16, 15, 8), .unit = "bit"}},
    {"last_keys_missing", "a row lacks X at the end", .read = drop_last, {FEW_KEYS}, .about_keys = true},
    {"first_keys_missing", "a row lacks X at the start", .read = drop_first, {FEW_KEYS}, .about_keys = true},
    {"last_tile_missing", "the keys past the last whole tile of X are left out", .read = drop_partial_tile,
     {AFZ_TILES}, .about_keys = true},
    {"keys_cut_off", "only the first X take part", .read = cut_off,
     {AFZ_NUMBERS(16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768, 65535, 65536),
      .unit = "key"}, .about_keys = true},
    {"range_missing", "keys X to Y are missing", .read = reaches_range, .rescore = lose_range,
     AFZ_PROBED},
    {"range_doubled", "keys X to Y count twice", .read = reaches_range, .rescore = double_range,
     AFZ_PROBED},
    {.name = NULL},
};
/* clang-format on */
