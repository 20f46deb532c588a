/* What afz_judge makes of right, wrong and hard outputs, in both of the host's tiers. */
#include "tests/oracle/sitting.h"

static afz_result expect(sitting *s, afz_verdict verdict, afz_kind kind) {
    afz_result result;
    for (int tier = AFZ_TIER_MPFR; tier >= AFZ_TIER_CPU; tier -= AFZ_TIER_MPFR) {
        s->exam.tier = tier;
        result = sitting_judge(s);
        cr_expect(result.verdict == verdict && result.kind == kind, "%s: %s %s, not %s %s: %s",
                  s->text, afz_verdict_names[result.verdict], afz_kind_names[result.kind],
                  afz_verdict_names[verdict], afz_kind_names[kind], result.detail);
    }
    return result;
}

static void begin_answered(sitting *s, const char *contract, const char *words) {
    sitting_begin(s, contract, "%s", words);
    sitting_answer(s);
}

Test(verdicts, one_wrong_element_fails_and_is_named) {
    sitting s;
    begin_answered(&s, "flash", "b=2 hq=3 nq=5 nk=1 d=8");
    expect(&s, AFZ_PASS, AFZ_NO_KIND);
    const int at = ((1 * 3 + 2) * 5 + 4) * 8 + 3;
    sitting_set(&s, AFZ_V, (1 * 3 + 2) * 8 + 3, 0.7734375);
    sitting_answer(&s);
    sitting_set(&s, AFZ_OUT, at, 0.0121);
    const afz_result result = expect(&s, AFZ_FAIL, AFZ_LIMIT);
    cr_expect_str_eq(result.detail, "out[1,2,4,3] is 0.0121, should be 0.77344 +- 0.00064");
    cr_expect(result.witness.present && !result.witness.in_lse);
    cr_expect_eq(result.witness.exact, 0.7734375);
    cr_expect_eq(result.errors.ulps[0], (uint64_t)s.elements - 1);
    sitting_end(&s);
}

Test(verdicts, a_wrong_lse_fails_and_an_absent_one_is_not_judged) {
    sitting s;
    begin_answered(&s, "flash", "nq=4 nk=30 d=8");
    sitting_set(&s, AFZ_LSE, 2, s.exam.exact_lse[2] + 1e-3);
    const afz_result result = expect(&s, AFZ_FAIL, AFZ_LIMIT);
    cr_expect(result.witness.in_lse && strncmp(result.detail, "lse[0,0,2] is ", 14) == 0);
    s.exam.problem.lse.data = NULL;
    expect(&s, AFZ_PASS, AFZ_NO_KIND);
    sitting_end(&s);
}

Test(verdicts, the_lse_follows_the_kernels_base) {
    sitting s;
    begin_answered(&s, "flash", "nq=4 nk=30 d=8");
    s.exam.terms.lse_scale = M_LOG2E;
    expect(&s, AFZ_FAIL, AFZ_LIMIT);
    for (int i = 0; i < 4; i++) sitting_set(&s, AFZ_LSE, i, sitting_get(&s, AFZ_LSE, i) / M_LN2);
    expect(&s, AFZ_PASS, AFZ_NO_KIND);
    sitting_end(&s);
}

Test(verdicts, nan_and_infinity_fail_even_in_a_blind_row) {
    const char *const cases[] = {"nq=2 nk=9 d=8",
                                 "nq=2 nk=9 d=8 dtype=bf16 values=huge strength=9"};
    for (int i = 0; i < 6; i++) {
        sitting s;
        begin_answered(&s, "flash", cases[i % 2]);
        sitting_set(&s, AFZ_OUT, 5, (double[]){NAN, INFINITY, -INFINITY}[i / 2]);
        cr_expect_eq(expect(&s, AFZ_FAIL, AFZ_NONFINITE).worst, INFINITY);
        sitting_end(&s);
    }
}

Test(verdicts, overflow_is_excused_only_where_it_is_due) {
    const struct {
        const char *out_dtype;
        double v, got;
        afz_kind kind;
    } rows[] = {
        {"f16", 65536, INFINITY, AFZ_NO_KIND},    {"f16", -65536, -INFINITY, AFZ_NO_KIND},
        {"f16", 65536, -INFINITY, AFZ_NONFINITE}, {"f16", 65536, NAN, AFZ_NONFINITE},
        {"f16", 60000, INFINITY, AFZ_NONFINITE},  {"f16", 1e5, 65504, AFZ_LIMIT},
        {"e4m3", 1000, 448, AFZ_NO_KIND},         {"e4m3", -1000, NAN, AFZ_NO_KIND},
        {"e4m3", 1000, -448, AFZ_LIMIT},          {"e4m3", 256, NAN, AFZ_NONFINITE},
        {"e5m2", 1e6, 57344, AFZ_NO_KIND},        {"e5m2", 1e6, NAN, AFZ_NONFINITE},
    };
    for (int i = 0; i < AFZ_COUNT(rows); i++) {
        sitting s;
        sitting_begin(&s, "flash", "nq=1 nk=3 d=1 dtype=bf16 out_dtype=%s seed=%d",
                      rows[i].out_dtype, i);
        sitting_fill(&s, AFZ_V, rows[i].v);
        sitting_answer(&s);
        sitting_set(&s, AFZ_OUT, 0, rows[i].got);
        expect(&s, rows[i].kind ? AFZ_FAIL : AFZ_PASS, rows[i].kind);
        sitting_end(&s);
    }
}

/* That key's weight is zero and the exponential of its slack infinite. */
Test(verdicts, one_key_with_the_least_bias_does_not_blind_its_row) {
    sitting s;
    sitting_begin(&s, "flash", "nq=1 nk=20 d=8 bias=normal bias_dtype=f32");
    sitting_set(&s, AFZ_BIAS, 7, -INFINITY);
    sitting_answer(&s);
    const double without = s.exam.limit[0], lse_without = s.exam.lse_limit[0];
    sitting_set(&s, AFZ_BIAS, 7, -3e38);
    expect(&s, AFZ_PASS, AFZ_NO_KIND);
    cr_expect(s.exam.limit[0] < 1.01 * without && s.exam.lse_limit[0] < 1.1 * lse_without);
    sitting_set(&s, AFZ_OUT, 0, s.exam.exact[0] + 3 * without);
    expect(&s, AFZ_FAIL, AFZ_LIMIT);
    sitting_end(&s);
}

Test(verdicts, a_row_of_nothing_but_the_least_bias_is_inconclusive) {
    sitting s;
    sitting_begin(&s, "flash", "nq=3 nk=20 d=8 bias=normal bias_dtype=f32");
    for (int row = 0; row < 2; row++) {
        for (int j = 0; j < 20; j++) sitting_set(&s, AFZ_BIAS, row * 20 + j, -3e38);
        sitting_answer(&s);
        const afz_result result = expect(&s, row ? AFZ_INCONCLUSIVE : AFZ_PASS, AFZ_NO_KIND);
        cr_expect_eq(result.inconclusive, (row + 1) / 3.0);
        cr_expect(result.saw & AFZ_SAW_BLIND);
    }
    sitting_set(&s, AFZ_OUT, 0, 1000); /* no weights give that */
    expect(&s, AFZ_FAIL, AFZ_LIMIT);
    sitting_end(&s);
}

Test(verdicts, a_blind_row_is_inconclusive_though_its_exact_output_is_zero) {
    sitting s;
    sitting_begin(&s, "flash", "nq=1 nk=2 d=1 bias=normal bias_dtype=f32");
    sitting_fill(&s, AFZ_Q, 0);
    sitting_set(&s, AFZ_V, 0, 1);
    sitting_set(&s, AFZ_V, 1, -1);
    sitting_fill(&s, AFZ_BIAS, 0);
    sitting_answer(&s);
    expect(&s, AFZ_PASS, AFZ_NO_KIND);
    sitting_fill(&s, AFZ_BIAS, -1e30);
    sitting_set(&s, AFZ_OUT, 0, 3);
    expect(&s, AFZ_INCONCLUSIVE, AFZ_NO_KIND);
    sitting_end(&s);
}

Test(verdicts, rows_that_may_hold_anything_do_not_make_a_pass) {
    sitting s;
    begin_answered(&s, "flash", "nq=4 nk=0 d=4");
    expect(&s, AFZ_PASS, AFZ_NO_KIND);
    s.exam.terms.empty_rows_any = true;
    sitting_fill(&s, AFZ_OUT, NAN);
    expect(&s, AFZ_INCONCLUSIVE, AFZ_NO_KIND);
    sitting_end(&s);
    /* One blind row after seven empty ones. */
    sitting_begin(&s, "flash", "nq=8 nk=1 d=4 causal=1 bias=normal bias_dtype=f32");
    s.exam.terms.empty_rows_any = true;
    sitting_fill(&s, AFZ_BIAS, -1e30);
    sitting_answer(&s);
    cr_expect_eq(expect(&s, AFZ_INCONCLUSIVE, AFZ_NO_KIND).inconclusive, 1);
    sitting_end(&s);
}

Test(verdicts, an_output_outside_the_range_of_v_may_pass) {
    sitting s;
    sitting_begin(&s, "flash", "nq=1 nk=40 d=8");
    sitting_fill(&s, AFZ_V, 1.5);
    sitting_answer(&s);
    sitting_set(&s, AFZ_OUT, 0, 1.5 + 0x1p-10);
    expect(&s, AFZ_PASS, AFZ_NO_KIND);
    sitting_set(&s, AFZ_OUT, 0, 1.5 + 0x1p-9);
    expect(&s, AFZ_FAIL, AFZ_LIMIT);
    sitting_end(&s);
}

Test(verdicts, an_empty_row_must_be_zero_unless_the_kernel_says_otherwise) {
    sitting s;
    begin_answered(&s, "flash", "nq=3 nk=2 d=4 causal=1");
    cr_expect(expect(&s, AFZ_PASS, AFZ_NO_KIND).saw & AFZ_SAW_EMPTY_ROW);
    sitting_set(&s, AFZ_OUT, 1, 0x1p-24);
    cr_expect(expect(&s, AFZ_FAIL, AFZ_LIMIT).witness.row_is_empty);
    sitting_set(&s, AFZ_OUT, 1, 0);
    sitting_set(&s, AFZ_LSE, 0, INFINITY);
    expect(&s, AFZ_FAIL, AFZ_NONFINITE);
    sitting_set(&s, AFZ_OUT, 1, NAN);
    s.exam.terms.empty_rows_any = true;
    expect(&s, AFZ_PASS, AFZ_NO_KIND);
    sitting_end(&s);
}

Test(verdicts, nothing_past_an_entrys_length_is_read) {
    sitting s;
    begin_answered(&s, "flash", "b=2 nq=1,3 nk=2,70 d=16");
    for (int i = 2 * 16; i < 70 * 16; i++) {
        sitting_set(&s, AFZ_K, i, NAN);
        sitting_set(&s, AFZ_V, i, NAN);
    }
    for (int i = 16; i < 3 * 16; i++) {
        sitting_set(&s, AFZ_Q, i, NAN);
        sitting_set(&s, AFZ_OUT, i, NAN);
    }
    expect(&s, AFZ_PASS, AFZ_NO_KIND);
    sitting_end(&s);
}

Test(verdicts, a_case_with_no_row_is_inconclusive) {
    sitting s;
    begin_answered(&s, "flash", "nq=0 nk=5");
    expect(&s, AFZ_INCONCLUSIVE, AFZ_NO_KIND);
    sitting_end(&s);
}

Test(verdicts, eight_bit_scores_are_exact_on_ternary_inputs_and_blind_on_normal_ones) {
    sitting s;
    begin_answered(&s, "flash8", "nq=4 nk=512 d=128 dtype=e4m3 values=normal");
    expect(&s, AFZ_INCONCLUSIVE, AFZ_NO_KIND);
    cr_expect_gt(s.exam.lse_limit[0], 1e-2);
    sitting_end(&s);
    begin_answered(&s, "flash8", "nq=4 nk=64 d=128 dtype=e4m3 values=ternary");
    expect(&s, AFZ_PASS, AFZ_NO_KIND);
    cr_expect_lt(s.exam.lse_limit[0], 1e-4);
    sitting_end(&s);
}

static double first_limit(const char *contract, const char *text) {
    sitting s;
    begin_answered(&s, contract, text);
    const double limit = s.exam.limit[0];
    sitting_end(&s);
    return limit;
}

Test(verdicts, promote_narrow_acts_only_on_8_bit_products) {
    const char *narrow = "nq=1 nk=2048 dtype=e4m3 values=uniform";
    const char *half = "nq=1 nk=2048 dtype=f16 values=uniform";
    const char *both = "flash by_format promote=1024 promote_narrow=128";
    cr_expect_eq(first_limit(both, narrow), first_limit("flash8 promote=128", narrow));
    cr_expect_eq(first_limit(both, half), first_limit("flash promote=1024", half));
    cr_expect_lt(first_limit(both, narrow), first_limit("flash8", narrow));
}

Test(verdicts, spread_catches_a_small_error_everywhere_but_only_with_fair_signs) {
    sitting s;
    begin_answered(&s, "flash", "hq=2 nq=8 nk=300 d=64");
    cr_expect_lt(expect(&s, AFZ_PASS, AFZ_NO_KIND).spread, 0.3);
    for (int i = 0; i < s.elements; i++)
        sitting_set(&s, AFZ_OUT, i, s.exam.exact[i] + s.exam.limit[i] * (i % 2 ? 0.6 : -0.6));
    const afz_result result = expect(&s, AFZ_FAIL, AFZ_SPREAD);
    cr_expect_lt(result.worst, 1);
    cr_expect_float_eq(result.spread_limit, 1.606, 1e-3); /* for 128 columns */
    sitting_disown(&s);
    cr_expect_eq(expect(&s, AFZ_PASS, AFZ_NO_KIND).spread, 0);
    sitting_end(&s);
}

Test(verdicts, columns_of_empty_rows_are_no_samples_of_the_spread) {
    sitting s;
    begin_answered(&s, "flash", "b=8 nq=4 nk=9,0,0,0,0,0,0,9 d=64");
    cr_expect_float_eq(expect(&s, AFZ_PASS, AFZ_NO_KIND).spread_limit, 1.606, 1e-3);
    sitting_end(&s);
}

Test(verdicts, tiers_that_disagree_are_an_error_and_no_verdict) {
    sitting s;
    begin_answered(&s, "flash", "nq=1 nk=4 d=1");
    s.exam.problem.lse.data = NULL;
    /* The scan's V is no longer the one that MPFR generates. */
    afz_value_store(s.exam.problem.v.data, AFZ_F16, 0, sitting_get(&s, AFZ_V, 0) * (1 + 0x1p-9F));
    afz_result result = {0};
    afz_error error;
    cr_assert_not(afz_judge(&result, &s.exam, &error));
    cr_expect(strstr(error.text, "tiers disagree on out[0,0,0,0]"), "%s", error.text);
    cr_expect_eq(result.kind, AFZ_NO_KIND);
    sitting_end(&s);
}

Test(verdicts, a_case_outside_the_contracts_range_is_declined_with_the_reason) {
    const char *const rows[][3] = {
        {"flash max_score=30", "values=negative", "a row's largest score reaches"},
        {"flash rounded_scores", "values=huge strength=4 softcap=5", "q . k reaches"},
        {"flash scaled_q", "scale=100000", "Q times the scale reaches"},
        /* Before the last key, which is far the largest, every P is about 1. */
        {"flash accumulator=f16", "nk=20000 values=sink strength=9 position=19999",
         "a row's length"},
    };
    for (int i = 0; i < AFZ_COUNT(rows); i++) {
        sitting s;
        sitting_begin(&s, rows[i][0], "nq=1 d=8 %s", rows[i][1]);
        const afz_result result = expect(&s, AFZ_DECLINED, AFZ_NO_KIND);
        cr_expect_eq(strncmp(result.detail, rows[i][2], strlen(rows[i][2])), 0, "%s",
                     result.detail);
        sitting_end(&s);
    }
}

Test(verdicts, what_the_oracle_saw) {
    const struct {
        const char *words;
        uint32_t saw;
    } rows[] = {
        {"nk=60", 0},
        {"nk=200 window=20,0", AFZ_SAW_EMPTY_LEAD},
        {"nk=200 values=sink position=63 strength=9", AFZ_SAW_UNDERFLOW},
        {"nk=200 values=sink position=64", AFZ_SAW_LATE_MAX},
        {"nk=60 values=abyss", AFZ_SAW_LARGE},
    };
    for (int i = 0; i < AFZ_COUNT(rows); i++) {
        sitting s;
        sitting_begin(&s, "flash", "nq=1 d=16 %s", rows[i].words);
        sitting_answer(&s);
        cr_expect_eq(expect(&s, AFZ_PASS, AFZ_NO_KIND).saw, rows[i].saw, "%s", s.text);
        sitting_end(&s);
    }
}
