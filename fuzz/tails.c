#include "fuzz/tails.h"

#include "fuzz/aspects.h"

enum { DRAWS = 64, MOST_KEYS = 640, DEARER = 16 };

/* One key past a multiple of 16, one short of it, or further off; or a multiple of 16, 32, 64 or
 * 128 and not of twice that; or of 256. */
static int tail_of(int64_t keys) {
    if (keys % 16) return keys % 16 == 1 ? 0 : keys % 16 == 15 ? 1 : 2;
    return 3 + __builtin_ctzll((uint64_t)(keys | 256) / 16);
}

static int32_t times_met(const afz_tails *tails, const afz_case *c, int64_t keys) {
    return tails->met[c->grad != 0][tail_of(keys)];
}

void afz_tails_note(afz_tails *tails, const afz_case *c, bool compiled) {
    tails->compiles = compiled;
    tails->met[c->grad != 0][tail_of(afz_lengths_max(&c->nk))] += compiled;
}

/* A square case stays so, and so does a probe of the last key. */
static void try_keys(afz_case *c, const afz_case *original, int64_t keys, const afz_proposer *p) {
    afz_case changed = *original;
    afz_error why;
    if (changed.nq.count == 1 && changed.nq.of[0] == changed.nk.of[0]) changed.nq.of[0] = keys;
    if (changed.position > 0 && changed.position == changed.nk.of[0] - 1)
        changed.position = keys - 1;
    changed.nk.of[0] = keys;
    if (afz_domain_fit(&changed, p->domain, &why) && changed.nk.of[0] == keys &&
        afz_case_cost(&changed, p->machine) < DEARER * afz_case_cost(original, p->machine))
        *c = changed;
}

static void draw_rarest(afz_case *c, const afz_tails *tails, afz_proposer *proposer) {
    const afz_case original = *c;
    for (int i = 0; i < DRAWS; i++) {
        const int64_t keys = afz_length_draw(&proposer->random, c, MOST_KEYS);
        if (times_met(tails, c, keys) < times_met(tails, c, c->nk.of[0]))
            try_keys(c, &original, keys, proposer);
    }
}

void afz_tails_even_out(afz_case *c, afz_tails *tails, afz_proposer *proposer) {
    const int64_t proposed = c->nk.of[0];
    if (c->nk.count > 1 || proposed == 0 || proposed > AFZ_USUAL_LENGTH) return;
    if (proposed != tails->proposed && tails->compiles)
        draw_rarest(c, tails, proposer);
    else if (proposed == tails->proposed && proposed != tails->chosen)
        try_keys(c, c, tails->chosen, proposer);
    tails->proposed = proposed;
    tails->chosen = c->nk.of[0];
}
