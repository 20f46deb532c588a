#include "oracle/backward/terms.h"

static void raise_floor(afz_floor *f, afz_floor to) {
    *f = (afz_floor){fmax(f->below, to.below), fmax(f->floor, to.floor)};
}

static double both(double a, double b) {
    return a + b + a * b;
}

/* The format that dO is rounded to for its products, or -1 if it is used as it is. */
static int dout_format(const afz_problem *p, const afz_contract *c) {
    const int operand = afz_contract_p_dtype(c, (int)p->q.dtype);
    return operand == AFZ_F32 || operand == p->grad_out.dtype ? -1 : operand;
}

static void dp_terms(afz_grad_terms *t, const afz_problem *problem) {
    afz_contract c = t->forward.contract;
    afz_problem p = *problem;
    const int rounded = dout_format(problem, &c);
    c.scaled_q = false;
    p.d = problem->dv;
    p.q.dtype = rounded >= 0 ? rounded : problem->grad_out.dtype;
    p.k.dtype = problem->v.dtype;
    afz_terms_make(&t->dp, &p, &c, t->forward.profile, &(afz_conventions){0}, &(afz_facts){0});
    t->max_dout = afz_formats[p.q.dtype].max;
    if (rounded >= 0) {
        const double normal = afz_formats[rounded].min_normal;
        t->dp.dot = both(t->dp.dot, afz_formats[rounded].unit);
        raise_floor(&t->dp.q, (afz_floor){normal, normal});
    }
    if (c.v >= 0) {
        t->dp.dot = both(t->dp.dot, t->forward.v_unit);
        raise_floor(&t->dp.k, t->forward.v);
    }
}

/* An element of a gradient adds up `runs` runs of `length` terms. Tiles do not cross a run's end.
 */
typedef struct span {
    double runs, length;
} span;

static double repeats(const afz_tensor *t, int axis) {
    return t->stride[axis] ? 1 : (double)t->shape[axis];
}

static span span_of(const afz_problem *p, int gradient) {
    const afz_tensor *bias = &p->grad_bias;
    switch (gradient) {
    case AFZ_IN_DQ: return (span){1, p->nk};
    case AFZ_IN_DBIAS:
        return (span){repeats(bias, 0) * repeats(bias, 1), repeats(bias, 2) * repeats(bias, 3)};
    case AFZ_IN_DSINKS: return (span){p->b, p->nq};
    default: return (span){(double)p->hq / p->hkv, p->nq};
    }
}

/* Any tile of 16 terms may be summed apart, and added to the rest in float32. */
static void sum_errors(afz_grad_sum *s, const afz_contract *c, span n) {
    const afz_terms *t = &s->terms;
    const double count = n.runs * n.length;
    const double sight = n.runs * (n.length + 4 * t->block_keys);
    const double parts = afz_min(count, n.runs * (floor(n.length / 16) + 4));
    const double stores = c->grad_accumulator > 0
                              ? afz_min(count, n.runs * (ceil(n.length / c->grad_accumulator) + 1))
                              : 0;
    const double stored = afz_compound(stores * t->out.unit);
    s->row.sums = both(afz_sum_error(t, count, sight, parts, false), stored);
    afz_row_mix(&s->row, both(afz_sum_error(t, count, sight, parts, true), stored),
                t->p_unit + t->v_unit, t->p_unit + t->v_unit + t->dot);
    const double narrow = stores + (c->grad_partials ? count : 0) + (s->again > 0);
    const double underflow = t->out.min_normal * (c->flush ? 1 : t->out.unit);
    s->tiny = (count + parts) * AFZ_FLUSHED + narrow * underflow * (1 + s->row.sums);
    /* The worst-case error is at least `sums` times the size of any partial sum. */
    s->max_worst = s->row.sums * (narrow > 0 ? t->out.max : afz_formats[AFZ_F32].max) / 2;
}

/* Either of Q and K may have been scaled and rounded, or else the sum is, after its own rounding.
 */
static void allow_scaling(afz_grad_sum *s, const afz_problem *p) {
    const afz_format *input = &afz_formats[p->q.dtype];
    const double least = input->min_normal / fabsf(p->scale);
    const bool flush = s->terms.flush;
    s->terms.v_unit = both(s->terms.v_unit, input->unit);
    raise_floor(&s->terms.v, (afz_floor){least, flush ? least / input->unit : least});
    s->again = s->terms.out.unit;
}

static void sum_terms(afz_grad_sum *s, const afz_terms *forward, const afz_problem *problem,
                      int gradient) {
    afz_contract c = forward->contract;
    afz_problem p = *problem;
    p.out.dtype = afz_gradient_tensor(problem, gradient)->dtype;
    p.v.dtype = afz_problem_tensor(problem, afz_gradient_operand(gradient))->dtype;
    c.v = gradient == AFZ_IN_DV ? dout_format(problem, &c) : -1;
    const span n = span_of(problem, gradient);
    /* Autograd gives each pair of a broadcast bias its gradient, and then adds those up. */
    c.grad_partials |= gradient == AFZ_IN_DBIAS && n.runs * n.length > 1;
    c.partials = c.grad_partials ? (int)p.out.dtype : -1;
    c.accumulator = -1;
    c.p_scale = c.promote = c.promote_narrow = c.splits = 0;
    const afz_facts facts = {.fair_columns = 1}; /* each column says whether it is */
    afz_terms_make(&s->terms, &p, &c, forward->profile, &(afz_conventions){0}, &facts);
    if (gradient > AFZ_IN_DV) s->terms.v_unit = s->terms.block_error = 0;
    if (gradient < AFZ_IN_DV && c.scaled_q && p.scale != 0) allow_scaling(s, problem);
    s->max_weight = afz_formats[afz_contract_p_dtype(&c, (int)p.q.dtype)].max;
    s->row.tiny = afz_max(s->terms.p_tiny, AFZ_FLUSHED);
    /* The forward tier's error in the LSE and in D comes on top of this tier's own. */
    s->row.own = 4 * (forward->own + 0x1p-29 * (p.dv + (p.nk + 1) / AFZ_ROW_ROUNDINGS));
    sum_errors(s, &c, n);
}

static bool is_symmetric(const afz_profile *profile) {
    for (int i = 0; i < AFZ_INSTRUCTIONS; i++)
        for (int format = 0; format < AFZ_ADDER_FORMATS; format++) {
            const afz_adder *adder = &profile->adders[i][format];
            if (adder->aligning == AFZ_DOWNWARD || adder->rounding == AFZ_DOWNWARD) return false;
        }
    return true;
}

void afz_grad_terms_make(afz_grad_terms *terms, const afz_problem *problem,
                         const afz_terms *forward) {
    *terms = (afz_grad_terms){.forward = *forward, .symmetric = is_symmetric(forward->profile)};
    if (forward->contract.scaled_q) raise_floor(&terms->forward.k, forward->q);
    const int p_dtype = afz_contract_p_dtype(&forward->contract, (int)problem->q.dtype);
    terms->max_p = forward->contract.grad_rounded_p ? afz_formats[p_dtype].max : INFINITY;
    dp_terms(terms, problem);
    for (int gradient = AFZ_IN_DQ; gradient < AFZ_GRADIENTS; gradient++)
        if (afz_gradient_tensor(problem, gradient)->shape[0])
            sum_terms(&terms->of[gradient], forward, problem, gradient);
}
