#include "fuzz/mutate.h"

/* Any value that one of the domain's rules allows, so that no part of a narrow domain is missed. */
static void draw_from_rule(afz_case *c, const afz_domain *domain, const afz_rule *rule,
                           afz_random *r) {
    const afz_key *key = rule->key;
    const int option = (int)afz_random_between(r, 0, rule->options - 1);
    for (int i = 0; i < key->count && rule->width <= key->count; i++) {
        const afz_range *range = afz_rule_range(domain, rule, option, i);
        if (range->low_key || range->high_key) return;
        const double span = range->high - range->low;
        const double kind = afz_random_unit(r);
        const double along = kind < 0.1   ? span
                             : kind < 0.5 ? span * afz_random_unit(r)
                                          : afz_random_scale(r, 1, span + 2) - 1;
        const bool open = range->high == key->high && key->high > AFZ_MAX_HEAD_SIZE;
        const double value = range->low + fmin(open ? fmod(along, AFZ_USUAL_LENGTH) : along, span);
        if (i == 0) afz_case_set(c, key, value);
        afz_key_put(key, c, i, value);
    }
}

static bool applies(const afz_aspect *a, const afz_domain *domain, bool same_shape) {
    return !(a->feature & ~domain->features) && !(same_shape && a->reshapes);
}

void afz_case_draw(afz_case *c, const afz_domain *domain, afz_random *r) {
    const double richness = (double)AFZ_ONE_OF(r, 0, 1, 2, 2, 3, 3, 5, 7) / 12;
    const afz_aspect *a = afz_aspects;
    afz_case_default(c);
    for (; a->key == AFZ_BASIC; a++) a->change(c, r);
    /* Features are drawn for the sizes that the domain allows. */
    for (int i = 0; i < domain->rule_count; i++)
        if (afz_random_chance(r, 0.5)) draw_from_rule(c, domain, &domain->rules[i], r);
    for (; a < afz_aspects + afz_aspect_count; a++)
        if (applies(a, domain, false) && afz_random_chance(r, richness * a->weight))
            a->change(c, r);
    if (domain->features & AFZ_GRAD) afz_draw_gradients(c, r);
}

static void undo(afz_case *c, const afz_aspect *a) {
    const afz_key *key = afz_key_at(a->key);
    afz_case_set(c, key, afz_key_default(key, c));
    if (a->feature != AFZ_STRIDES) return;
    memset(c->layout, 0, sizeof c->layout);
    c->dout_order = 0;
}

void afz_case_mutate(afz_case *c, const afz_domain *domain, afz_random *r, bool same_shape) {
    if (!same_shape && domain->rule_count && afz_random_chance(r, 0.1)) {
        draw_from_rule(c, domain, &domain->rules[afz_random_between(r, 0, domain->rule_count - 1)],
                       r);
        return;
    }
    const afz_aspect *chosen = afz_aspects;
    double total = 0;
    for (const afz_aspect *a = afz_aspects; a < afz_aspects + afz_aspect_count; a++) {
        if (!applies(a, domain, same_shape)) continue;
        total += a->weight;
        if (afz_random_chance(r, a->weight / total)) chosen = a;
    }
    const bool on = chosen->key != AFZ_BASIC && !afz_key_is_default(afz_key_at(chosen->key), c);
    if (on && afz_random_chance(r, 0.6))
        undo(c, chosen);
    else
        chosen->change(c, r);
}
