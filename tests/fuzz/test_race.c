/* The crowd and the repeats that a race is stored with. */
#include <criterion/criterion.h>

#include "fuzz/triage/race.h"

static const afz_machine machine = {.gpu = "a GPU", .memory = 0x1p34};

/* Asserts that `given` is crowded into `expected`, or is left alone if that is NULL. */
static void expect(const char *rules, const char *given, const char *expected) {
    static afz_domain domain;
    afz_case c;
    afz_case wanted;
    afz_error error;
    char text[AFZ_CASE_TEXT];
    afz_domain_open(&domain);
    cr_assert(afz_domain_narrow(&domain, rules, &error), "%s", error.text);
    cr_assert(afz_case_parse(&c, NULL, given, &error), "%s", error.text);
    cr_assert(afz_case_parse(&wanted, NULL, expected ? expected : given, &error), "%s", error.text);
    cr_assert_eq(afz_case_crowd(&c, &domain, &machine), expected != NULL, "%s", given);
    afz_case_format(text, &c);
    cr_assert_not(afz_case_differs(&c, &wanted), "%s became %s", given, text);
}

Test(crowd, adds_heads_and_keeps_their_groups) {
    expect("", "hq=2 nq=9 nk=64 d=1 repeats=8", "hq=256 nq=9 nk=64 d=1 repeats=128");
    expect("", "hq=6 hkv=2 nq=1,2 nk=9 d=8", "hq=132 hkv=44 nq=1,2 nk=9 d=8 repeats=128");
}

Test(crowd, adds_entries_where_the_domain_limits_the_heads) {
    expect("hq=8 hkv=2", "hq=8 hkv=2 nq=1 nk=9", "b=32 hq=8 hkv=2 nq=1 nk=9 repeats=128");
    expect("hq=1..16", "hq=1 nq=1 nk=9", "b=16 hq=16 nq=1 nk=9 repeats=128");
    expect("hq=1..64", "hq=2 hkv=1 nq=1 nk=9", "b=4 hq=64 hkv=32 nq=1 nk=9 repeats=128");
    expect("hkv=1..8", "hq=1 nq=1 nk=9", "b=32 hq=8 nq=1 nk=9 repeats=128");
}

Test(crowd, leaves_a_case_that_is_crowded_fixed_or_dear) {
    expect("", "b=4 hq=64 nq=1 nk=9 repeats=8", NULL);
    expect("b=1 hq=2", "hq=2 nq=1 nk=9 repeats=8", NULL);
    expect("", "nq=32768 nk=32768 d=128 repeats=8", NULL);
}
