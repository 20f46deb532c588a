/* The proposer, the traits and the shrinker, with no kernel behind them. */
#include <criterion/criterion.h>
#include <stdio.h>

#include "fuzz/proposer.h"
#include "fuzz/tails.h"
#include "fuzz/traits.h"
#include "fuzz/triage/shrink.h"

static const afz_machine machine = {.memory = 0x1p34};
static afz_domain domain;
static afz_proposer proposer;
static afz_calls calls;
static afz_error error;

static void open_search(const char *rules, int alignment) {
    afz_domain_open(&domain);
    domain.alignment = alignment;
    cr_assert(afz_domain_narrow(&domain, rules, &error), "%s", error.text);
    cr_assert(afz_proposer_open(&proposer, &domain, &machine, 1, &error), "%s", error.text);
}

Test(proposer, stays_inside_narrow_domains_and_survives_its_text) {
    const char *const domains[] = {"",
                                   "hq=8 hkv=2 nq=8 d=64|128 window=2047,2047 page=16..256",
                                   "nk=nq nq=64..:64 layout=bshd causal=1",
                                   "qkv=1 packed=1",
                                   "nk=1024,0,65 dtype=e4m3",
                                   "nk=nq.. d=8..256:8 scale=0.01..1"};
    for (int i = 0; i < AFZ_COUNT(domains); i++) {
        open_search(domains[i], i % 2 ? 16 : 1);
        afz_case parent = proposer.last;
        for (int n = 0; n < 1500; n++) {
            afz_case c;
            afz_case again;
            char text[AFZ_CASE_TEXT];
            afz_propose(&c, &proposer, &parent);
            afz_case_format(text, &c);
            cr_assert(afz_domain_admits(&domain, &c, &error), "%s: %s", text, error.text);
            cr_assert(afz_case_parse(&again, NULL, text, &error), "%s: %s", text, error.text);
            cr_assert_not(afz_case_differs(&c, &again), "%s", text);
            cr_assert_neq(c.seed, parent.seed);
            parent = c;
        }
    }
}

Test(proposer, refuses_a_domain_with_no_case) {
    afz_domain_open(&domain);
    cr_assert(afz_domain_narrow(&domain, "hq=3 hkv=2", &error));
    cr_assert_not(afz_proposer_open(&proposer, &domain, &machine, 1, &error));
}

Test(proposer, reaches_the_extremes_without_starving_small_cases) {
    enum { CASES = 200000 };
    open_search("", 1);
    afz_trait_set seen = 0;
    int64_t most_keys = 0;
    int64_t most_heads = 0;
    int64_t most_entries = 0;
    double small_cost = 0;
    double all_cost = 0;
    for (int n = 0; n < CASES; n++) {
        afz_case c;
        afz_propose(&c, &proposer, NULL);
        const double cost = afz_case_cost(&c, &machine);
        small_cost += cost < 0.02 ? cost : 0;
        all_cost += cost;
        seen |= afz_traits_of(&c);
        most_keys = afz_imax(most_keys, afz_lengths_max(&c.nk));
        most_heads = afz_imax(most_heads, c.hq);
        most_entries = afz_imax(most_entries, c.b);
    }
    cr_assert_eq(__builtin_popcountll(seen), afz_trait_count);
    cr_assert_geq(most_keys, 1 << 20);
    cr_assert_geq(most_heads, 65536);
    cr_assert_geq(most_entries, 65536);
    cr_assert_gt(small_cost, 0.45 * all_cost);
}

static void next_evened_out(afz_case *c, afz_tails *tails) {
    afz_propose(c, &proposer, NULL);
    afz_tails_even_out(c, tails, &proposer);
    afz_tails_note(tails, c, true);
    cr_assert(afz_domain_admits(&domain, c, &error), "%s", error.text);
}

Test(tails, a_few_shapes_meet_every_tail) {
    const char *const domains[] = {"", "nk=nq", "nk=16..256:16"};
    for (int i = 0; i < 20 * AFZ_COUNT(domains); i++) {
        if (i % 20 == 0) open_search(domains[i / 20], 1), domain.features = AFZ_CAUSAL;
        afz_tails tails = {0};
        int64_t largest_tiles = 0; /* that divide some case's keys */
        for (int n = 0; n < 4 * AFZ_TAILS; n++) {
            afz_case c;
            next_evened_out(&c, &tails);
            largest_tiles |= c.nk.of[0] & -c.nk.of[0];
        }
        cr_assert_eq(largest_tiles & 0xF0, 0xF0, "'%s'", domains[i / 20]);
    }
}

Test(tails, the_same_shape_again_stays_the_same_whichever_compiled) {
    open_search("", 1);
    for (int compiled = 0; compiled < 4; compiled++) {
        afz_tails tails = {0};
        afz_case first;
        cr_assert(afz_case_parse(&first, NULL, "nq=100 nk=100 values=sink position=99", &error));
        afz_case second = first;
        afz_tails_note(&tails, &first, compiled & 1);
        afz_tails_even_out(&first, &tails, &proposer);
        afz_tails_note(&tails, &first, compiled & 2);
        afz_tails_even_out(&second, &tails, &proposer);
        cr_assert_eq(first.nk.of[0] != 100, compiled & 1);
        cr_assert_eq(first.nq.of[0], first.nk.of[0]);
        cr_assert_eq(first.position, first.nk.of[0] - 1);
        cr_assert_not(afz_case_differs(&first, &second));
    }
}

Test(traits, each_can_be_escaped_in_an_open_domain) {
    open_search("", 1);
    afz_trait_set escaped = 0;
    for (int n = 0; n < 20000 && __builtin_popcountll(escaped) < afz_trait_count; n++) {
        afz_case c;
        afz_propose(&c, &proposer, NULL);
        const afz_trait_set untried = afz_traits_of(&c) & ~escaped;
        for (int i = 0; i < afz_trait_count; i++) {
            afz_case changed = c;
            if (!(untried >> i & 1) || !afz_trait_escape(&changed, i, &domain)) continue;
            cr_assert_not(afz_traits_of(&changed) >> i & 1, "%s", afz_traits[i].name);
            escaped |= (afz_trait_set)1 << i;
        }
    }
    cr_assert_eq(__builtin_popcountll(escaped), afz_trait_count);
}

static afz_attempt fails_with_causal_groups_past_100_keys(void *state, const afz_calls *tried) {
    const afz_case *c = afz_calls_last(tried);
    cr_assert(afz_domain_admits(&domain, c, &error), "%s", error.text);
    ++*(int *)state;
    return c->causal && c->hq > c->hkv && afz_lengths_max(&c->nk) > 100 ? AFZ_FAILS_ALIKE
                                                                        : AFZ_DOES_NOT;
}

static void assert_shrinks(const char *from, const char *to) {
    char text[AFZ_CASE_TEXT];
    int attempts = 0;
    snprintf(text, sizeof text, "%s", from);
    cr_assert(afz_calls_parse(&calls, text, &error), "%s", error.text);
    afz_calls_shrink(&calls, &domain, fails_with_causal_groups_past_100_keys, &attempts);
    afz_case_format(text, afz_calls_last(&calls));
    cr_assert_eq(calls.count, 1);
    cr_assert_str_eq(text, to);
    cr_assert_lt(attempts, 400);
}

Test(shrink, finds_the_simplest_case) {
    open_search("", 1);
    assert_shrinks(
        "nq=5\nthen\nhq=12 hkv=3 nq=7,90,3 nk=4,2000,0 d=96 dv=40 dtype=bf16 causal=1 "
        "window=30,2 bias=inf page=16 k_gap=0,8,0,0 softcap=3.3 values=ramp seed=99",
        "format=1 b=1 hq=2 hkv=1 nq=1 nk=101 d=1 dtype=f16 causal=1 values=normal seed=0");
}

Test(shrink, stays_inside_the_domain) {
    open_search("hkv=2 nk=64..:64 d=64|128 dtype=bf16", 16);
    assert_shrinks(
        "hq=16 hkv=2 nq=33 nk=4096 d=128 dtype=bf16 causal=1 sinks=1 seed=5",
        "format=1 b=1 hq=4 hkv=2 nq=1 nk=128 d=64 dtype=bf16 causal=1 values=normal seed=0");
}
