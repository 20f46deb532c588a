#include "fuzz/triage/evidence.h"

#include "core/families.h"
#include "fuzz/traits.h"

/* A key's numbers become `times` themselves and `plus`. In a list, those that stand for "none" stay
 * unless `all`. */
typedef struct change {
    size_t key;
    double times, plus;
    bool all;
    int64_t multiple; /* that they are then rounded up to, or 0 */
} change;

typedef change step[3]; /* a change with `times` 0 is none */

/* clang-format off */
#define PLUS(field, n) {offsetof(afz_case, field), 1, n, false, 0}
#define TIMES(field, n) {offsetof(afz_case, field), n, 0, false, 0}
#define ALL_PLUS(field, n) {offsetof(afz_case, field), 1, n, true, 0}
#define ROUND_UP(field, n) {offsetof(afz_case, field), 1, 0, false, n}
#define STRIDES(role) {ALL_PLUS(layout[role].gap, 24)}, {PLUS(layout[role].offset, 13)}

/* Channels come first: with one, any weights can be mimicked by others. */
static const step enrichments[] = {
    {PLUS(d, 32), PLUS(dv, 32)}, {PLUS(nq, 5), PLUS(nk, 5)}, {PLUS(nk, 18)}, {PLUS(window, 2)},
    {TIMES(hq, 3), TIMES(hkv, 3)}, {PLUS(b, 1)},
};

static const step neighbours[] = {
    {PLUS(nk, 1)}, {TIMES(nk, 0.6)}, {ROUND_UP(nk, 256)},
    {PLUS(nk, 64)}, {PLUS(nk, 139)}, {PLUS(nk, 611)}, {PLUS(nq, 3)}, {PLUS(nq, 131), PLUS(nk, 240), TIMES(b, 0.5)},
    {PLUS(nq, 40)}, {PLUS(d, 13)}, {PLUS(d, 24), PLUS(dv, 8)}, {TIMES(hq, 2)},
    {ALL_PLUS(window, 3)}, {PLUS(window, 20), PLUS(nk, 64)}, {PLUS(window, 300)},
    {PLUS(first_keys, 3)}, {PLUS(chunk, 3)},
    {PLUS(page, 2)}, {PLUS(page, 23), PLUS(nk, 64)}, {PLUS(spare, 3)}, {TIMES(scale, 0.37)},
    {TIMES(scale, -1.3)}, {TIMES(softcap, 1.7)}, {PLUS(block, 5)},
    {PLUS(layout[AFZ_K].offset, 24), PLUS(layout[AFZ_V].offset, 3)},
    {ALL_PLUS(layout[AFZ_Q].gap, 16), ALL_PLUS(layout[AFZ_K].gap, 8), ALL_PLUS(layout[AFZ_V].gap, 24)},
    STRIDES(AFZ_Q), STRIDES(AFZ_K), STRIDES(AFZ_V), STRIDES(AFZ_MASK), STRIDES(AFZ_BIAS),
};

/* A family and its strength. The extreme ones are for failures that large scores may cause, or
 * that a mask value may, which they measure. */
#define FAMILY(name, strength) {AFZ_VALUES_##name, strength}
static const int64_t ordinary[][2] = {FAMILY(peaked, 0), FAMILY(negative, 0), FAMILY(needles, 2), FAMILY(count, 0)};
static const int64_t extreme[][2] = {
    FAMILY(peaked, 12), FAMILY(abyss, 1), FAMILY(abyss, 6), FAMILY(abyss, 10), FAMILY(abyss, 13),
    FAMILY(abyss, 15), FAMILY(huge, 0), FAMILY(huge, 5), FAMILY(huge, 13), FAMILY(ramp, 10),
};
/* clang-format on */

enum { FRESH_SEEDS = 3, PLAIN_CHANNELS = 8 };
/* A case is not made richer once that would leave the budget fewer than so many of its like. */
enum { AFFORDED_CASES = 16 };

static void apply(afz_case *c, const afz_case *old, const change *how) {
    const afz_key *key = afz_key_at(how->key);
    if (how->times == 0 ||
        ((key->derived || key->type == AFZ_REAL) && afz_key_is_default(key, old)))
        return;
    const double none = key->type == AFZ_LIST ? 0 : key->initial;
    const int count = afz_key_count(key, old);
    for (int i = 0; i < count; i++) {
        const double value = afz_key_get(key, old, i);
        double moved = fmax(fmin(value * how->times + how->plus, key->high), key->low);
        if (how->multiple) moved = (double)afz_round_up((int64_t)moved, how->multiple);
        if (count == 1)
            afz_case_set(c, key, value == 0 && key->type == AFZ_LIST ? 0 : moved);
        else if (value != none || how->all)
            afz_key_put(key, c, i, moved);
    }
}

/* Returns whether it is another case, inside the domain, and has no new feature. */
static bool take_step(afz_case *c, const afz_case *old, const step how, const afz_lab *lab) {
    afz_error why;
    *c = *old;
    for (size_t i = 0; i < sizeof(step) / sizeof *how; i++) apply(c, old, &how[i]);
    return afz_domain_fit(c, lab->domain, &why) && afz_case_differs(c, old) &&
           !(afz_traits_of(c) & ~afz_traits_of(old) & afz_traits_with(AFZ_FEATURE));
}

typedef struct gathering {
    afz_evidence *evidence;
    afz_lab *lab;
    afz_calls calls; /* the last is the richest form of the case that fails */
    bool extreme;
} gathering;

/* Runs the case after the earlier calls, and returns whether it fails. */
static bool show(gathering *g, const afz_calls *calls, const afz_case *c, bool same_shape) {
    const afz_specimen *earlier = NULL;
    for (int i = 0; i < calls->count - 1; i++)
        if (!(earlier = afz_specimens_add(&g->evidence->earlier, g->lab, &calls->of[i])))
            return false;
    afz_specimen *s = afz_specimens_add(&g->evidence->specimens, g->lab, c);
    if (!s) return false;
    s->exhibit.earlier = earlier ? &earlier->exhibit.placed : NULL;
    s->exhibit.same_shape = same_shape;
    s->exhibit.extreme = g->extreme;
    s->exhibit.plain = c->dv >= PLAIN_CHANNELS && c->bias <= AFZ_BIAS_NORMAL &&
                       (c->values == AFZ_VALUES_normal || c->values == AFZ_VALUES_count ||
                        c->values == AFZ_VALUES_bands || c->values == AFZ_VALUES_needles);
    return s->exhibit.result.verdict == AFZ_FAIL;
}

/* Every variation has values that nothing has been fitted to. */
static bool show_afresh(gathering *g, const afz_calls *calls, afz_case *c, bool same_shape) {
    afz_error why;
    c->seed = g->evidence->specimens.count + 1000;
    return afz_domain_fit(c, g->lab->domain, &why) && show(g, calls, c, same_shape);
}

/* Returns whether the richest case fails on this family, and then keeps it if `keep`. */
static bool show_family(gathering *g, const int64_t family[2], bool keep) {
    afz_case c = *afz_calls_last(&g->calls);
    c.values = family[0];
    c.strength = family[1];
    c.position = 0;
    const bool fails = show_afresh(g, &g->calls, &c, true);
    if (fails && keep) *afz_calls_last(&g->calls) = c;
    return fails;
}

static bool is_cheap(const afz_lab *lab, const afz_case *c) {
    return afz_lab_show_cost(lab, c) * AFFORDED_CASES < lab->budget;
}

/* What a kernel keeps between calls depends on their having one shape, so all grow together. */
static void enrich(gathering *g, const step how) {
    afz_calls richer = {.count = g->calls.count};
    afz_case *c = afz_calls_last(&richer);
    for (int i = 0; i < richer.count; i++)
        if (!take_step(&richer.of[i], &g->calls.of[i], how, g->lab)) return;
    if (is_cheap(g->lab, c) && show_afresh(g, &richer, c, false)) g->calls = richer;
}

/* Moves to a family under which the failure does not hang on the draw, or on the sizes. */
static void steady(gathering *g) {
    static const int64_t steady_families[][2] = {FAMILY(normal, 0), FAMILY(negative, 0),
                                                 FAMILY(abyss, 1)};
    const afz_case *rich = afz_calls_last(&g->calls);
    for (int i = 0; i < AFZ_COUNT(steady_families) && rich->values != AFZ_VALUES_normal; i++)
        if (show_family(g, steady_families[i], true)) return;
}

static void vary_values(gathering *g) {
    static const int64_t normal[2] = FAMILY(normal, 0);
    const afz_case *rich = afz_calls_last(&g->calls);
    for (int i = 0; i < FRESH_SEEDS; i++) {
        afz_case c = *rich;
        if (c.values == AFZ_VALUES_count || c.values == AFZ_VALUES_bands) c.position += 1 + 7 * i;
        show_afresh(g, &g->calls, &c, true);
    }
    const bool is_ordinary = rich->values == AFZ_VALUES_normal || show_family(g, normal, true);
    for (int i = 0; i < AFZ_COUNT(ordinary); i++) show_family(g, ordinary[i], false);
    const afz_result *first = &g->evidence->specimens.of[0]->exhibit.result;
    if (is_ordinary && !(first->saw & AFZ_SAW_LARGE) && !first->witness.row_is_empty) return;
    g->extreme = is_ordinary;
    for (int i = 0; i < AFZ_COUNT(extreme); i++) show_family(g, extreme[i], false);
    g->extreme = false;
}

/* NaN in an empty row may come of its first tiles being empty, and then also shows in the
 * later rows under a narrow window. */
static void show_late_rows(gathering *g) {
    enum { LENGTH = 300, LEFT_WINDOW = 3 };
    const afz_result *first = &g->evidence->specimens.of[0]->exhibit.result;
    afz_case c = *afz_calls_last(&g->calls);
    if (first->kind != AFZ_NONFINITE || !first->witness.row_is_empty) return;
    afz_case_set(&c, AFZ_KEY(nq), LENGTH);
    afz_case_set(&c, AFZ_KEY(nk), LENGTH);
    c.window[0] = LEFT_WINDOW;
    show_afresh(g, &g->calls, &c, false);
}

bool afz_evidence_gather(afz_evidence *evidence, afz_lab *lab, const afz_calls *calls) {
    gathering g = {.evidence = evidence, .lab = lab, .calls = *calls};
    const afz_case *rich = afz_calls_last(&g.calls);
    if (calls->count > 1) afz_worker_stop(lab->worker);
    if (!show(&g, calls, rich, true)) return false;
    if (is_cheap(lab, rich)) steady(&g);
    for (int i = rich->dv >= 32; i < AFZ_COUNT(enrichments); i++) enrich(&g, enrichments[i]);
    vary_values(&g);
    evidence->rich = *rich;
    for (int i = 0; calls->count == 1 && i < AFZ_COUNT(neighbours); i++) {
        afz_case c;
        if (take_step(&c, rich, neighbours[i], lab)) show_afresh(&g, calls, &c, false);
    }
    if (calls->count == 1) {
        show_late_rows(&g);
        return true;
    }
    afz_worker_stop(lab->worker);
    afz_specimens_add(&evidence->specimens, lab, rich); /* with no earlier call, it passes */
    return true;
}

void afz_evidence_free(afz_evidence *evidence) {
    afz_specimens_free(&evidence->specimens);
    afz_specimens_free(&evidence->earlier);
}
