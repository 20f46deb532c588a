#include "oracle/meanings/search.h"

#include <stdlib.h>

#include "oracle/meanings/backward.h"

/* The least evidence on which a meaning is named. */
enum { TELLING_CASES = 3 };
/* A pair costs this many products beside its own. Of an exhibit that costs more than SAMPLED, the
 * first wrong rows and evenly spaced others are judged. */
#define PAIR_EFFORT 100.0
#define SAMPLED_EFFORT 3e7
enum { FIRST_WRONG_ROWS = 3, LONG_ROW = 1 << 15 };

/* One meaning on trial. */
typedef struct hearing {
    afz_meaning meaning;
    double *effort;
    bool skips_nonfinite; /* the failure at hand has finite values, so others are another fault's */
    int64_t option;       /* that the last row took */
    double distance;
    bool told; /* some row has fitted it that cannot fit the declared meaning */
} hearing;

static double row_effort(const afz_problem *p, int64_t keys) {
    return (double)(keys + 8) * (p->d + p->dv + PAIR_EFFORT);
}

static afz_accord judge_reading(hearing *h, afz_reading *r) {
    *h->effort -= row_effort(&r->p, afz_reading_span(r));
    afz_scored *pairs = malloc(sizeof *pairs * (size_t)(afz_reading_span(r) + 1));
    if (!pairs) return AFZ_MISFIT;
    afz_reading_score(r, pairs);
    if (h->meaning.kind->rescore) h->meaning.kind->rescore(r);
    const afz_accord fit = afz_reading_judge(r, &h->distance);
    free(pairs);
    return fit;
}

static bool is_finite(const afz_exhibit *e, int64_t row) {
    float got[AFZ_MAX_HEAD_SIZE + 1];
    afz_exhibit_read(got, e, row);
    bool finite = !isnan(got[e->exam.problem.dv]);
    for (int c = 0; c < e->exam.problem.dv; c++) finite &= isfinite(got[c]);
    return finite;
}

/* Tries the row's options, from the one that the last row took. */
static afz_accord judge_row(hearing *h, const afz_exhibit *e, int64_t row) {
    const afz_meaning_kind *kind = h->meaning.kind;
    afz_reading declared, r;
    afz_reading_begin(&declared, e, row);
    declared.x = h->meaning.x;
    declared.y = h->meaning.y;
    memcpy(&r, &declared, sizeof r);
    const int64_t options = kind->read(&r);
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-exp42-c,cert-flp37-c): a copy */
    const bool unchanged = !kind->rescore && memcmp(&r, &declared, sizeof r) == 0;
    if (options == 0 || (options == 1 && unchanged))
        return afz_exhibit_is_wrong(e, row) ? AFZ_MISFIT : AFZ_FITS;
    const int64_t tried = is_finite(e, row) ? options : 1; /* no choice makes a NaN */
    for (int64_t step = 0; *h->effort > 0 && step < tried; step++) {
        r = declared;
        r.option = (h->option + step) % options;
        kind->read(&r);
        const afz_accord fit = judge_reading(h, &r);
        if (fit == AFZ_MISFIT) continue;
        h->option = r.option;
        return fit;
    }
    return AFZ_MISFIT;
}

static bool row_fits(hearing *h, const afz_exhibit *e, int64_t row) {
    if (!afz_exhibit_judges(e, row) || (h->skips_nonfinite && !is_finite(e, row))) return true;
    const afz_accord fit = judge_row(h, e, row);
    h->told |= fit == AFZ_TELLS;
    return fit != AFZ_MISFIT;
}

static bool first_wrong_rows_fit(hearing *h, const afz_exhibit *e) {
    if (h->meaning.backward) return true;
    int64_t row = -1;
    for (int i = 0; i < FIRST_WRONG_ROWS && (row = afz_exhibit_next_wrong(e, row + 1)) >= 0; i++)
        if (!row_fits(h, e, row)) return false;
    return true;
}

/* A gradient sums over rows, so it is judged whole, and each row is scored twice. */
static bool gradients_fit(hearing *h, const afz_exhibit *e) {
    const afz_problem *p = &e->exam.problem;
    *h->effort -= 2 * (double)afz_exhibit_rows(e) * row_effort(p, p->nk);
    const afz_accord fit = *h->effort > 0 ? afz_backward_judge(&h->meaning, e) : AFZ_MISFIT;
    h->told |= fit == AFZ_TELLS;
    return fit != AFZ_MISFIT;
}

static bool all_rows_fit(hearing *h, const afz_exhibit *e) {
    if (h->meaning.backward) return gradients_fit(h, e);
    const afz_problem *p = &e->exam.problem;
    const int64_t rows = afz_exhibit_rows(e);
    const int64_t step = (int64_t)((double)rows * row_effort(p, p->nk) / SAMPLED_EFFORT) | 1;
    if (!first_wrong_rows_fit(h, e)) return false;
    for (int64_t row = step / 2; row < rows; row += step)
        if (!row_fits(h, e, row)) return false;
    return true;
}

static double distance_at(hearing *h, const afz_exhibit *e, double y) {
    h->meaning.y = y;
    h->distance = 0;
    int64_t row = -1;
    for (int i = 0; i < FIRST_WRONG_ROWS && (row = afz_exhibit_next_wrong(e, row + 1)) >= 0; i++)
        judge_row(h, e, row);
    return h->distance > 0 ? h->distance : INFINITY;
}

/* The best factor of either sign on a grid of ratios, and then on finer and finer grids. */
static double best_factor(hearing *h, const afz_exhibit *e) {
    enum { COARSE = 24, HALVINGS = 26 };
    double best = 1, least = INFINITY;
    for (int i = 0; i < 4 * COARSE + 2 * HALVINGS; i++) {
        const int finer = (i - 4 * COARSE) / 2, sign = i % 2 ? -1 : 1, place = i / 2 - COARSE;
        const double y =
            i < 4 * COARSE ? sign * exp2((place + 0.01) / 3) : best * exp2(ldexp(sign, -finer) / 6);
        const double distance = distance_at(h, e, y);
        if (distance < least) best = y, least = distance;
    }
    return best;
}

/* A fitted factor is kept while it serves, and is given no more digits than it needs. */
static bool exhibit_fits(hearing *h, const afz_exhibit *e) {
    enum { MOST_DIGITS = 7 };
    h->told = false;
    if (all_rows_fit(h, e)) return true;
    if (h->meaning.kind->freedom != AFZ_FITTED || e->result.verdict != AFZ_FAIL) return false;
    const double best = best_factor(h, e);
    for (int digits = 2; digits <= MOST_DIGITS; digits++) {
        const double unit = pow(10, floor(log10(fabs(best))) + 1 - digits);
        h->meaning.y = round(best / unit) * unit;
        h->told = false;
        if (all_rows_fit(h, e)) return true;
    }
    return false;
}

/* Whether nothing is wrong outside the pass that the meaning is about. */
static bool is_in_pass(const afz_meaning *meaning, const afz_exhibit *e) {
    return e->result.verdict != AFZ_FAIL || meaning->backward == afz_exhibit_fails_backward(e);
}

bool afz_meaning_fits(const afz_meaning *meaning, const afz_exhibit *exhibit, double effort) {
    hearing h = {.meaning = *meaning, .effort = &effort};
    return is_in_pass(meaning, exhibit) && exhibit_fits(&h, exhibit);
}

typedef struct search {
    const afz_exhibit *const *exhibits;
    int count;
    double *effort;
    afz_match match;
    bool everywhere; /* the match also fits every exhibit that passes */
} search;

/* Extreme values meet faults of their own, so they are held only against meanings about them. */
static bool bears_on(const afz_meaning *meaning, const afz_exhibit *e) {
    return is_in_pass(meaning, e) && (!e->extreme || meaning->kind->by_values);
}

static bool binds(const afz_meaning *meaning, const afz_exhibit *e) {
    return bears_on(meaning, e) && (e->same_shape || e->result.verdict == AFZ_FAIL);
}

/* Fitting a factor to each case in turn leaves one that may serve them all. */
static bool factor_varies(hearing *h, const search *s) {
    for (int i = 0; i < s->count; i++)
        if (binds(&h->meaning, s->exhibits[i]) && !all_rows_fit(h, s->exhibits[i])) return true;
    return false;
}

/* Returns how many exhibits tell for the meaning, or 0 if it is refuted or the evidence is thin. A
 * meaning with freedom can fit a few channels, or one dominant key, by luck. */
static int hear(hearing *h, const search *s) {
    const afz_meaning_kind *kind = h->meaning.kind;
    for (int i = 0; kind->freedom != AFZ_FITTED && i < s->count; i++)
        if (binds(&h->meaning, s->exhibits[i]) && !first_wrong_rows_fit(h, s->exhibits[i]))
            return 0;
    int cases = 0;
    bool plainly = kind->freedom == AFZ_FIXED || kind->by_values;
    for (int same_shape = 1; same_shape >= 0 && (same_shape || cases); same_shape--)
        for (const afz_exhibit *const *e = s->exhibits; e < s->exhibits + s->count; e++) {
            if ((*e)->same_shape != same_shape || !binds(&h->meaning, *e)) continue;
            if (!exhibit_fits(h, *e)) return 0;
            cases += h->told;
            plainly |= h->told && (*e)->plain;
        }
    return plainly && cases >= TELLING_CASES ? cases : 0;
}

/* Whether two meanings differ by more than a choice of words, of which the first says least. */
static bool are_rivals(const afz_meaning *a, const afz_meaning *b) {
    return a->kind != b->kind || (a->x != b->x && !a->kind->x.names) ||
           (a->y != b->y && !a->kind->y.names);
}

/* Returns whether the meaning stands. */
static bool consider(search *s, afz_meaning meaning) {
    const afz_meaning_kind *kind = meaning.kind;
    const afz_exhibit *first = s->exhibits[0];
    hearing h = {.meaning = meaning,
                 .effort = s->effort,
                 .skips_nonfinite = first->result.kind != AFZ_NONFINITE && !kind->by_values};
    const int cases = hear(&h, s);
    if (!cases) return false;
    const bool varies = kind->freedom == AFZ_FITTED && factor_varies(&h, s);
    bool everywhere = !varies;
    for (int i = 0; i < s->count && everywhere; i++)
        if (bears_on(&meaning, s->exhibits[i]) && !binds(&meaning, s->exhibits[i]))
            everywhere = all_rows_fit(&h, s->exhibits[i]);
    if (varies) exhibit_fits(&h, first);
    /* Of two that fit alike, one that remembers also says why the earlier call is needed. */
    const afz_meaning_kind *held = s->match.meaning.kind;
    if (!held || everywhere > s->everywhere ||
        (everywhere == s->everywhere && kind->remembers > held->remembers)) {
        s->match = (afz_match){.meaning = h.meaning, .varies = varies, .cases = cases};
        s->everywhere = everywhere;
    } else if (everywhere == s->everywhere && kind->remembers == held->remembers &&
               !s->match.rival.kind && are_rivals(&s->match.meaning, &h.meaning)) {
        s->match.rival = h.meaning;
    }
    return true;
}

static double choice(const afz_choices *choices, int index) {
    return choices->values ? choices->values[index] : choices->count ? index : 1;
}

/* The backward pass scores its keys anew, so it can mistake them as the forward pass can. */
static void consider_kind(search *s, const afz_meaning_kind *kind) {
    const bool backward = afz_exhibit_fails_backward(s->exhibits[0]);
    if (backward ? kind->freedom != AFZ_FIXED || kind->rescore : kind->backward) return;
    /* What goes by the values shows in short rows too, and a fit takes hundreds of passes. */
    if (s->exhibits[0]->exam.problem.nk > LONG_ROW &&
        (kind->by_values || kind->freedom == AFZ_FITTED))
        return;
    for (int x = 0; x < afz_imax(kind->x.count, 1); x++)
        for (int y = 0; y < afz_imax(kind->y.count, 1); y++)
            if (consider(s,
                         (afz_meaning){kind, choice(&kind->x, x), choice(&kind->y, y), backward}) &&
                kind->nested)
                return;
}

void afz_meanings_search(afz_match *match, const afz_exhibit *const *exhibits, int count,
                         afz_freedom freedom, double effort) {
    search s = {.exhibits = exhibits, .count = count, .effort = &effort};
    int failing = 0;
    for (int i = 0; i < count; i++) failing += exhibits[i]->result.verdict == AFZ_FAIL;
    const afz_meaning_kind *kind;
    for (int i = 0; failing >= TELLING_CASES && (kind = afz_meaning_kind_at(i)); i++) {
        if (kind->freedom == freedom) consider_kind(&s, kind);
        /* Later kinds that go by the row say less, and would only fit as well. */
        if (freedom == AFZ_BY_ROW && s.match.meaning.kind) break;
    }
    *match = effort > 0 || s.everywhere ? s.match : (afz_match){0};
}

void afz_meaning_try(afz_match *match, const afz_exhibit *const *exhibits, int count,
                     afz_meaning meaning, double effort) {
    search s = {.exhibits = exhibits, .count = count, .effort = &effort};
    consider(&s, meaning);
    *match = s.match;
}
