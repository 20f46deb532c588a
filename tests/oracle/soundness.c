/* No output that the contract allows is over its limit. The kernel here is the online algorithm in
 * the arithmetic of afz_adder, and shares nothing with the oracle. */
#include "core/keys.h"
#include "tests/oracle/sitting.h"

enum { MOST_PRODUCTS = 32, NO_EXPONENT = -2000 };

typedef struct block {
    double product[MOST_PRODUCTS];
    int count, exponent;
} block;

static double cut(double x, int exponent, int fraction_bits) {
    return ldexp(trunc(ldexp(x, fraction_bits - exponent)), exponent - fraction_bits);
}

static int exponent_in(double x, int64_t dtype) {
    return ilogb(fmax(fabs(x), afz_formats[dtype].min_normal));
}

static void push(block *b, double x, double y, int64_t dtype) {
    if (b->count == 0) b->exponent = NO_EXPONENT;
    b->product[b->count++] = x * y;
    if (x * y != 0)
        b->exponent = (int)afz_imax(b->exponent, exponent_in(x, dtype) + exponent_in(y, dtype));
}

static double add_block(const afz_adder *adder, block *b, double accumulator) {
    const int top = (int)afz_imax(b->exponent, accumulator != 0 ? ilogb(accumulator) : NO_EXPONENT);
    double sum = cut(accumulator, top, adder->aligned);
    while (b->count > 0) sum += cut(b->product[--b->count], top, adder->aligned);
    return sum != 0 ? cut(sum, ilogb(sum), adder->kept) : 0;
}

/* The largest error of a block over afz_adder_error times the sum of its sizes. */
static double worst_block(const afz_adder *adder) {
    uint64_t state = 4;
    double worst = 0;
    for (int round = 0; round < 4000; round++) {
        block b = {0};
        const double accumulator = round % 3 ? 1 + sitting_draw(&state, 0, 999) * 0x1p-23 : 0;
        double exact = accumulator, mass = accumulator;
        for (int j = 0; j < adder->products; j++) {
            /* Every other round has products just under the last bit that is kept. */
            const double x = round % 2 ? 1 : ldexp(sitting_draw(&state, -2047, 2047), -10);
            const double y = round % 2 ? ldexp(2047, -11 - adder->aligned)
                                       : ldexp(sitting_draw(&state, 1, 2047), -(round % 30));
            push(&b, x, y, AFZ_F32);
            exact += x * y;
            mass += fabs(x * y);
        }
        worst = fmax(worst, fabs(add_block(adder, &b, accumulator) - exact) / mass);
    }
    return worst / afz_adder_error(adder);
}

Test(soundness, a_block_is_off_by_at_most_the_adders_error_and_can_come_near_it) {
    const char *const names[] = {"volta", "ampere", "ada", "hopper", "blackwell"};
    for (int i = 0; i < 3 * AFZ_COUNT(names); i++) {
        afz_error error;
        const afz_profile *p = afz_profile_named(names[i / 3], &error);
        const afz_adder adder = afz_profile_roughest(p, (int[]){AFZ_F16, AFZ_F32, AFZ_E4M3}[i % 3]);
        const double worst = worst_block(&adder);
        cr_expect(worst <= 1 && worst > 0.5, "%s, adder %d: %g", p->name, i % 3, worst);
    }
}

static float score_of(const sitting *s, const afz_adder *adder, int64_t i, int64_t j) {
    const afz_problem *p = &s->exam.problem;
    block b = {0};
    double dot = 0;
    for (int c = 0; c < p->d; c++) {
        push(&b, sitting_get(s, AFZ_Q, i * p->d + c), sitting_get(s, AFZ_K, j * p->d + c),
             p->q.dtype);
        if (b.count == adder->products || c == p->d - 1) dot = add_block(adder, &b, dot);
    }
    const float score = (float)dot * (p->scale * (float)afz_tensor_scalar(&p->q_descale, 0, 0, 1) *
                                      (float)afz_tensor_scalar(&p->k_descale, 0, 0, 1));
    return p->softcap > 0 ? p->softcap * tanhf(score / p->softcap) : score;
}

static void attend_row(sitting *s, const afz_adder *adder, int64_t i) {
    const afz_problem *p = &s->exam.problem;
    float out[AFZ_MAX_HEAD_SIZE] = {0}, weight[MOST_PRODUCTS], peak = -INFINITY, total = 0;
    for (int64_t first = 0; first < p->nk; first += adder->products) {
        const int keys = (int)afz_imin(adder->products, p->nk - first);
        const float old_peak = peak;
        for (int j = 0; j < keys; j++)
            peak = fmaxf(peak, weight[j] = score_of(s, adder, i, first + j));
        const float rescale = expf(old_peak - peak);
        total *= rescale;
        for (int j = 0; j < keys; j++) total += weight[j] = expf(weight[j] - peak);
        for (int c = 0; c < p->dv; c++) {
            block b = {0};
            for (int j = 0; j < keys; j++)
                push(&b, afz_value_round(weight[j], (int)p->q.dtype),
                     sitting_get(s, AFZ_V, (first + j) * p->dv + c), p->q.dtype);
            out[c] = (float)add_block(adder, &b, out[c] * rescale);
        }
    }
    const float unit = (float)afz_tensor_scalar(&p->v_descale, 0, 0, 1) / total;
    for (int c = 0; c < p->dv; c++) sitting_set(s, AFZ_OUT, i * p->dv + c, out[c] * unit);
    sitting_set(s, AFZ_LSE, i, peak + logf(total));
}

static afz_result attend(sitting *s) {
    afz_error error;
    const afz_profile *hopper = afz_profile_named("hopper", &error);
    for (int64_t i = 0; i < s->rows; i++)
        attend_row(s, &hopper->adders[AFZ_WGMMA][s->exam.problem.q.dtype], i);
    const afz_result result = sitting_judge(s);
    cr_expect_neq(result.verdict, AFZ_FAIL, "%s: %s", s->text, result.detail);
    return result;
}

Test(soundness, the_online_algorithm_on_tensor_cores_never_fails) {
    const char *const dtypes[] = {"f16", "bf16", "e4m3", "e5m2"};
    const afz_key *values = AFZ_KEY(values);
    uint64_t state = 5;
    int passed = 0;
    double worst = 0;
    for (int round = 0; round < 1600; round++) {
        const int nk = sitting_draw(&state, 1, round % 3 ? 20 : 400);
        const int d = sitting_draw(&state, 1, 48), strength = sitting_draw(&state, 0, 15);
        const int softcap = sitting_draw(&state, 0, 3) ? 0 : 30;
        const char *out_dtype = sitting_draw(&state, 0, 1) ? "out_dtype=f32" : "";
        sitting s;
        sitting_begin(&s, round % 4 < 2 ? "flash" : "flash8",
                      "nq=3 nk=%d d=%d dv=8 dtype=%s %s softcap=%d values=%s strength=%d seed=%d",
                      nk, d, dtypes[round % 4], out_dtype, softcap,
                      values->names[round / 4 % (int)(values->high + 1)], strength, round);
        const afz_result result = attend(&s);
        passed += result.verdict == AFZ_PASS;
        worst = fmax(worst, result.worst);
        sitting_end(&s);
    }
    cr_expect(passed > 1200 && worst > 0.9, "%d passed, and the worst was %g", passed, worst);
}

Test(soundness, a_cutting_accumulator_shrinks_a_constant_v_within_the_limit) {
    sitting s;
    sitting_begin(&s, "flash", "nq=1 nk=1048576 d=4 dv=1");
    sitting_fill(&s, AFZ_V, 1.3);
    const afz_result result = attend(&s);
    cr_expect_eq(result.verdict, AFZ_PASS);
    cr_expect_lt(result.errors.outward / result.errors.ulp_sum, -2);
    sitting_end(&s);
}

/* The scaled Q is subnormal, though Q itself is not. */
Test(soundness, a_scaled_q_may_be_flushed) {
    sitting s;
    sitting_begin(&s, "flash scaled_q flush", "nq=1 nk=2 d=1 scale=0.0625");
    sitting_fill(&s, AFZ_Q, 0x1p-11);
    for (int j = 0; j < 2; j++) {
        sitting_set(&s, AFZ_K, j, j * 2048);
        sitting_set(&s, AFZ_V, j, j);
    }
    sitting_set(&s, AFZ_OUT, 0, 0.5);
    sitting_set(&s, AFZ_LSE, 0, M_LN2);
    cr_expect_eq(sitting_judge(&s).verdict, AFZ_PASS);
    sitting_end(&s);
}

/* V is normal in f16 as stored, and subnormal once it is descaled. */
Test(soundness, v_may_be_descaled_before_it_is_rounded) {
    sitting s;
    sitting_begin(&s, "f32 v=f16", "nq=1 nk=1 d=1 dtype=e4m3 out_dtype=f32");
    sitting_fill(&s, AFZ_V, 0x1p-6);
    sitting_fill(&s, AFZ_V_DESCALE, 0x1.5p-16);
    sitting_answer(&s);
    sitting_set(&s, AFZ_OUT, 0, afz_value_round(0x1.5p-22F, AFZ_F16));
    cr_expect_eq(sitting_judge(&s).verdict, AFZ_PASS);
    sitting_set(&s, AFZ_OUT, 0, 0x1.5p-22 + 0x1p-24);
    cr_expect_eq(sitting_judge(&s).verdict, AFZ_FAIL);
    sitting_end(&s);
}
