#include "fuzz/proposer.h"

#include "core/families.h"

enum { ATTEMPTS = 16, ATTEMPTS_AT_START = 4096, WARM_UP_CASES = 100, CASES_BETWEEN_CHOICES = 16 };

/* A GPU gets through many large cases even with this part of their shares. */
#define GPU_SHARES 0.4
#define GPU_DEAR 1e-3 /* seconds */

static double cost_of(const afz_proposer *p, const afz_case *c) {
    return afz_case_cost(c, p->machine);
}

static bool fit(afz_case *c, const afz_proposer *p, afz_error *why) {
    if (afz_lengths_max(&c->nq) == 0) afz_case_set(c, AFZ_KEY(nq), 1);
    return afz_domain_fit(c, p->domain, why);
}

static void shorten(afz_lengths *lengths, const afz_case *c, afz_random *r) {
    const int64_t most = afz_imax(afz_lengths_max(lengths) * 3 / 4, 1);
    for (int b = 0; b < lengths->count; b++)
        if (lengths->of[b] > most) lengths->of[b] = afz_length_draw(r, c, most);
}

/* Cuts one size, and the more likely the larger it is. Counts tend to stay at 2 or more, as many
 * faults need a second head or batch entry. */
static void cut(afz_case *c, afz_random *r, bool keep_keys) {
    const int64_t group = c->hq / c->hkv;
    const double weights[] = {(double)c->b - 1.7,
                              (double)c->hkv - 1.7,
                              (double)group - 1.7,
                              (double)(c->d + c->dv) / 48,
                              c->grad ? sqrt((double)afz_lengths_max(&c->nq)) / 6
                                      : (double)afz_lengths_max(&c->nq) / 12,
                              keep_keys ? 0 : sqrt((double)afz_lengths_max(&c->nk)) / 6};
    int chosen = 3;
    double total = 0;
    for (int i = 0; i < AFZ_COUNT(weights); i++) {
        total += fmax(weights[i], 0);
        if (weights[i] > 0 && afz_random_chance(r, weights[i] / total)) chosen = i;
    }
    switch (chosen) {
    case 0: c->b = (c->b + 1) / 2; break;
    case 1: c->hq = group * (c->hkv = (c->hkv + 1) / 2); break;
    case 2: c->hq = (group + 1) / 2 * c->hkv; break;
    case 3: c->d = (c->d + 1) / 2, c->dv = (c->dv + 1) / 2; break;
    case 4: shorten(&c->nq, c, r); break;
    default: shorten(&c->nk, c, r); break;
    }
    if (c->qkv) afz_case_interleave(c);
}

/* Brings a case that fits the domain under `allowance`, as far as the domain lets it. */
static double economise(afz_case *c, afz_proposer *p, double allowance, bool keep_keys) {
    double cost = cost_of(p, c);
    for (int stuck = 0; cost > allowance && stuck < 6;) {
        afz_case smaller = *c;
        afz_error why;
        cut(&smaller, &p->random, keep_keys);
        const double less = fit(&smaller, p, &why) ? cost_of(p, &smaller) : INFINITY;
        /* A cut that saves next to nothing only makes the case duller. */
        stuck = less < 0.95 * cost ? 0 : stuck + 1;
        if (!stuck) *c = smaller, cost = less;
    }
    return cost;
}

/* A lost tile shows in a band of about a thousand keys or fewer. So a long row gets more channels
 * and heads where the domain allows, and else its bands cover only a part of it. */
static void sharpen_bands(afz_case *c, const afz_proposer *p) {
    enum { SHARP_KEYS = 1024, MOST_COLUMNS = 256 };
    const int64_t keys = afz_lengths_max(&c->nk);
    afz_case changed = *c;
    afz_error why;
    if (c->dv < 64) afz_case_set(&changed, AFZ_KEY(d), 64);
    if (fit(&changed, p, &why)) *c = changed;
    changed = *c;
    changed.hq = changed.hkv =
        afz_imax(afz_ceil_div(afz_imin(keys / SHARP_KEYS, MOST_COLUMNS), c->dv), 1);
    if (fit(&changed, p, &why)) *c = changed;
    changed = *c;
    while (keys / (c->hkv * c->dv) >> changed.strength > SHARP_KEYS * 5 / 4) changed.strength++;
    if (fit(&changed, p, &why)) *c = changed;
}

static void choose_large(afz_proposer *p, int kind) {
    afz_purse *purse = &p->purses[kind];
    afz_case *c = &purse->wanted;
    afz_error why;
    afz_case_draw(c, p->domain, &p->random);
    c->pool = c->qkv = 0;
    for (int role = 0; role < AFZ_LAID_OUT; role++)
        memset(c->layout[role].gap, 0, sizeof c->layout->gap);
    afz_large_kinds[kind].enlarge(c, &p->random);
    if (!fit(c, p, &why)) return;
    if (c->values == AFZ_VALUES_bands && afz_lengths_max(&c->nk) >= 1 << 16) sharpen_bands(c, p);
    const double most = afz_large_kinds[kind].most;
    const double price =
        most > 0 ? economise(c, p, most, afz_large_kinds[kind].keep_keys) : cost_of(p, c);
    afz_machine a_part = *p->machine; /* of its memory, as others may be using the machine */
    a_part.memory /= 4;
    if (afz_case_fits(c, &a_part, &why)) purse->price = price;
}

static bool take_large(afz_case *c, afz_proposer *p) {
    for (int kind = 0; kind < AFZ_LARGE_KINDS; kind++) {
        afz_purse *purse = &p->purses[kind];
        if (purse->price == 0 && p->proposed >= purse->next_choice) {
            choose_large(p, kind);
            if (purse->price == 0) purse->next_choice = p->proposed + CASES_BETWEEN_CHOICES;
        }
        if (purse->price == 0 || purse->saved < purse->price) continue;
        *c = purse->wanted;
        purse->saved -= purse->price;
        purse->price = 0;
        return true;
    }
    return false;
}

static double allowance(afz_proposer *p) {
    const double warmth = fmin(0.25 + (double)p->proposed / WARM_UP_CASES, 1);
    const double usual = *p->machine->gpu ? afz_random_scale(&p->random, 4e-4, 1.5e-3)
                                          : afz_random_scale(&p->random, 1.5e-4, 2.5e-3);
    return warmth * usual;
}

/* While few cases have been kept, their changes are too much alike, and new ones reach further. */
static double parent_chance(const afz_proposer *p) {
    return fmin((double)p->proposed / 4000, 0.6);
}

/* Returns the cost, which is infinite if this attempt came to nothing. */
static double try_small(afz_case *c, afz_proposer *p, const afz_case *parent, afz_error *why) {
    afz_random *r = &p->random;
    /* The same shape again with one thing changed is what shows state kept between calls. */
    const bool again = p->proposed > 0 && afz_random_chance(r, 0.12);
    if (again) {
        *c = p->last;
        afz_case_mutate(c, p->domain, r, true);
    } else if (parent && afz_random_chance(r, parent_chance(p))) {
        *c = *parent;
        do afz_case_mutate(c, p->domain, r, false);
        while (afz_random_chance(r, 0.5));
    } else {
        afz_case_draw(c, p->domain, r);
    }
    if (!fit(c, p, why)) return INFINITY;
    const double cost = economise(c, p, again ? 2 * cost_of(p, &p->last) : allowance(p), false);
    if (!isfinite(cost)) afz_case_fits(c, p->machine, why);
    return cost;
}

static bool take_small(afz_case *c, afz_proposer *p, const afz_case *parent, int attempts,
                       afz_error *why) {
    for (int attempt = 0; attempt < attempts; attempt++) {
        const double cost = try_small(c, p, parent, why);
        if (!isfinite(cost)) continue;
        /* Far strides stay dear on a GPU however they are cut, so the dearer, the rarer. */
        if (attempt == 0 && *p->machine->gpu && !afz_random_chance(&p->random, GPU_DEAR / cost))
            continue;
        for (int kind = 0; kind < AFZ_LARGE_KINDS; kind++)
            p->purses[kind].saved +=
                afz_large_kinds[kind].share * cost * (*p->machine->gpu ? GPU_SHARES : 1);
        p->last = *c;
        return true;
    }
    return false;
}

bool afz_proposer_open(afz_proposer *proposer, const afz_domain *domain, const afz_machine *machine,
                       uint64_t seed, afz_error *error) {
    *proposer = (afz_proposer){.domain = domain, .machine = machine, .random = afz_mix(seed)};
    afz_case first;
    return take_small(&first, proposer, NULL, ATTEMPTS_AT_START, error);
}

void afz_propose(afz_case *c, afz_proposer *proposer, const afz_case *parent) {
    afz_error why;
    if (!take_large(c, proposer) && !take_small(c, proposer, parent, ATTEMPTS, &why))
        *c = proposer->last;
    c->seed = (int64_t)(afz_random_bits(&proposer->random) >> 16);
    proposer->proposed++;
}
