#include "fuzz/triage/clause.h"

#include "core/result.h"
#include "fuzz/traits.h"

/* Traits that are no feature, and that no clause about a number covers. */
#define OTHER_TRAITS                                                                               \
    afz_traits_named("score_strides top_left csr descale many_heads f32 f16 bf16 out_dtype "       \
                     "values")

/* Where a trait's own words do not go after "when there is". */
static const char *const phrases[][2] = {
    {"gqa", "hq != hkv"},
    {"dv", "dv != d"},
    {"scale", "the scale is not the default"},
    {"causal", "causal=1"},
    {"first_keys", "first_keys > 0"},
    {"chunk", "chunk > 0"},
    {"softcap", "softcap > 0"},
    {"sinks", "sinks=1"},
    {"grad", "gradients are asked for"},
    {"packed", "packed=1"},
    {"paged", "K and V are paged"},
    {"lengths", "an entry is shorter than its tensor"},
    {"far", "offsets pass 2^30"},
    {"strides", "a tensor is not contiguous"},
    {"top_left", "align=top-left"},
    {"descale", "descale != tensor"},
    {"many_heads", "b * hq > 4096"},
    {"f32", "dtype=f32"},
    {"f16", "dtype=f16"},
    {"bf16", "dtype=bf16"},
    {"values", "values != normal"},
};

static int64_t value_of(const afz_key *key, const afz_case *c, int entry) {
    const bool listed = key->type == AFZ_LIST && afz_key_count(key, c) > 1;
    return (int64_t)afz_key_get(key, c, listed ? entry : 0);
}

static int64_t bound_of(const afz_clause *clause, const afz_case *c, int entry) {
    return clause->number + (clause->other ? value_of(clause->other, c, entry) : 0);
}

static bool holds_of_entry(const afz_clause *clause, const afz_case *c, int entry) {
    const int64_t x = value_of(clause->key, c, entry), bound = bound_of(clause, c, entry);
    switch (clause->relation) {
    case AFZ_UNEQUAL: return x != bound;
    case AFZ_OVER: return x > bound;
    case AFZ_AT_MOST: return x <= bound;
    case AFZ_NO_MULTIPLE: return bound > 0 && x % bound != 0;
    default: return x % bound == clause->remainder;
    }
}

bool afz_clause_holds(const afz_clause *clause, const afz_case *c, uint32_t saw) {
    if (clause->relation == AFZ_ORACLE_SAW) return saw & clause->number;
    if (clause->relation == AFZ_HAS_TRAIT)
        return afz_traits[clause->number].holds(&afz_traits[clause->number], c);
    for (int entry = 0; entry < afz_imax(c->nq.count, c->nk.count); entry++)
        if (holds_of_entry(clause, c, entry)) return true;
    return false;
}

typedef struct listing {
    afz_clause *clauses;
    int count;
    const afz_case *c;
    uint32_t saw;
} listing;

static void offer(listing *l, afz_clause clause) {
    if (l->count < AFZ_MOST_CLAUSES && afz_clause_holds(&clause, l->c, l->saw))
        l->clauses[l->count++] = clause;
}

static void offer_relations(listing *l) {
    const afz_key *nq = AFZ_KEY(nq), *nk = AFZ_KEY(nk);
    offer(l, (afz_clause){.relation = AFZ_UNEQUAL, nq, nk});
    offer(l, (afz_clause){.relation = AFZ_OVER, nq, nk});
    offer(l, (afz_clause){.relation = AFZ_OVER, nk, nq});
    if (l->c->window[0] >= 0) offer(l, (afz_clause){.relation = AFZ_OVER, nk, AFZ_KEY(window)});
    if (l->c->chunk) offer(l, (afz_clause){.relation = AFZ_OVER, nk, AFZ_KEY(chunk)});
    if (l->c->page) offer(l, (afz_clause){.relation = AFZ_OVER, nk, AFZ_KEY(page)});
    if (l->c->page) offer(l, (afz_clause){.relation = AFZ_NO_MULTIPLE, nk, AFZ_KEY(page)});
    offer(l, (afz_clause){.relation = AFZ_AT_MOST, AFZ_KEY(causal)});
}

static void offer_bounds(listing *l, const afz_key *key, int64_t tile) {
    offer(l, (afz_clause){.relation = AFZ_AT_MOST, key});
    for (int64_t power = 1; power <= AFZ_MAX_LENGTH; power *= 2) {
        if (power >= 16) offer(l, (afz_clause){.relation = AFZ_OVER, key, NULL, power - 1});
        offer(l, (afz_clause){.relation = AFZ_OVER, key, NULL, power});
    }
    for (int64_t m = tile; m >= 2; m /= 2)
        offer(l, (afz_clause){.relation = AFZ_NO_MULTIPLE, key, NULL, m});
    for (int64_t most = afz_imax(tile, 1); most >= 1; most /= 2)
        offer(l, (afz_clause){.relation = AFZ_AT_MOST, key, NULL, most});
    for (int64_t m = 2; m <= tile; m *= 2)
        offer(l, (afz_clause){.relation = AFZ_LEAVES, key, NULL, m, value_of(key, l->c, 0) % m});
}

int afz_clauses_of(afz_clause clauses[AFZ_MOST_CLAUSES], const afz_case *c, uint32_t saw) {
    listing l = {clauses, 0, c, saw};
    offer(&l, (afz_clause){.relation = AFZ_ORACLE_SAW, .number = AFZ_SAW_EMPTY_ROW});
    offer(&l, (afz_clause){.relation = AFZ_ORACLE_SAW, .number = AFZ_SAW_LARGE});
    const afz_trait_set traits = afz_traits_with(AFZ_FEATURE) | OTHER_TRAITS;
    for (int i = 0; i < afz_trait_count; i++)
        if (traits >> i & 1) offer(&l, (afz_clause){.relation = AFZ_HAS_TRAIT, .number = i});
    offer_relations(&l);
    offer_bounds(&l, AFZ_KEY(nk), 256);
    for (int64_t m = 192; m >= 48; m /= 2)
        offer(&l, (afz_clause){.relation = AFZ_NO_MULTIPLE, AFZ_KEY(nk), NULL, m});
    offer_bounds(&l, AFZ_KEY(nq), 128);
    offer_bounds(&l, AFZ_KEY(d), 64);
    if (c->dv != c->d) offer_bounds(&l, AFZ_KEY(dv), 64);
    if (c->page) offer_bounds(&l, AFZ_KEY(page), 64);
    if (c->hkv != c->hq) offer_bounds(&l, AFZ_KEY(hkv), 0);
    offer_bounds(&l, AFZ_KEY(hq), 0);
    offer_bounds(&l, AFZ_KEY(b), 0);
    return l.count;
}

static bool is_barely(int turn) {
    return turn == 1 || turn == 2;
}

static int64_t breaking_value(const afz_clause *clause, int64_t x, int64_t bound, int turn,
                              afz_random *r) {
    const bool barely = is_barely(turn);
    switch (clause->relation) {
    case AFZ_UNEQUAL: return bound;
    case AFZ_OVER: return barely ? bound : afz_random_between(r, (bound + 3) / 4, bound);
    case AFZ_AT_MOST: return bound + (barely ? 1 : afz_random_between(r, 1, bound + 16));
    case AFZ_NO_MULTIPLE: /* an odd multiple says nothing about the next power of two */
        if (turn == 3 || turn == 4) return bound * (2 * turn - 3);
        return bound * ((x / bound + afz_random_between(r, 0, barely ? 0 : 2)) | 1);
    default: return x + (barely ? bound / 2 : afz_random_between(r, 1, bound - 1));
    }
}

/* A case that asks only for the gradient of its bias or sinks still asks for some without them. */
static void escape(afz_case *c, int trait, const afz_domain *domain) {
    afz_case with_dq = *c;
    with_dq.grad |= afz_grad_bit(AFZ_GRAD_Q);
    const bool had_gradients = c->grad;
    if (afz_trait_escape(c, trait, domain) && had_gradients && !c->grad &&
        afz_trait_escape(&with_dq, trait, domain))
        *c = with_dq;
}

void afz_case_tame_scores(afz_case *c) {
    c->values = c->strength = 0;
    c->bias = afz_imin(c->bias, AFZ_BIAS_NORMAL);
    c->scale = NAN;
}

/* The mask and the bias stay, and hide nothing. */
static void fill_rows(afz_case *c) {
    if (c->bias == AFZ_BIAS_INF) c->bias = AFZ_BIAS_NORMAL;
    c->mask = afz_imin(c->mask, AFZ_RANDOM);
    c->mask_empty = 0;
    c->density = 100;
}

void afz_clause_break(afz_case *c, const afz_clause *clause, const afz_domain *domain, int turn,
                      afz_random *r) {
    if (clause->relation == AFZ_HAS_TRAIT) escape(c, (int)clause->number, domain);
    if (clause->relation == AFZ_ORACLE_SAW)
        (clause->number == AFZ_SAW_LARGE ? afz_case_tame_scores : fill_rows)(c);
    if (clause->relation <= AFZ_HAS_TRAIT) return;
    const afz_key *key = clause->key;
    if (!afz_clause_holds(clause, c, 0)) return;
    if (clause->other && clause->other->type == AFZ_LIST) {
        c->nq = c->nk = afz_random_chance(r, 0.5) ? c->nk : c->nq;
        if (is_barely(turn)) return;
    }
    const int64_t group = c->hq / c->hkv;
    for (int entry = 0; entry < afz_key_count(key, c); entry++) {
        const int64_t x =
            breaking_value(clause, value_of(key, c, entry), bound_of(clause, c, entry), turn, r);
        const double value = fmax(fmin((double)x, key->high), 1);
        if (afz_key_count(key, c) == 1) afz_case_set(c, key, value);
        afz_key_put(key, c, entry, value);
    }
    if (key == AFZ_KEY(hkv)) c->hq = group * c->hkv;
}

static void describe_trait(char *text, size_t size, const afz_trait *trait) {
    for (int i = 0; i < AFZ_COUNT(phrases); i++) {
        if (strcmp(phrases[i][0], trait->name) != 0) continue;
        afz_append(text, size, "%s", phrases[i][1]);
        return;
    }
    afz_append(text, size, "the case has %s", trait->words);
}

void afz_clause_describe(char *text, size_t size, const afz_clause *clause) {
    const long long n = clause->number;
    const char *name = clause->key ? clause->key->name : NULL;
    if (clause->relation == AFZ_ORACLE_SAW)
        afz_append(text, size, "%s",
                   n == AFZ_SAW_LARGE ? "scores pass +-88" : "a row has no visible key");
    else if (clause->relation == AFZ_HAS_TRAIT)
        describe_trait(text, size, &afz_traits[n]);
    else if (clause->other && clause->relation == AFZ_NO_MULTIPLE)
        afz_append(text, size, "%s %% %s != 0", name, clause->other->name);
    else if (clause->other)
        afz_append(text, size, "%s %s %s", name, clause->relation == AFZ_OVER ? ">" : "!=",
                   clause->other == AFZ_KEY(window) ? "the left window" : clause->other->name);
    else if (clause->relation == AFZ_OVER && n > 1 && n % 2)
        afz_append(text, size, "%s >= %lld", name, n + 1);
    else if (clause->relation == AFZ_OVER)
        afz_append(text, size, "%s > %lld", name, n);
    else if (clause->relation == AFZ_AT_MOST)
        afz_append(text, size, n == 0 ? "%s=%lld" : n == 1 ? "%s == %lld" : "%s <= %lld", name, n);
    else if (clause->relation == AFZ_NO_MULTIPLE)
        afz_append(text, size, "%s %% %lld != 0", name, n);
    else
        afz_append(text, size, "%s %% %lld == %lld", name, n, (long long)clause->remainder);
}
