/* Gradients by MPFR. Each query that adds to the wanted elements is worked out in full: its
 * weights, its D, and the error of D. So an element of dK costs all the pairs of its key head. */
#include <float.h>
#include <stdlib.h>

#include "oracle/backward/plan.h"
#include "oracle/mpfr/row.h"
#include "oracle/mpfr/tier.h"

enum { SUM_BITS = 64, THREADED_PAIRS = 4096 };

/* A weight under exp(-400) is left to the radius. The denominator is at least 3/4. */
#define LEAST_EXPONENT (-400.0)
#define NEGLIGIBLE 0x1p-570

typedef struct accumulator {
    afz_real value;
    double radius;
    afz_column_sums sums;
} accumulator;

/* The elements [first, end) of a gradient, along each axis. */
typedef struct box {
    int64_t first[4], end[4];
    accumulator *of;
} box;

typedef struct task {
    const afz_exam *exam;
    const afz_grad_terms *terms;
    const afz_grad_plan *plan; /* with the forward pass's limits, or NULL */
    int bits;
    box boxes[AFZ_GRADIENTS];
    box queries; /* that add to them */
} task;

typedef struct query {
    const task *task;
    afz_exact_row exact;
    afz_grad_row row;
    float dout[AFZ_MAX_HEAD_SIZE];
    double dout_size[AFZ_MAX_HEAD_SIZE];
    afz_real d;
    double d_radius;
} query;

/* One key against the query. */
typedef struct term {
    float k[AFZ_MAX_HEAD_SIZE], v[AFZ_MAX_HEAD_SIZE];
    afz_pair pair;
    afz_real p, dp;
} term;

static mpfr_ptr wide(afz_real *r, const task *t) {
    return afz_real_init(r, t->bits + SUM_BITS);
}

static bool holds(const box *x, int axis, int64_t at) {
    return at >= x->first[axis] && at < x->end[axis];
}

static int64_t box_size(const box *x) {
    int64_t size = 1;
    for (int axis = 0; axis < 4; axis++) size *= x->end[axis] - x->first[axis];
    return size;
}

static void box_index(int64_t index[4], const box *x, int64_t number) {
    for (int axis = 3; axis >= 0; axis--) {
        index[axis] = x->first[axis] + number % (x->end[axis] - x->first[axis]);
        number /= x->end[axis] - x->first[axis];
    }
}

/* The accumulator that the element at `index` adds to, or NULL if that is not wanted. */
static accumulator *accumulator_at(const task *t, int gradient, const int64_t index[4]) {
    const box *x = &t->boxes[gradient];
    const afz_tensor *tensor = afz_gradient_tensor(&t->exam->problem, gradient);
    int64_t number = 0;
    for (int axis = 0; axis < 4; axis++) {
        const int64_t at = tensor->stride[axis] ? index[axis] : 0;
        if (!holds(x, axis, at)) return NULL;
        number = number * (x->end[axis] - x->first[axis]) + at - x->first[axis];
    }
    return x->of + number;
}

/* Sets `out`, which is rounded once, and returns the value as a double. */
static double exact_dot(mpfr_t out, const float *a, const float *b, int count) {
    afz_dot dot;
    const double value = afz_dot_make(&dot, a, b, count);
    dot.wide ? afz_dot_wide(out, a, b, count) : afz_dot_get(out, &dot);
    return value;
}

/* Ensures: within 6 2^-bits of itself, or NEGLIGIBLE. The weight has 2 of those, the total 3. */
static void probability(afz_real *p, const query *q, mpfr_srcptr score) {
    afz_real weight;
    mpfr_sub(afz_real_init(&weight, 53), score, q->exact.origin.x, MPFR_RNDN);
    wide(p, q->task);
    if (mpfr_cmp_d(weight.x, LEAST_EXPONENT) < 0) return;
    afz_exact_weight(&weight, &q->exact, score);
    mpfr_div(p->x, weight.x, q->exact.parts->total.x, MPFR_RNDN);
}

/* The radius of p times a factor of that size, with room for 4 2^-bits in the factor. */
static double product_radius(const query *q, mpfr_srcptr p, double size) {
    return (ldexp(10 * mpfr_get_d(p, MPFR_RNDU), -q->task->bits) + NEGLIGIBLE) * size;
}

static void make_term(term *x, const query *q, const afz_exact_key *key) {
    const afz_exam *exam = q->task->exam;
    const afz_grad_terms *t = q->task->terms;
    const afz_problem *p = &exam->problem;
    const afz_query *at = &q->exact.query;
    afz_source_read(x->k, &exam->source, AFZ_K, at->b, at->kv_head, key->j, 0, p->d);
    afz_source_read(x->v, &exam->source, AFZ_V, at->b, at->kv_head, key->j, 0, p->dv);
    afz_dot dot;
    const afz_pair_products products = {afz_dot_make(&dot, q->exact.q, x->k, p->d),
                                        afz_exact_mass(q->exact.q_size, x->k, p->d, t->forward.k),
                                        exact_dot(wide(&x->dp, q->task), q->dout, x->v, p->dv),
                                        afz_exact_mass(q->dout_size, x->v, p->dv, t->dp.k)};
    mpfr_mul_d(x->dp.x, x->dp.x, at->v_descale, MPFR_RNDN);
    x->pair = afz_pair_make(t, p, &q->row, products, key->bias, key->j);
    afz_real score;
    afz_exact_key_score(&score, &q->exact, key);
    probability(&x->p, q, score.x);
}

static void find_d(query *q) {
    const task *t = q->task;
    const int dv = t->exam->problem.dv;
    double out[AFZ_MAX_HEAD_SIZE] = {0}, d_error = 0;
    afz_real product;
    for (const afz_exact_key *key = q->exact.key; key < q->exact.key + q->exact.keys; key++) {
        if (key->score.value == -INFINITY) continue;
        term x;
        make_term(&x, q, key);
        mpfr_mul(wide(&product, t), x.p.x, x.dp.x, MPFR_RNDN);
        mpfr_add(q->d.x, q->d.x, product.x, MPFR_RNDN);
        q->d_radius += product_radius(q, x.p.x, fabs(x.pair.dp.value));
        d_error += afz_pair_d_error(t->terms, &q->row, &x.pair);
        for (int c = 0; c < dv; c++) out[c] += x.pair.p.value * x.v[c];
    }
    const double *limit = t->plan ? t->plan->limit + q->exact.query.number * dv : NULL;
    for (int c = 0; c < dv; c++)
        afz_grad_row_add_channel(&q->row, t->terms, q->dout[c], out[c] * q->row.v_descale,
                                 limit ? limit[c] : 0);
    q->row.d = mpfr_get_d(q->d.x, MPFR_RNDN);
    q->row.d_error += d_error;
}

static bool needs_d(const task *t) {
    for (int gradient = AFZ_IN_DQ; gradient < AFZ_GRADIENTS; gradient++)
        if (gradient != AFZ_IN_DV && t->boxes[gradient].of) return true;
    return t->plan;
}

/* Returns its memory, to be freed, or NULL if there is none. */
static void *begin_query(query *q, const task *t, const int64_t index[4]) {
    const afz_problem *p = &t->exam->problem;
    q->task = t;
    afz_exact_begin(&q->exact, t->exam, afz_plan_row(p, index[0], index[1], index[2]), 0, 0, 1);
    afz_arena arena = {0};
    afz_exact_lay_out(&q->exact, &arena);
    arena = (afz_arena){.base = malloc(arena.used)};
    if (!arena.base) return NULL;
    afz_exact_lay_out(&q->exact, &arena);
    afz_exact_whole(&q->exact, t->bits);
    const afz_query *at = &q->exact.query;
    afz_ball lse;
    afz_exact_lse(&lse, &q->exact);
    q->row = (afz_grad_row){at->sight, at->factor, at->v_descale, .slope = at->slope};
    afz_grad_row_begin(&q->row, t->terms, lse.bound.exact, lse.bound.limit,
                       p->host_k_lengths[at->b]);
    afz_source_read(q->dout, &t->exam->source, AFZ_GRAD_OUT, at->b, at->h, at->i, 0, p->dv);
    for (int c = 0; c < p->dv; c++) {
        q->dout_size[c] = afz_size_of(&t->terms->dp.q, q->dout[c]);
        afz_grad_row_add_dout(&q->row, t->terms, q->dout[c]);
    }
    wide(&q->d, t);
    q->d_radius = 0;
    if (needs_d(t)) find_d(q);
    return arena.base;
}

/* Multiplies by sech^2(s / cap), to within 2^-bits of itself. */
static void apply_cap(mpfr_t weight, const query *q, const term *x) {
    const afz_problem *p = &q->task->exam->problem;
    afz_real argument, slope;
    exact_dot(afz_real_init(&argument, AFZ_REAL_BITS), q->exact.q, x->k, p->d);
    mpfr_mul(argument.x, argument.x, q->exact.factor.x, MPFR_RNDN);
    mpfr_div_d(argument.x, argument.x, p->softcap, MPFR_RNDN);
    mpfr_sech(wide(&slope, q->task), argument.x, MPFR_RNDN);
    mpfr_mul(weight, weight, slope.x, MPFR_RNDN);
    mpfr_mul(weight, weight, slope.x, MPFR_RNDN);
}

/* Sets what the term adds to a gradient, over the operand, and returns its radius. */
static double weight_of(afz_real *weight, const query *q, const term *x, int gradient) {
    mpfr_set(wide(weight, q->task), x->p.x, MPFR_RNDN);
    if (gradient == AFZ_IN_DV) return product_radius(q, x->p.x, 1);
    afz_real gap;
    mpfr_sub(wide(&gap, q->task), x->dp.x, q->d.x, MPFR_RNDN);
    mpfr_mul(weight->x, weight->x, gap.x, MPFR_RNDN);
    if (gradient < AFZ_IN_DV && q->task->exam->problem.softcap > 0) apply_cap(weight->x, q, x);
    return product_radius(q, x->p.x, fabs(x->pair.dp.value) + fabs(q->row.d)) +
           2 * (mpfr_get_d(x->p.x, MPFR_RNDU) + NEGLIGIBLE) * q->d_radius;
}

static afz_grad_lane lane_of(const task *t, int gradient, int64_t b, int64_t kv_head) {
    const afz_problem *p = &t->exam->problem;
    const afz_role role = gradient == AFZ_IN_DQ ? AFZ_K_DESCALE : AFZ_Q_DESCALE;
    const double descale = afz_source_scalar(p, &t->exam->source, role, b, kv_head, 1);
    return afz_grad_lane_make(t->terms, p, gradient, descale);
}

/* Adds the term to the wanted elements of the row at `index`. With no operand, to that one alone.
 */
static void add_term(const query *q, const term *x, int gradient, int64_t index[4],
                     const float *operand) {
    const task *t = q->task;
    const box *wanted = &t->boxes[gradient];
    if (operand) index[3] = wanted->first[3];
    accumulator *to = accumulator_at(t, gradient, index);
    if (!to) return;
    const afz_grad_lane lane = lane_of(t, gradient, q->exact.query.b, q->exact.query.kv_head);
    const afz_column_sums share = afz_grad_share(
        &lane, afz_pair_weight(t->terms, &t->exam->problem, &q->row, &x->pair, gradient));
    afz_real weight, product;
    const double radius = weight_of(&weight, q, x, gradient);
    for (int64_t c = index[3]; c < (operand ? wanted->end[3] : index[3] + 1); c++, to++) {
        const double value = operand ? operand[c] : 1;
        const double size = operand ? afz_size_of(&lane.sum->terms.v, value) : 1;
        mpfr_mul_d(wide(&product, t), weight.x, value, MPFR_RNDN);
        mpfr_add(to->value.x, to->value.x, product.x, MPFR_RNDN);
        to->radius += radius * fabs(value);
        to->sums.worst += share.worst * size;
        to->sums.square += share.square * size * size;
    }
}

/* The rows of the gradients that a query and key `j` add to. */
static void indices_of(int64_t indices[AFZ_GRADIENTS][4], const afz_query *at, int64_t j) {
    const int64_t all[AFZ_GRADIENTS][4] = {[AFZ_IN_DQ] = {at->b, at->h, at->i},
                                           [AFZ_IN_DK] = {at->b, at->kv_head, j},
                                           [AFZ_IN_DV] = {at->b, at->kv_head, j},
                                           [AFZ_IN_DBIAS] = {at->b, at->h, at->i, j},
                                           [AFZ_IN_DSINKS] = {0, at->h}};
    memcpy(indices, all, sizeof all);
}

static bool is_wanted(const task *t, int64_t j) {
    return t->boxes[AFZ_IN_DQ].of || holds(&t->boxes[AFZ_IN_DK], 2, j) ||
           holds(&t->boxes[AFZ_IN_DV], 2, j) ||
           holds(&t->boxes[AFZ_IN_DBIAS], 3, t->exam->problem.grad_bias.stride[3] ? j : 0);
}

/* See afz_grad_row_is_wild. */
static void spoil(const query *q) {
    const afz_problem *p = &q->task->exam->problem;
    int64_t indices[AFZ_GRADIENTS][4];
    for (int64_t j = 0; j < p->nk; j++) {
        indices_of(indices, &q->exact.query, j);
        for (int gradient = AFZ_IN_DQ; gradient < AFZ_GRADIENTS; gradient++) {
            accumulator *to = accumulator_at(q->task, gradient, indices[gradient]);
            const int64_t width = gradient > AFZ_IN_DV ? 1 : q->task->boxes[gradient].end[3];
            for (int64_t c = 0; to && c < width; c++) to[c].sums.worst = INFINITY;
        }
    }
}

static void add_query(const query *q) {
    const afz_query *at = &q->exact.query;
    int64_t indices[AFZ_GRADIENTS][4];
    term x;
    for (const afz_exact_key *key = q->exact.key; key < q->exact.key + q->exact.keys; key++) {
        if (key->score.value == -INFINITY || !is_wanted(q->task, key->j)) continue;
        make_term(&x, q, key);
        indices_of(indices, at, key->j);
        const float *operands[] = {NULL, x.k, q->exact.q, q->dout, NULL};
        for (int gradient = AFZ_IN_DQ; gradient < AFZ_IN_DSINKS; gradient++)
            add_term(q, &x, gradient, indices[gradient], operands[gradient]);
    }
    if (q->task->plan && afz_grad_row_is_wild(&q->row)) spoil(q);
    if (at->sink == -INFINITY) return;
    afz_real sink;
    x.pair = afz_pair_of_sink(&q->row, at->sink);
    probability(&x.p, q, afz_real_of(&sink, at->sink));
    wide(&x.dp, q->task);
    indices_of(indices, at, 0);
    add_term(q, &x, AFZ_IN_DSINKS, indices[AFZ_IN_DSINKS], NULL);
}

/* Whether a query is inside its entry, and may add to what is wanted. */
static bool matters(const task *t, const int64_t index[4]) {
    const afz_problem *p = &t->exam->problem;
    const int32_t nq = p->host_q_lengths[index[0]];
    const box *keys = &t->boxes[t->boxes[AFZ_IN_DK].of ? AFZ_IN_DK : AFZ_IN_DV];
    if (index[2] >= nq || t->plan || !keys->of) return index[2] < nq;
    const afz_geometry geometry = afz_problem_geometry(p);
    const afz_sight sight = afz_sight_of(&geometry, index[2], nq, p->host_k_lengths[index[0]]);
    return afz_sight_has(&sight, (int32_t)keys->first[2]);
}

/* Queries are added in order, so the bits do not depend on the threads. */
static bool compute(const task *t) {
    for (const box *x = t->boxes; x < t->boxes + AFZ_GRADIENTS; x++)
        for (int64_t n = 0; x->of && n < box_size(x); n++) {
            x->of[n].radius = 0;
            x->of[n].sums = (afz_column_sums){0};
            wide(&x->of[n].value, t);
        }
    const int64_t count = box_size(&t->queries);
    const bool threaded =
        count > 1 && count * t->exam->problem.nk >= THREADED_PAIRS && mpfr_buildopt_tls_p();
    bool ok = true;
#pragma omp parallel for ordered schedule(static, 1) reduction(& : ok) if (threaded)
    for (int64_t n = 0; n < count; n++) {
        int64_t index[4];
        box_index(index, &t->queries, n);
        if (!matters(t, index)) continue;
        query q;
        void *memory = begin_query(&q, t, index);
        ok &= memory != NULL;
#pragma omp ordered
        if (memory) add_query(&q);
        free(memory);
    }
    return ok;
}

static void ball_of(afz_ball *ball, const task *t, int gradient, const int64_t index[4]) {
    const afz_problem *p = &t->exam->problem;
    const accumulator *a = accumulator_at(t, gradient, index);
    const int64_t kv_head = gradient == AFZ_IN_DQ ? index[1] / (p->hq / p->hkv) : index[1];
    const afz_grad_lane lane = lane_of(t, gradient, index[0], gradient > AFZ_IN_DV ? 0 : kv_head);
    afz_column_sums sums = a->sums;
    sums.value = mpfr_get_d(a->value.x, MPFR_RNDN);
    ball->bound = afz_grad_bound(&lane, sums, afz_grad_is_fair(t->terms, gradient, (int)index[3]));
    mpfr_mul_d(wide(&ball->mid, t), a->value.x, lane.unit, MPFR_RNDN);
    ball->radius = a->radius * fabs(lane.unit) + DBL_MIN;
    afz_ball_round(ball);
}

bool afz_grad_fill_mpfr(const afz_grad_plan *plan, const afz_exam *exam, afz_error *error) {
    const afz_problem *p = &plan->problem;
    task t = {exam, &plan->terms, plan, AFZ_FIRST_BITS, .queries.end = {p->b, p->hq, p->nq, 1}};
    accumulator *all = calloc((size_t)(plan->cells_end - plan->cells[0]), sizeof *all);
    for (int gradient = AFZ_IN_DQ; all && gradient < AFZ_GRADIENTS; gradient++) {
        if (!plan->cells[gradient]) continue;
        t.boxes[gradient].of = all + (plan->cells[gradient] - plan->cells[0]);
        for (int axis = 0; axis < 4; axis++)
            t.boxes[gradient].end[axis] =
                afz_tensor_distinct(afz_gradient_tensor(p, gradient), axis);
    }
    const bool ok = all && compute(&t);
    for (int gradient = AFZ_IN_DQ; ok && gradient < AFZ_GRADIENTS; gradient++)
        for (int64_t n = 0; n < box_size(&t.boxes[gradient]); n++) {
            int64_t index[4];
            afz_ball ball;
            box_index(index, &t.boxes[gradient], n);
            ball_of(&ball, &t, gradient, index);
            afz_plan_store(plan, gradient, index, ball.bound);
        }
    free(all);
    return ok || afz_fail(error, "out of memory for MPFR's gradients");
}

void afz_grad_queries(int64_t first[4], int64_t end[4], const afz_problem *problem, int gradient,
                      const int64_t index[4]) {
    const bool keys = gradient == AFZ_IN_DK || gradient == AFZ_IN_DV;
    const afz_tensor *t = afz_gradient_tensor(problem, gradient);
    for (int axis = 0; axis < 3; axis++) {
        const bool all = !t->stride[axis] || (axis == 2 && (keys || gradient == AFZ_IN_DSINKS));
        const int64_t step = keys && axis == 1 ? problem->hq / problem->hkv : 1;
        first[axis] = all ? 0 : index[axis] * step;
        end[axis] = all ? problem->q.shape[axis] : first[axis] + step;
    }
    first[3] = 0;
    end[3] = 1;
}

bool afz_grad_rule_mpfr(afz_element *element, const afz_grad_terms *terms, const afz_exam *exam,
                        int gradient, const int64_t index[4], afz_error *error) {
    accumulator one;
    task t = {exam, terms, .boxes[0].of = NULL};
    t.boxes[gradient].of = &one;
    for (int axis = 0; axis < 4; axis++) {
        t.boxes[gradient].first[axis] = index[axis];
        t.boxes[gradient].end[axis] = index[axis] + 1;
    }
    afz_grad_queries(t.queries.first, t.queries.end, &exam->problem, gradient, index);
    for (t.bits = AFZ_FIRST_BITS; t.bits <= AFZ_LAST_BITS; t.bits *= 2) {
        if (!compute(&t)) return afz_fail(error, "out of memory for MPFR's gradients");
        afz_ball ball;
        ball_of(&ball, &t, gradient, index);
        element->ratio = afz_out_ratio(&terms->of[gradient].terms, &ball.bound, element->got);
        if (afz_ball_decides(element, &ball)) break;
    }
    return true;
}
