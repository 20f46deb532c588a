/* Gradients by MPFR. Each query that adds to the wanted elements is worked out in full: its
 * weights, its D, and the error of D. So an element of dK costs all the pairs of its key head. */
#include <float.h>
#include <stdlib.h>

#include "oracle/backward/exact_query.h"
#include "oracle/backward/plan.h"
#include "oracle/mpfr/tier.h"

enum { THREADED_PAIRS = 4096 };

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

static bool needs_d(const task *t) {
    for (int gradient = AFZ_IN_DQ; gradient < AFZ_GRADIENTS; gradient++)
        if (gradient != AFZ_IN_DV && t->boxes[gradient].of) return true;
    return t->plan;
}

static afz_grad_lane lane_of(const task *t, int gradient, int64_t b, int64_t kv_head) {
    const afz_problem *p = &t->exam->problem;
    const afz_role role = gradient == AFZ_IN_DQ ? AFZ_K_DESCALE : AFZ_Q_DESCALE;
    const double descale = afz_source_scalar(p, &t->exam->source, role, b, kv_head, 1);
    return afz_grad_lane_make(t->terms, p, gradient, descale);
}

/* Adds the term to the wanted elements of the row at `index`. With no operand, to that one alone.
 */
static void add_term(const task *t, const afz_exact_query *q, const afz_exact_term *x, int gradient,
                     int64_t index[4], const float *operand) {
    const box *wanted = &t->boxes[gradient];
    if (operand) index[3] = wanted->first[3];
    accumulator *to = accumulator_at(t, gradient, index);
    if (!to) return;
    const afz_grad_lane lane = lane_of(t, gradient, q->exact.query.b, q->exact.query.kv_head);
    const afz_column_sums share = afz_grad_share(
        &lane, afz_pair_weight(t->terms, &t->exam->problem, &q->row, &x->pair, gradient));
    afz_real weight, product;
    const double radius = afz_exact_term_weight(&weight, q, x, gradient);
    for (int64_t c = index[3]; c < (operand ? wanted->end[3] : index[3] + 1); c++, to++) {
        const double value = operand ? operand[c] : 1;
        const double size = operand ? afz_size_of(&lane.sum->terms.v, value) : 1;
        mpfr_mul_d(afz_real_wide(&product, t->bits), weight.x, value, MPFR_RNDN);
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
static void spoil(const task *t, const afz_exact_query *q) {
    const afz_problem *p = &t->exam->problem;
    int64_t indices[AFZ_GRADIENTS][4];
    for (int64_t j = 0; j < p->nk; j++) {
        indices_of(indices, &q->exact.query, j);
        for (int gradient = AFZ_IN_DQ; gradient < AFZ_GRADIENTS; gradient++) {
            accumulator *to = accumulator_at(t, gradient, indices[gradient]);
            const int64_t width = gradient > AFZ_IN_DV ? 1 : t->boxes[gradient].end[3];
            for (int64_t c = 0; to && c < width; c++) to[c].sums.worst = INFINITY;
        }
    }
}

static void add_query(const task *t, const afz_exact_query *q) {
    const afz_query *at = &q->exact.query;
    int64_t indices[AFZ_GRADIENTS][4];
    afz_exact_term x;
    for (const afz_exact_key *key = q->exact.key; key < q->exact.key + q->exact.keys; key++) {
        if (key->score.value == -INFINITY || !is_wanted(t, key->j)) continue;
        afz_exact_term_make(&x, q, key);
        indices_of(indices, at, key->j);
        const float *operands[] = {NULL, x.k, q->exact.q, q->dout, NULL};
        for (int gradient = AFZ_IN_DQ; gradient < AFZ_IN_DSINKS; gradient++)
            add_term(t, q, &x, gradient, indices[gradient], operands[gradient]);
    }
    if (t->plan && afz_grad_row_is_wild(&q->row)) spoil(t, q);
    if (at->sink == -INFINITY) return;
    afz_exact_term_of_sink(&x, q);
    indices_of(indices, at, 0);
    add_term(t, q, &x, AFZ_IN_DSINKS, indices[AFZ_IN_DSINKS], NULL);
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
            afz_real_wide(&x->of[n].value, t->bits);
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
        const afz_problem *p = &t->exam->problem;
        const int64_t number = afz_plan_row(p, index[0], index[1], index[2]);
        afz_exact_query q;
        void *memory = afz_exact_query_begin(&q, t->exam, t->terms, number, t->bits);
        if (memory && needs_d(t))
            afz_exact_query_find_d(&q, t->plan ? t->plan->limit + number * p->dv : NULL);
        ok &= memory != NULL;
#pragma omp ordered
        if (memory) add_query(t, &q);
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
    mpfr_mul_d(afz_real_wide(&ball->mid, t->bits), a->value.x, lane.unit, MPFR_RNDN);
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
