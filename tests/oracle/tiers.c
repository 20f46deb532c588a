/* float64 against MPFR, and each instruction set and thread count against the others. */
#include <omp.h>

#include "core/keys.h"
#include "oracle/cpu/loops.h"
#include "oracle/mpfr/tier.h"
#include "tests/oracle/sitting.h"

static bool near(double a, double b) {
    return a == b || fabs(a - b) <= 1e-6 * fabs(b);
}

static afz_scan scan_with(const sitting *s, const afz_loops *loops, int64_t sample) {
    afz_scan scan;
    afz_error error;
    const bool ok = loops ? afz_scan_cpu_with(&scan, &s->exam, sample, loops, &error)
                          : afz_scan_mpfr(&scan, &s->exam, sample, &error);
    if (!ok) cr_assert_fail("%s", error.text);
    return scan;
}

static void compare_scans(const sitting *s, const afz_scan *a, const afz_scan *b) {
    cr_assert(a->rows == b->rows && a->spread_count == b->spread_count, "%s", s->text);
    cr_assert_eq(a->saw & ~AFZ_SAW_BLIND, b->saw & ~AFZ_SAW_BLIND, "%s", s->text);
    cr_assert(near(a->top_score, b->top_score) && near(a->top_dot, b->top_dot) &&
                  near(a->top_scaled_q, b->top_scaled_q) && near(a->top_v, b->top_v),
              "%s", s->text);
}

/* Every element's value is within a millionth of its limit, and the limits agree. */
static void check_against_mpfr(sitting *s) {
    const int64_t count = 2 * (s->elements + s->rows);
    const afz_scan authority = scan_with(s, NULL, -1);
    double *expected = malloc(count * sizeof(double));
    memcpy(expected, s->exam.exact, count * sizeof(double));
    for (int set = 0; afz_loops_available(set); set++) {
        const afz_scan scan = scan_with(s, afz_loops_available(set), -1);
        compare_scans(s, &scan, &authority);
        for (int64_t i = 0; i < s->elements + s->rows; i++) {
            const int64_t at = i < s->elements ? i : i + s->elements;
            const int64_t limit = at + (i < s->elements ? s->elements : s->rows);
            const double *got = s->exam.exact;
            const bool same =
                got[at] == expected[at] || fabs(got[at] - expected[at]) <= 1e-6 * expected[limit];
            const bool blind =
                s->exam.lse_limit[i < s->elements ? i / s->exam.problem.dv : i - s->elements] > 1;
            if (!blind && (!same || !near(got[limit], expected[limit])))
                cr_assert_fail("%s: set %d has %.17g +- %.9g at %lld, and MPFR %.17g +- %.9g",
                               s->text, set, got[at], got[limit], (long long)i, expected[at],
                               expected[limit]);
        }
    }
    free(expected);
}

Test(tiers, agree_on_every_pair_of_features_in_every_instruction_set) {
    sitting_for_each_pair(check_against_mpfr, 4);
}

/* In the first entry, which always has a row. */
static int64_t some_element(const sitting *s, uint64_t *state) {
    const afz_problem *p = &s->exam.problem;
    const int head = sitting_draw(state, 0, p->hq - 1);
    const int row = head * p->nq + sitting_draw(state, 0, p->host_q_lengths[0] - 1);
    return (int64_t)row * (p->dv + 1) + sitting_draw(state, 0, p->dv);
}

static afz_bound rule(const sitting *s, const afz_element *e, int bits) {
    afz_ruling ruling = {.element = *e};
    afz_error error;
    if (!afz_mpfr_rule(&ruling, 1, &s->exam, bits, &error)) cr_assert_fail("%s", error.text);
    return ruling.element.bound;
}

static void expect_overlap(const sitting *s, const afz_bound *a, const afz_bound *b) {
    cr_assert(a->exact == b->exact || fabs(a->exact - b->exact) <= a->own + b->own,
              "%s: %.17g +- %g and %.17g +- %g", s->text, a->exact, a->own, b->exact, b->own);
}

static void check_own_bounds(sitting *s) {
    uint64_t state = s->exam.seed;
    for (int draw = 0; draw < 6; draw++) {
        const afz_loops *loops = afz_loops_available(draw % 3);
        afz_element e =
            scan_with(s, loops ? loops : &afz_loops_portable, some_element(s, &state)).sample;
        const afz_bound fine = rule(s, &e, 200);
        expect_overlap(s, &e.bound, &fine);
        e.got = NAN; /* decided at once, whatever the radius */
        const afz_bound coarse = rule(s, &e, 8 + 11 * draw);
        expect_overlap(s, &coarse, &fine);
    }
}

Test(tiers, float64_and_coarse_mpfr_lie_within_their_own_bounds) {
    sitting_for_each_pair(check_own_bounds, 4);
}

static void check_rounded_answer(sitting *s) {
    for (afz_tier tier = AFZ_TIER_CPU; tier <= AFZ_TIER_MPFR; tier += AFZ_TIER_MPFR) {
        s->exam.tier = tier;
        const afz_result result = sitting_judge(s);
        cr_assert_neq(result.verdict, AFZ_FAIL, "%s: %s", s->text, result.detail);
    }
}

Test(tiers, neither_fails_the_rounded_exact_output) {
    sitting_for_each_pair(check_rounded_answer, 2);
}

/* A user's tensors can hold anything finite. Each tensor gets a random span of exponents. */
static void scramble(sitting *s, uint64_t *state, afz_role role) {
    const afz_tensor *t = afz_problem_tensor(&s->exam.problem, role);
    if (!t->data) return;
    const int most = sitting_draw(state, 0, 1) ? sitting_draw(state, -140, 70) : 3;
    const int least = most - (1 << sitting_draw(state, 0, 7));
    for (int64_t i = 0; i < afz_tensor_bytes(t) / afz_dtype_size((int)t->dtype); i++) {
        const int digits = sitting_draw(state, -(1 << 24), 1 << 24);
        const double x = ldexp(digits, sitting_draw(state, least, most) - 24);
        sitting_set(s, role, i, fabs(x) < afz_formats[t->dtype].max ? x : 0);
    }
}

static void check_wild_values(sitting *s) {
    uint64_t state = s->exam.seed;
    for (int role = 0; role < AFZ_ROLES; role++)
        if (role != AFZ_MASK) scramble(s, &state, role);
    sitting_answer(s);
    check_own_bounds(s);
    check_rounded_answer(s);
}

Test(tiers, agree_on_values_of_any_size) {
    sitting_for_each_pair(check_wild_values, 6);
}

Test(tiers, agree_on_many_blocks_and_on_scores_that_are_not_kept) {
    const char *const cases[] = {
        "hq=3 hkv=1 nq=150 nk=333 d=8 dv=3 window=40,2 first_keys=70",
        "hq=70 hkv=1 nq=2 nk=90 d=130 dv=2 causal=1 alibi=1",
        "nq=64 nk=8400 d=4 dv=2 mask=blocks density=10 values=ramp",
        "nq=2 nk=5 d=1024 dtype=f32 values=outliers",
    };
    for (int i = 0; i < AFZ_COUNT(cases); i++) {
        sitting s;
        sitting_begin(&s, "flash normalised_p", "%s", cases[i]);
        check_against_mpfr(&s);
        sitting_end(&s);
    }
}

Test(tiers, give_the_same_bits_with_any_number_of_threads) {
    sitting s;
    sitting_begin(&s, "flash", "b=3 hq=4 hkv=2 nq=70 nk=300 d=32 causal=1");
    sitting_answer(&s);
    omp_set_num_threads(1);
    const afz_result one = sitting_judge(&s);
    omp_set_num_threads(5);
    const afz_result five = sitting_judge(&s);
    cr_assert_eq(one.verdict, AFZ_PASS);
    cr_assert(one.worst == five.worst && one.spread == five.spread && one.saw == five.saw);
    cr_assert_arr_eq(&one.errors, &five.errors, sizeof one.errors);
    cr_assert_arr_eq(one.witness.index, five.witness.index, sizeof one.witness.index);
    sitting_end(&s);
}
