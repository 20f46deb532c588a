/* Gradients: MPFR against finite differences, float64 against MPFR, and the limits' widths. */
#include <mpfr.h>

#include "core/generate.h"
#include "oracle/backward/cells.h"
#include "tests/oracle/sitting.h"

/* A score may reach 2^128, and the step is 2^-STEP: this leaves a difference 300 good bits. */
enum { BITS = 640, STEP = 150 };

typedef afz_grad_cell *cells[AFZ_GRADIENTS];

static void bound(cells out, const sitting *s, afz_exam exam) {
    afz_error error;
    cr_assert(afz_gradients_bound(out, &exam, &error), "%s: %s", s->text, error.text);
}

static afz_exam in_tier(const sitting *s, afz_tier tier) {
    afz_exam exam = s->exam;
    exam.tier = tier;
    return exam;
}

static const afz_tensor *gradient_of(const sitting *s, int gradient) {
    return afz_problem_tensor(&s->exam.problem, AFZ_GRAD_OUT + gradient);
}

static int64_t count_of(const sitting *s, int gradient) {
    return afz_cell_count(&s->exam.problem, gradient);
}

static bool is_used(const sitting *s, int gradient, int64_t at) {
    const afz_problem *p = &s->exam.problem;
    const afz_tensor *t = gradient_of(s, gradient);
    const int32_t *lengths = gradient == AFZ_IN_DQ ? p->host_q_lengths : p->host_k_lengths;
    return gradient > AFZ_IN_DV || at / t->stride[2] % t->shape[2] < lengths[at / t->stride[0]];
}

/* The sum of dO times the output, by the textbook, with one element of one input moved. */
typedef struct loss {
    const afz_problem *p;
    int role, direction;
    int64_t at;
    mpfr_t value, x, y, score, dp, peak, total, sum;
} loss;

static mpfr_ptr input(mpfr_t out, const loss *l, int role, const int64_t index[4]) {
    const afz_tensor *t = afz_problem_tensor(l->p, role);
    const int64_t at = afz_tensor_row(t, index[0], index[1], index[2]) + index[3] * t->stride[3];
    const int64_t kv_head = role == AFZ_Q ? index[1] / (l->p->hq / l->p->hkv) : index[1];
    double value = afz_value_load(t->data, (int)t->dtype, at);
    if (role <= AFZ_V)
        value *=
            afz_tensor_scalar(afz_problem_tensor(l->p, AFZ_Q_DESCALE + role), index[0], kv_head, 1);
    mpfr_set_si_2exp(out, role == l->role && at == l->at ? l->direction : 0, -STEP, MPFR_RNDN);
    mpfr_add_d(out, out, value, MPFR_RNDN);
    return out;
}

static void dot(mpfr_t out, loss *l, int left, int right, const int64_t pair[4]) {
    const int64_t kv_head = pair[1] / (l->p->hq / l->p->hkv);
    mpfr_set_zero(out, 1);
    for (int64_t c = 0; c < afz_problem_tensor(l->p, left)->shape[3]; c++)
        mpfr_fma(out, input(l->x, l, left, (int64_t[]){pair[0], pair[1], pair[2], c}),
                 input(l->y, l, right, (int64_t[]){pair[0], kv_head, pair[3], c}), out, MPFR_RNDN);
}

/* Minus infinity if the key is not visible. */
static void find_score(loss *l, const afz_sight *sight, const int64_t pair[4]) {
    const afz_problem *p = l->p;
    dot(l->score, l, AFZ_Q, AFZ_K, pair);
    mpfr_mul_d(l->score, l->score, p->scale, MPFR_RNDN);
    if (p->softcap > 0) {
        mpfr_div_d(l->score, l->score, p->softcap, MPFR_RNDN);
        mpfr_tanh(l->score, l->score, MPFR_RNDN);
        mpfr_mul_d(l->score, l->score, p->softcap, MPFR_RNDN);
    }
    const double ahead = (double)(pair[3] - sight->position);
    const double slope = afz_tensor_scalar(&p->alibi_slopes, 0, pair[1], 0);
    mpfr_add_d(l->score, l->score, slope * (p->alibi_signed ? ahead : -fabs(ahead)), MPFR_RNDN);
    if (p->bias.data) mpfr_add(l->score, l->score, input(l->x, l, AFZ_BIAS, pair), MPFR_RNDN);
    if (!afz_sight_has(sight, (int32_t)pair[3]) ||
        (p->mask.data && mpfr_zero_p(input(l->x, l, AFZ_MASK, pair))))
        mpfr_set_inf(l->score, -1);
}

/* Takes `score` and `dp` into the row's running sums. */
static void absorb(loss *l) {
    if (mpfr_inf_p(l->score)) return;
    mpfr_max(l->x, l->peak, l->score, MPFR_RNDN);
    mpfr_sub(l->y, l->peak, l->x, MPFR_RNDN);
    mpfr_exp(l->y, l->y, MPFR_RNDN);
    mpfr_set(l->peak, l->x, MPFR_RNDN);
    mpfr_sub(l->x, l->score, l->peak, MPFR_RNDN);
    mpfr_exp(l->x, l->x, MPFR_RNDN);
    mpfr_fma(l->total, l->total, l->y, l->x, MPFR_RNDN);
    mpfr_fmma(l->sum, l->sum, l->y, l->dp, l->x, MPFR_RNDN);
}

static void add_row(loss *l, int64_t b, int64_t h, int64_t i) {
    const afz_problem *p = l->p;
    const afz_geometry geometry = afz_problem_geometry(p);
    const afz_sight sight = afz_sight_of(&geometry, i, p->host_q_lengths[b], p->host_k_lengths[b]);
    mpfr_set_inf(l->peak, -1);
    mpfr_set_zero(l->total, 1);
    mpfr_set_zero(l->sum, 1);
    for (int64_t j = 0; j < p->host_k_lengths[b]; j++) {
        find_score(l, &sight, (int64_t[]){b, h, i, j});
        dot(l->dp, l, AFZ_GRAD_OUT, AFZ_V, (int64_t[]){b, h, i, j});
        absorb(l);
    }
    if (p->sinks.data) {
        input(l->score, l, AFZ_SINKS, (int64_t[]){0, h, 0, 0});
        mpfr_set_zero(l->dp, 1);
        absorb(l);
    }
    if (mpfr_zero_p(l->total)) return;
    mpfr_div(l->sum, l->sum, l->total, MPFR_RNDN);
    mpfr_mul_si(l->sum, l->sum, l->direction, MPFR_RNDN);
    mpfr_add(l->value, l->value, l->sum, MPFR_RNDN);
}

/* The central difference, less `expected`. */
static double difference_from(double expected, const afz_problem *p, int role, int64_t at) {
    loss l = {.p = p, .role = role, .at = at};
    mpfr_inits2(BITS, l.value, l.x, l.y, l.score, l.dp, l.peak, l.total, l.sum, NULL);
    mpfr_set_zero(l.value, 1);
    for (l.direction = -1; l.direction <= 1; l.direction += 2)
        for (int64_t head = 0; head < (int64_t)p->b * p->hq; head++)
            for (int64_t i = 0; i < p->host_q_lengths[head / p->hq]; i++)
                add_row(&l, head / p->hq, head % p->hq, i);
    mpfr_mul_2si(l.value, l.value, STEP - 1, MPFR_RNDN);
    mpfr_sub_d(l.value, l.value, expected, MPFR_RNDN);
    const double difference = mpfr_get_d(l.value, MPFR_RNDN);
    mpfr_clears(l.value, l.x, l.y, l.score, l.dp, l.peak, l.total, l.sum, NULL);
    return difference;
}

static int sharp[AFZ_GRADIENTS]; /* elements that were not zero, and were known to 50 bits */

static void check_differences(sitting *s) {
    cells exact;
    uint64_t state = s->exam.seed;
    bound(exact, s, in_tier(s, AFZ_TIER_MPFR));
    for (int g = AFZ_IN_DQ; g < AFZ_GRADIENTS; g++)
        for (int n = 0; exact[g] && n < 2; n++) {
            const int64_t at = sitting_draw(&state, 0, (int)count_of(s, g) - 1);
            const afz_grad_cell *cell = &exact[g][at];
            const double off = difference_from(cell->exact, &s->exam.problem,
                                               afz_role_primal(AFZ_GRAD_OUT + g), at);
            cr_assert_leq(fabs(off), cell->own + ldexp(1, -STEP),
                          "%s: %s number %ld is %g, off by %g", s->text, afz_gradient_names[g], at,
                          cell->exact, off);
            sharp[g] += cell->own < 0x1p-50 * fabs(cell->exact);
        }
    free(exact[0]);
}

Test(gradients, mpfr_agrees_with_finite_differences) {
    sitting_for_each_pair_in(check_differences, 2, (sitting_range){4, 7, 4, true});
    for (int g = AFZ_IN_DQ; g < AFZ_GRADIENTS; g++) cr_expect_geq(sharp[g], 10, "%d", g);
}

/* A limit jumps where it reaches values of a wider spacing, and loose weights enlarge any
 * difference between two tiers' slacks. */
static bool limits_agree(const afz_grad_cell *ours, const afz_grad_cell *other, double inflation,
                         int dtype) {
    const afz_format *format = &afz_formats[dtype];
    const double step =
        afz_ulp(format, fabs(ours->exact) + inflation * ours->limit) / 4 + format->min_normal;
    const bool loose = !(ours->limit < fabs(ours->exact));
    return other->limit >= ours->limit * (1 - 0x1p-20)
               ? loose || other->limit <= inflation * ours->limit + step
               : ours->limit == INFINITY && other->limit > format->max;
}

void sitting_compare_gradients(const sitting *s, const afz_exam *exam, double inflation) {
    cells ours, other;
    bound(ours, s, in_tier(s, AFZ_TIER_CPU));
    bound(other, s, *exam);
    for (int g = AFZ_IN_DQ; g < AFZ_GRADIENTS; g++)
        for (int64_t at = 0; at < count_of(s, g); at++) {
            const afz_grad_cell *a = &ours[g][at], *b = &other[g][at];
            if (!is_used(s, g, at) ||
                (fabs(a->exact - b->exact) <= a->own + b->own &&
                 limits_agree(a, b, inflation, (int)gradient_of(s, g)->dtype)))
                continue;
            cr_expect_fail(
                "%s: %s number %ld is %.17g +- %g with a limit of %.9g, and %.17g with %.9g",
                s->text, afz_gradient_names[g], at, a->exact, a->own, a->limit, b->exact, b->limit);
            break;
        }
    free(ours[0]);
    free(other[0]);
}

static void check_float64(sitting *s) {
    const afz_exam exam = in_tier(s, AFZ_TIER_MPFR);
    sitting_compare_gradients(s, &exam, 1 + 0x1p-20);
}

Test(gradients, float64_agrees_with_mpfr) {
    static const char *const many_tiles[] = {
        "causal=1 bias=normal bias_broadcast=bq",
        "window=20,3 first_keys=70 bias=inf bias_broadcast=k",
        "chunk=100 align=top-left softcap=2 bias=least bias_dtype=f32",
        "mask=blocks sinks=1 values=silent"};
    sitting_for_each_pair_in(check_float64, 2, (sitting_range){5, 70, 20, true});
    for (int i = 0; i < AFZ_COUNT(many_tiles); i++) {
        sitting s;
        sitting_begin(&s, "flash", "hq=2 hkv=1 nq=130,65 nk=150,60 d=3 grad=1 %s", many_tiles[i]);
        check_float64(&s);
        sitting_end(&s);
    }
}

/* Writes the exact gradients, rounded, and leaves their cells in `exact`. */
static void answer(cells exact, sitting *s) {
    const afz_problem *p = &s->exam.problem;
    sitting_answer(s);
    bound(exact, s, s->exam);
    for (int g = AFZ_IN_DQ; g < AFZ_GRADIENTS; g++)
        for (int64_t at = 0; at < count_of(s, g); at++) {
            const afz_tensor *t = afz_problem_tensor(p, AFZ_GRAD_OUT + g);
            afz_value_store(t->data, (int)t->dtype, at, (float)exact[g][at].exact);
        }
}

Test(gradients, any_element_fails_just_past_its_limit_and_mpfr_names_it) {
    sitting s;
    cells exact;
    sitting_begin(&s, "f32 p=f16",
                  "b=2 hq=4 hkv=2 nq=9,5 nk=70,33 d=8 dtype=f32 softcap=5 bias=normal "
                  "bias_broadcast=h sinks=1 grad=1");
    answer(exact, &s);
    cr_assert_eq(sitting_judge(&s).verdict, AFZ_PASS);
    for (int g = AFZ_IN_DQ; g < AFZ_GRADIENTS; g++) {
        const int64_t at = count_of(&s, g) / 3;
        const afz_grad_cell *cell = &exact[g][at];
        float *got = (float *)gradient_of(&s, g)->data + at;
        *got = (float)(cell->exact + 0.99 * cell->limit);
        cr_expect_eq(sitting_judge(&s).verdict, AFZ_PASS);
        *got = (float)(cell->exact + 1.01 * cell->limit);
        const afz_result result = sitting_judge(&s);
        const int64_t *index = result.witness.index;
        cr_expect(result.kind == AFZ_LIMIT && (int)result.witness.gradient == g, "%s",
                  result.detail);
        cr_expect_eq(afz_tensor_row(gradient_of(&s, g), index[0], index[1], index[2]) + index[3],
                     at);
        cr_expect_float_eq(result.worst, 1.01, 1e-3);
        cr_expect_eq(result.map.over, 1);
        *got = NAN;
        cr_expect_eq(sitting_judge(&s).kind, AFZ_NONFINITE);
        *got = (float)cell->exact;
    }
    free(exact[0]);
    sitting_end(&s);
}

Test(gradients, a_gradient_that_could_be_all_zeros_leaves_the_case_inconclusive) {
    static const char *const douts[] = {"normal", "row"};
    for (int i = 0; i < AFZ_COUNT(douts); i++) {
        sitting s;
        cells exact;
        sitting_begin(&s, "flash", "nq=3 nk=4096 d=64 dtype=bf16 values=offset grad=q,v dout=%s",
                      douts[i]);
        answer(exact, &s);
        memset(s.exam.problem.grad_q.data, 0, (size_t)afz_tensor_bytes(&s.exam.problem.grad_q));
        const afz_result result = sitting_judge(&s);
        cr_expect_eq(result.verdict, AFZ_INCONCLUSIVE, "%s", s.text);
        cr_expect(strstr(result.detail, "rows of dq"), "%s", result.detail);
        s.exam.problem.grad_q.data = NULL;
        cr_expect_eq(sitting_judge(&s).verdict, AFZ_PASS, "%s", s.text);
        free(exact[0]);
        sitting_end(&s);
    }
}

static double dq_limit_of_a_loose_weight(const char *contract) {
    sitting s;
    cells exact;
    sitting_begin(&s, contract, "nq=1 nk=1 d=1 dtype=f16 scale=0.7 grad=q");
    sitting_fill(&s, AFZ_Q, 128);
    sitting_fill(&s, AFZ_K, 160);
    sitting_fill(&s, AFZ_GRAD_OUT, 0);
    answer(exact, &s);
    const double limit = exact[AFZ_IN_DQ]->limit;
    free(exact[0]);
    sitting_end(&s);
    return limit;
}

/* The score may be off by 7 in each pass, so P may reach e^14. In f16 that is infinite, and its
 * product with dP - D = 0 is NaN. */
Test(gradients, a_weight_that_may_overflow_before_ds_is_formed_leaves_no_limit) {
    cr_expect_lt(dq_limit_of_a_loose_weight("flash scaled_q"), 1);
    cr_expect_eq(dq_limit_of_a_loose_weight("flash scaled_q grad_rounded_p"), INFINITY);
}

/* The mean limit over the root mean square of the exact values, in the odd channels. */
static double width_of(const char *words, int gradient, bool fair) {
    sitting s;
    cells exact;
    sitting_begin(&s, "flash", "nq=1024 nk=1024 d=64 dtype=f16 grad=%s %s",
                  afz_gradient_names[gradient], words);
    if (!fair) sitting_disown(&s);
    bound(exact, &s, s.exam);
    double limits = 0, squares = 0, count = 0;
    for (int64_t at = 1; at < count_of(&s, gradient); at += 2) {
        count++;
        limits += exact[gradient][at].limit;
        squares += exact[gradient][at].exact * exact[gradient][at].exact;
    }
    free(exact[0]);
    sitting_end(&s);
    cr_log_info("%s %s, fair %d: %.4f", afz_gradient_names[gradient], words, fair,
                limits / sqrt(squares * count));
    return limits / sqrt(squares * count);
}

Test(gradients, fair_signs_and_probes_narrow_the_limits) {
    cr_expect_lt(width_of("values=silent", AFZ_IN_DQ, true),
                 width_of("values=silent", AFZ_IN_DQ, false) / 2);
    cr_expect_eq(width_of("", AFZ_IN_DQ, true), width_of("", AFZ_IN_DQ, false));
    for (int g = AFZ_IN_DK; g <= AFZ_IN_DV; g++) {
        const double worst = width_of("", g, false);
        cr_expect_lt(width_of("", g, true), 0.7 * worst);
        cr_expect_lt(width_of("dout=row", g, false), worst / 10);
        cr_expect_eq(width_of("dout=ones", g, true), width_of("dout=ones", g, false));
    }
}

/* Rounding toward minus infinity does not turn with the sign of a row of dO. */
Test(gradients, dk_has_no_fair_signs_where_an_adder_rounds_downward) {
    sitting s;
    cells before, after;
    sitting_begin(&s, "flash", "nq=1024 nk=8 d=8 grad=k,v");
    bound(before, &s, s.exam);
    afz_profile profile = *s.exam.terms.profile;
    profile.adders[AFZ_WGMMA][AFZ_E4M3].aligning = AFZ_DOWNWARD;
    s.exam.terms.profile = &profile;
    bound(after, &s, s.exam);
    cr_expect_gt(after[AFZ_IN_DK]->limit, before[AFZ_IN_DK]->limit);
    cr_expect_eq(after[AFZ_IN_DV]->limit, before[AFZ_IN_DV]->limit);
    free(before[0]);
    free(after[0]);
    sitting_end(&s);
}
