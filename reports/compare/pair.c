#include "reports/compare/pair.h"

#include <stdlib.h>

#include "reports/compare/parts.h"

/* Below the one, the scatter among cases says nothing; below the other, it may say too little. */
enum { FEW_CASES = 5, SOME_CASES = 20 };
#define CAP_AS_FACTOR 1.5
#define CAP_IN_ULPS 0.5

/* One measure, as it is judged on some of the cases. */
typedef struct test {
    afz_measure measure;
    double margin, chance;
    double *before, *after, *by; /* room for a value of each match */
} test;

/* A case that is exact on both sides says nothing of how either rounds. */
static bool tells(const afz_match *m, afz_measure measure) {
    const afz_measure error = measure == AFZ_OF_BIAS ? AFZ_OF_ERROR : measure;
    const bool exact = !afz_is_time(measure) && m->before->of[error].value == AFZ_LOG_OF_NO_ERROR &&
                       m->after->of[error].value == AFZ_LOG_OF_NO_ERROR;
    return !exact && !isnan(m->before->of[measure].value + m->after->of[measure].value);
}

/* The change, turned so that more is worse. A bias is worse if it is further from zero. */
static afz_estimate harm(const afz_change *c, afz_measure measure) {
    const bool grew = fabs(c->after) > fabs(c->before);
    if (measure != AFZ_OF_BIAS || grew == (c->by.middle > 0)) return c->by;
    return (afz_estimate){-c->by.middle, -c->by.high, -c->by.low};
}

static afz_trend trend_of(const afz_change *c, const test *t) {
    const afz_estimate by = harm(c, t->measure);
    if (by.low > t->margin) return AFZ_WORSE;
    if (by.high < -t->margin) return AFZ_BETTER;
    return fmax(-by.low, by.high) <= t->margin ? AFZ_SAME : AFZ_UNCLEAR;
}

/* From each case's own scatter, so even one case gives an interval. */
static double radius_from_noise(const afz_match *matches, int64_t count, const test *t) {
    double variance = 0;
    int64_t n = 0;
    int64_t freedom = 0;
    for (const afz_match *m = matches; m < matches + count; m++) {
        if (!tells(m, t->measure)) continue;
        const afz_reading *a = &m->before->of[t->measure];
        const afz_reading *b = &m->after->of[t->measure];
        variance += pow(a->scatter, 2) + pow(b->scatter, 2);
        freedom += afz_imin(a->freedom, b->freedom);
        n++;
    }
    return freedom ? afz_student_bound(t->chance, freedom) * sqrt(variance) / (double)n : INFINITY;
}

static afz_change change_in(const afz_match *matches, int64_t count, const test *t) {
    afz_change c = {.cases = 0};
    for (const afz_match *m = matches; m < matches + count; m++) {
        if (!tells(m, t->measure)) continue;
        t->before[c.cases] = m->before->of[t->measure].value;
        t->after[c.cases] = m->after->of[t->measure].value;
        t->by[c.cases] = t->after[c.cases] - t->before[c.cases];
        c.cases++;
    }
    if (!c.cases) return c;
    const double cap = t->measure == AFZ_OF_BIAS ? CAP_IN_ULPS : log(CAP_AS_FACTOR);
    c.before = afz_trimmed_mean(t->before, c.cases, t->chance, cap).middle;
    c.after = afz_trimmed_mean(t->after, c.cases, t->chance, cap).middle;
    c.by = afz_trimmed_mean(t->by, c.cases, t->chance, cap);
    const bool identical = t->by[0] == 0 && t->by[c.cases - 1] == 0;
    if (afz_is_time(t->measure) ? c.cases < FEW_CASES : identical)
        c.by.low = c.by.high = c.by.middle;
    const double radius = afz_is_time(t->measure) ? radius_from_noise(matches, count, t) : 0;
    c.by.low = fmin(c.by.low, c.by.middle - radius);
    c.by.high = fmax(c.by.high, c.by.middle + radius);
    c.trend = trend_of(&c, t);
    return c;
}

/* Too few cases to stand for others can still show a large change in themselves. */
static afz_change change_in_whole(const afz_part *all, const test *whole) {
    test t = *whole;
    t.chance /= 2;
    const afz_change among = change_in(all->matches, all->count, &t);
    if (afz_is_time(t.measure) || among.trend != AFZ_UNCLEAR || among.cases >= SOME_CASES)
        return among;
    const double radius = radius_from_noise(all->matches, all->count, &t);
    afz_change within = among;
    within.by.low = within.by.middle - radius;
    within.by.high = within.by.middle + radius;
    t.margin *= AFZ_PART_MARGINS;
    within.trend = trend_of(&within, &t);
    return within.trend == AFZ_WORSE || within.trend == AFZ_BETTER ? within : among;
}

static bool ranks_above(const afz_change *a, const afz_change *b, afz_measure measure) {
    if (!b->cases) return true;
    if ((a->trend == AFZ_WORSE) != (b->trend == AFZ_WORSE)) return a->trend == AFZ_WORSE;
    return harm(a, measure).low > harm(b, measure).low;
}

static void keep_place(afz_changes *changes, afz_change place, afz_measure measure) {
    for (afz_change *kept = changes->places; kept < changes->places + AFZ_PLACES; kept++) {
        if (!place.cases || !ranks_above(&place, kept, measure)) continue;
        const afz_change lower = *kept;
        *kept = place;
        place = lower;
    }
}

/* A part is named if it is worse and the whole is not, or if it is surely worse than both the whole
 * and the margin. */
static void find_places(afz_changes *changes, const afz_list *parts, const test *whole) {
    const afz_measure measure = whole->measure;
    const double to_pass = fmax(harm(&changes->whole, measure).high, whole->margin);
    AFZ_EACH (afz_part, part, *parts) {
        test t = *whole;
        t.margin *= part->is_format ? 1 : AFZ_PART_MARGINS;
        t.chance /= parts->count;
        afz_change place = change_in(part->matches, part_at ? part->count : 0, &t);
        if (place.cases == changes->whole.cases ||
            place.cases < (afz_is_time(measure) ? 1 : FEW_CASES))
            continue;
        snprintf(place.part, sizeof place.part, "%s", part->name);
        if ((place.trend == AFZ_WORSE && changes->whole.trend != AFZ_WORSE) ||
            harm(&place, measure).low > to_pass)
            keep_place(changes, place, measure);
    }
}

static void find_extreme(afz_changes *changes, const afz_part *all, const test *whole) {
    test t = *whole;
    t.margin *= AFZ_PART_MARGINS;
    t.chance /= (double)changes->whole.cases;
    for (const afz_match *m = all->matches; m < all->matches + all->count; m++) {
        afz_change one = change_in(m, 1, &t);
        one.case_text = m->after->case_text;
        if (!one.cases || harm(&one, t.measure).middle <= 0) continue;
        if (afz_is_time(t.measure)
                ? ranks_above(&one, &changes->extreme, t.measure)
                : harm(&one, t.measure).middle > harm(&changes->extreme, t.measure).middle)
            changes->extreme = one;
    }
}

/* Each measure gets an equal share of the chance: a third of it for the whole, a third among the
 * parts, and a third among the single cases. */
static bool measure_all(afz_pair *pair, const afz_list *parts, const afz_rules *rules) {
    const afz_part *all = parts->items[0];
    double *room = calloc(3 * (size_t)all->count, sizeof *room);
    if (!room) return false;
    for (int measure = 0; measure < AFZ_MEASURES; measure++) {
        const test t = {measure, rules->margins[measure], rules->chance / AFZ_MEASURES / 3,
                        room,    room + all->count,       room + 2 * all->count};
        afz_changes *changes = &pair->of[measure];
        if (!isnan(t.margin)) changes->whole = change_in_whole(all, &t);
        if (changes->whole.cases < 2) continue;
        find_places(changes, parts, &t);
        find_extreme(changes, all, &t);
    }
    free(room);
    return true;
}

static bool meet(afz_pair *pair, afz_list *parts, const afz_outcome *a, const afz_outcome *b) {
    if (a->verdict == AFZ_DECLINED) return true;
    pair->dropped += b->verdict == AFZ_DECLINED;
    if (b->verdict == AFZ_DECLINED) return true;
    pair->common++;
    pair->mended += a->verdict == AFZ_FAIL && b->verdict == AFZ_PASS;
    if (a->verdict != AFZ_FAIL && b->verdict == AFZ_FAIL && !b->known) {
        if (!pair->broken++ || b->order < pair->first_broken->order) pair->first_broken = b;
    }
    return afz_parts_add(parts, (afz_match){a, b});
}

bool afz_pair_compare(afz_pair *pair, const afz_rules *rules) {
    afz_list parts = {0};
    bool ok = true;
    for (int i = 0, j = 0; ok && i < pair->before->count && j < pair->after->count;) {
        const afz_outcome *a = &pair->before->outcomes[i];
        const afz_outcome *b = &pair->after->outcomes[j];
        const int order = strcmp(a->case_text, b->case_text);
        if (order == 0) ok = meet(pair, &parts, a, b);
        i += order <= 0;
        j += order >= 0;
    }
    ok = ok && (!parts.count || measure_all(pair, &parts, rules));
    afz_parts_free(&parts);
    return ok;
}

bool afz_changes_are_worse(const afz_changes *changes) {
    return changes->whole.trend == AFZ_WORSE || changes->places[0].trend == AFZ_WORSE ||
           changes->extreme.trend == AFZ_WORSE;
}
