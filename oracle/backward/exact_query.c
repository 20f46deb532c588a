#include "oracle/backward/exact_query.h"

#include <stdlib.h>

/* A weight under exp(-400) is left to the radius. The denominator is at least 3/4. */
#define LEAST_EXPONENT (-400.0)
#define NEGLIGIBLE 0x1p-570

/* Sets `out`, which is rounded once, and returns the value as a double. */
static double exact_dot(mpfr_t out, const float *a, const float *b, int count) {
    afz_dot dot;
    const double value = afz_dot_make(&dot, a, b, count);
    dot.wide ? afz_dot_wide(out, a, b, count) : afz_dot_get(out, &dot);
    return value;
}

/* Ensures: within 6 2^-bits of itself, or NEGLIGIBLE. The weight has 2 of those, the total 3. */
static void probability(afz_real *p, const afz_exact_query *q, mpfr_srcptr score) {
    afz_real weight;
    mpfr_sub(afz_real_init(&weight, 53), score, q->exact.origin.x, MPFR_RNDN);
    afz_real_wide(p, q->exact.bits);
    if (mpfr_cmp_d(weight.x, LEAST_EXPONENT) < 0) return;
    afz_exact_weight(&weight, &q->exact, score);
    mpfr_div(p->x, weight.x, q->exact.parts->total.x, MPFR_RNDN);
}

/* The radius of p times a factor of that size, with room for 4 2^-bits in the factor. */
static double product_radius(const afz_exact_query *q, mpfr_srcptr p, double size) {
    return (ldexp(10 * mpfr_get_d(p, MPFR_RNDU), -q->exact.bits) + NEGLIGIBLE) * size;
}

void afz_exact_term_make(afz_exact_term *x, const afz_exact_query *q, const afz_exact_key *key) {
    const afz_exam *exam = q->exact.exam;
    const afz_grad_terms *t = q->terms;
    const afz_problem *p = &exam->problem;
    const afz_query *at = &q->exact.query;
    afz_source_read(x->k, &exam->source, AFZ_K, at->b, at->kv_head, key->j, 0, p->d);
    afz_source_read(x->v, &exam->source, AFZ_V, at->b, at->kv_head, key->j, 0, p->dv);
    afz_dot dot;
    const afz_pair_products products = {
        afz_dot_make(&dot, q->exact.q, x->k, p->d),
        afz_exact_mass(q->exact.q_size, x->k, p->d, t->forward.k),
        exact_dot(afz_real_wide(&x->dp, q->exact.bits), q->dout, x->v, p->dv),
        afz_exact_mass(q->dout_size, x->v, p->dv, t->dp.k)};
    mpfr_mul_d(x->dp.x, x->dp.x, at->v_descale, MPFR_RNDN);
    x->pair = afz_pair_make(t, p, &q->row, products, key->bias, key->j);
    afz_real score;
    afz_exact_key_score(&score, &q->exact, key);
    probability(&x->p, q, score.x);
}

void afz_exact_query_find_d(afz_exact_query *q, const double *limit) {
    const int dv = q->exact.exam->problem.dv;
    double out[AFZ_MAX_HEAD_SIZE] = {0}, d_error = 0;
    afz_real product;
    for (const afz_exact_key *key = q->exact.key; key < q->exact.key + q->exact.keys; key++) {
        if (key->score.value == -INFINITY) continue;
        afz_exact_term x;
        afz_exact_term_make(&x, q, key);
        mpfr_mul(afz_real_wide(&product, q->exact.bits), x.p.x, x.dp.x, MPFR_RNDN);
        mpfr_add(q->d.x, q->d.x, product.x, MPFR_RNDN);
        q->d_radius += product_radius(q, x.p.x, fabs(x.pair.dp.value));
        d_error += afz_pair_d_error(q->terms, &q->row, &x.pair);
        for (int c = 0; c < dv; c++) out[c] += x.pair.p.value * x.v[c];
    }
    for (int c = 0; c < dv; c++)
        afz_grad_row_add_channel(&q->row, q->terms, q->dout[c], out[c] * q->row.v_descale,
                                 limit ? limit[c] : 0);
    q->row.d = mpfr_get_d(q->d.x, MPFR_RNDN);
    q->row.d_error += d_error;
}

void *afz_exact_query_begin(afz_exact_query *q, const afz_exam *exam, const afz_grad_terms *terms,
                            int64_t number, int bits) {
    const afz_problem *p = &exam->problem;
    q->terms = terms;
    afz_exact_begin(&q->exact, exam, number, 0, 0, 1);
    afz_arena arena = {0};
    afz_exact_lay_out(&q->exact, &arena);
    arena = (afz_arena){.base = malloc(arena.used)};
    if (!arena.base) return NULL;
    afz_exact_lay_out(&q->exact, &arena);
    afz_exact_whole(&q->exact, bits);
    const afz_query *at = &q->exact.query;
    afz_ball lse;
    afz_exact_lse(&lse, &q->exact);
    q->row = (afz_grad_row){at->sight, at->factor, at->v_descale, .slope = at->slope};
    afz_grad_row_begin(&q->row, q->terms, lse.bound.exact, lse.bound.limit,
                       p->host_k_lengths[at->b]);
    afz_source_read(q->dout, &q->exact.exam->source, AFZ_GRAD_OUT, at->b, at->h, at->i, 0, p->dv);
    for (int c = 0; c < p->dv; c++) {
        q->dout_size[c] = afz_size_of(&q->terms->dp.q, q->dout[c]);
        afz_grad_row_add_dout(&q->row, q->terms, q->dout[c]);
    }
    afz_real_wide(&q->d, bits);
    q->d_radius = 0;
    return arena.base;
}

/* Multiplies by sech^2(s / cap), to within 2^-bits of itself. */
static void apply_cap(mpfr_t weight, const afz_exact_query *q, const afz_exact_term *x) {
    const afz_problem *p = &q->exact.exam->problem;
    afz_real argument, slope;
    exact_dot(afz_real_init(&argument, AFZ_REAL_BITS), q->exact.q, x->k, p->d);
    mpfr_mul(argument.x, argument.x, q->exact.factor.x, MPFR_RNDN);
    mpfr_div_d(argument.x, argument.x, p->softcap, MPFR_RNDN);
    mpfr_sech(afz_real_wide(&slope, q->exact.bits), argument.x, MPFR_RNDN);
    mpfr_mul(weight, weight, slope.x, MPFR_RNDN);
    mpfr_mul(weight, weight, slope.x, MPFR_RNDN);
}

double afz_exact_term_weight(afz_real *weight, const afz_exact_query *q, const afz_exact_term *x,
                             int gradient) {
    mpfr_set(afz_real_wide(weight, q->exact.bits), x->p.x, MPFR_RNDN);
    if (gradient == AFZ_IN_DV) return product_radius(q, x->p.x, 1);
    afz_real gap;
    mpfr_sub(afz_real_wide(&gap, q->exact.bits), x->dp.x, q->d.x, MPFR_RNDN);
    mpfr_mul(weight->x, weight->x, gap.x, MPFR_RNDN);
    if (gradient < AFZ_IN_DV && q->exact.exam->problem.softcap > 0) apply_cap(weight->x, q, x);
    return product_radius(q, x->p.x, fabs(x->pair.dp.value) + fabs(q->row.d)) +
           2 * (mpfr_get_d(x->p.x, MPFR_RNDU) + NEGLIGIBLE) * q->d_radius;
}

void afz_exact_term_of_sink(afz_exact_term *x, const afz_exact_query *q) {
    afz_real sink;
    x->pair = afz_pair_of_sink(&q->row, q->exact.query.sink);
    probability(&x->p, q, afz_real_of(&sink, q->exact.query.sink));
    afz_real_wide(&x->dp, q->exact.bits);
}
