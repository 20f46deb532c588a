#include <criterion/criterion.h>
#include <stdlib.h>

#include "reports/compare/estimate.h"
#include "reports/tally.h"

/* One and two degrees have closed forms, and the others are in every table. */
Test(statistics, students_bound) {
    cr_expect_float_eq(afz_student_bound(1e-6, 1) * tan(M_PI_2 * 1e-6), 1, 1e-6);
    cr_expect_float_eq(afz_student_bound(0.1, 2), 0.9 * sqrt(2 / (1 - 0.81)), 1e-9);
    cr_expect_float_eq(afz_student_bound(0.05, 5), 2.571, 1e-3);
    cr_expect_float_eq(afz_student_bound(0.001, 10), 4.587, 1e-3);
    cr_expect_float_eq(afz_student_bound(0.001, 1000000), 3.300, 1e-3);
    cr_expect(isinf(afz_student_bound(0.05, 0)));
}

static double draw_normal(unsigned short state[3]) {
    const double radius = sqrt(-2 * log(1 - erand48(state)));
    return radius * cos(2 * M_PI * erand48(state));
}

/* Cauchy's distribution, which has no mean at all. */
static double draw_wild(unsigned short state[3]) {
    return tan(M_PI * (erand48(state) - 0.5));
}

Test(statistics, an_interval_misses_no_more_often_than_it_says) {
    enum { ROUNDS = 4000, CASES = 50 };
    const double chance = 0.05;
    const double slack = 4 * sqrt(chance / ROUNDS);
    unsigned short state[3] = {1, 2, 3};
    for (int wild = 0; wild < 2; wild++) {
        double missed = 0;
        for (int round = 0; round < ROUNDS; round++) {
            double x[CASES];
            for (int i = 0; i < CASES; i++) x[i] = 3 + (wild ? draw_wild : draw_normal)(state);
            const afz_estimate estimate = afz_trimmed_mean(x, CASES, chance, 3);
            missed += (estimate.low > 3 || estimate.high < 3) / (double)ROUNDS;
        }
        cr_expect(missed < chance + slack && missed > chance / 10, "%g", missed);
    }
}

Test(statistics, a_few_huge_rises_do_not_hide_the_others) {
    double x[40];
    for (int i = 0; i < 40; i++) x[i] = i < 30 ? 0.3 + i / 1000.0 : 15;
    cr_expect_gt(afz_trimmed_mean(x, 40, 1e-6, 0.4).low, 0.25);
}

Test(statistics, a_digest_has_three_digits_whatever_the_order) {
    afz_digest rising = {0};
    afz_digest falling = {0};
    for (int i = 0; i <= 100000; i++)
        cr_assert(afz_digest_add(&rising, afz_digest_round(1 + i / 1e4)) &&
                  afz_digest_add(&falling, afz_digest_round(11 - i / 1e4)));
    cr_expect(afz_digest_add(&rising, afz_digest_round(NAN)) && rising.total == 100001);
    cr_expect_leq(rising.count, 911);
    cr_expect_float_eq(afz_digest_quantile(&rising, 0.1234), 2.23, 1e-9);
    cr_expect_eq(afz_digest_quantile(&rising, 0.1234), afz_digest_quantile(&falling, 0.1234));
    afz_digest_free(&rising);
    afz_digest_free(&falling);
}

Test(statistics, a_digest_keeps_signs_and_extremes) {
    static const double pairs[][2] = {
        {-INFINITY, -INFINITY}, {-9.996, -10}, {-1.234e-30, -1.23e-30}, {1e-60, 0},
        {1e-3, 1e-3},           {3e38, 3e38},  {1e39, INFINITY}};
    for (int i = 0; i < AFZ_COUNT(pairs); i++) {
        afz_digest one = {0};
        cr_assert(afz_digest_add(&one, afz_digest_round(pairs[i][0])));
        cr_expect_eq((float)afz_digest_median(&one), (float)pairs[i][1], "%g", pairs[i][0]);
        afz_digest_free(&one);
    }
}

Test(statistics, a_percentile_needs_enough_elements) {
    uint64_t bins[AFZ_BINS] = {[3] = 9989, [5] = 9, [9] = 1};
    cr_expect_eq(afz_bins_quantile(bins, 0.999), 5);
    cr_expect_eq(afz_bins_quantile(bins, 0.9999), -1);
    bins[3]++;
    cr_expect_eq(afz_bins_quantile(bins, 0.999), 3);
    cr_expect_eq(afz_bins_quantile(bins, 0.9999), 5);
    cr_expect_eq(afz_bins_quantile(bins, 1), 9);
}
