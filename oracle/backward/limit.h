/* How far a sound kernel's gradients can lie from the exact ones. docs/gradient-limits.md has the
 * proofs.
 *
 * Every tier starts a row from the forward pass's exact values (afz_grad_row_begin, and
 * afz_grad_row_add_* for each channel), and goes over its keys to bound the error of D
 * (afz_pair_d_error). Then each visible pair gives a gradient one weight (afz_pair_weight), whose
 * share (afz_grad_share) is summed against the operand. afz_grad_bound gives an element's limit.
 * Weights are normalised here: p = exp(s - lse). An error that is infinite or NaN has no bound.
 */
#ifndef AFZ_ORACLE_BACKWARD_LIMIT_H
#define AFZ_ORACLE_BACKWARD_LIMIT_H

#include "oracle/backward/terms.h"

/* Smaller weights count as zero. They are under 2^-288, and `own` is at least 2^-150. */
#define AFZ_LEAST_GRAD_EXPONENT (-200.0)

typedef struct afz_grad_row {
    afz_sight sight;
    double factor, v_descale, slope; /* as in afz_query */
    afz_row weights;                 /* whose peak is the LSE */
    double dp_tiny;                  /* underflow of V in dO . v */
    double out_tiny;                 /* underflow in an element of the output */
    double d, d_error;
} afz_grad_row;

/* Requires the row's first four fields. `lse` is the forward pass's bound, in the kernel's base,
 * and `nk` the entry's keys. */
AFZ_INLINE void afz_grad_row_begin(afz_grad_row *row, const afz_grad_terms *t, double lse,
                                   double lse_limit, int32_t nk) {
    const afz_terms *f = &t->forward;
    const double keys = afz_sight_keys(&row->sight);
    const double peak = fabs(lse) < INFINITY ? lse / f->lse_scale : 0;
    const double shift = fabs(row->slope) * (nk + fabs((double)row->sight.position));
    const afz_extent extent = {keys, keys, peak, peak, 1, shift};
    row->weights = afz_row_make(f, &extent);
    const afz_row_sums normalised = {1, 0, 1, 0};
    row->out_tiny = afz_scaling_make(f, &row->weights, &normalised, row->v_descale).tiny +
                    f->out.min_normal * (f->flush ? 1 : f->out.unit);
    row->weights.slack += lse_limit / f->lse_scale;
    row->dp_tiny = row->d = 0;
    row->d_error = lse_limit < INFINITY ? 0 : INFINITY;
}

AFZ_INLINE void afz_grad_row_add_dout(afz_grad_row *row, const afz_grad_terms *t, double dout) {
    row->dp_tiny += row->v_descale < 1 ? afz_size_of(&t->dp.q, dout) * t->forward.v_tiny : 0;
    if (fabs(dout) > t->max_dout) row->d_error = INFINITY;
}

/* Adds one channel to D, and the output's rounding to its error. An output that may overflow, or
 * hold anything, leaves D with no bound. */
AFZ_INLINE void afz_grad_row_add_channel(afz_grad_row *row, const afz_grad_terms *t, double dout,
                                         double out, double out_limit) {
    const afz_format *format = &t->forward.out;
    const double size = afz_size_of(&t->dp.q, dout);
    const double stored = format->unit * fabs(out) + row->out_tiny;
    const double summed = t->dp.dot * (fabs(out) + stored + t->dp.k.floor + format->min_normal);
    const bool held = fabs(out) + out_limit < format->max;
    row->d += dout * out;
    row->d_error += held ? size * (stored + summed) + t->dp.score_tiny + AFZ_FLUSHED : INFINITY;
}

/* A value, and a bound on the kernel's error in it. */
typedef struct afz_inexact {
    double value, error;
} afz_inexact;

/* One query and one visible key. */
typedef struct afz_pair {
    afz_inexact p, dp;
    afz_inexact cap; /* the soft cap's derivative */
    double dp_mass;
} afz_pair;

/* q . k and dO . v as stored, each with its sum of sizes. */
typedef struct afz_pair_products {
    double dot, mass, dp, dp_mass;
} afz_pair_products;

AFZ_INLINE afz_inexact afz_pair_probability(const afz_grad_row *row, afz_score s) {
    const double exponent = s.value - row->weights.peak;
    const double p = exponent > AFZ_LEAST_GRAD_EXPONENT ? exp(afz_min(exponent, 0)) : 0;
    const double error = afz_weight_error(&row->weights, s, p);
    const bool cut = !(error < exp(AFZ_BLIND_EXPONENT - 1));
    const afz_inexact x = {p, cut ? INFINITY : error + afz_min(p + error, AFZ_FLUSHED)};
    return x;
}

AFZ_INLINE afz_pair afz_pair_make(const afz_grad_terms *t, const afz_problem *problem,
                                  const afz_grad_row *row, afz_pair_products x, double bias,
                                  int32_t j) {
    const afz_terms *f = &t->forward;
    afz_pair pair = {{0, 0}, {0, 0}, {1, 0}, x.dp_mass * row->v_descale};
    afz_score s = afz_score_make(f, x.dot, x.mass, row->factor);
    if (problem->softcap > 0) {
        const double tangent = tanh(s.value / problem->softcap);
        s = afz_score_cap(f, s, problem->softcap, tangent);
        const double moved = s.slack / problem->softcap;
        pair.cap.value = 1 - tangent * tangent;
        pair.cap.error = moved * (2 * fabs(tangent) + moved) + 2 * f->added;
    }
    if (problem->bias.data || problem->alibi_slopes.data)
        s = afz_score_add(f, s, bias,
                          afz_alibi(row->slope, problem->alibi_signed, j - row->sight.position));
    pair.p = afz_pair_probability(row, s);
    if (pair.p.value + pair.p.error >= t->max_p) pair.p.error = INFINITY;
    const afz_score dp = afz_score_make(&t->dp, x.dp, x.dp_mass, row->v_descale);
    const bool held = afz_max(fabs(x.dp), fabs(dp.value)) + dp.slack < t->dp.max_dot;
    pair.dp.value = dp.value;
    pair.dp.error = held ? dp.slack + row->dp_tiny + problem->dv * AFZ_FLUSHED : INFINITY;
    return pair;
}

/* The sink is one more key, with no row of V. */
AFZ_INLINE afz_pair afz_pair_of_sink(const afz_grad_row *row, double sink) {
    const afz_score s = {sink, 0};
    const afz_pair pair = {afz_pair_probability(row, s), {0, 0}, {1, 0}, 0};
    return pair;
}

/* The key's share of the error of D, whether that is formed as dO . out or as the sum of p dP. */
AFZ_INLINE double afz_pair_d_error(const afz_grad_terms *t, const afz_grad_row *row,
                                   const afz_pair *pair) {
    const afz_weight w = afz_weight_make(&t->forward, &row->weights, pair->p.value, pair->p.error);
    const double dp = fabs(pair->dp.value), most = pair->p.value + w.rounded;
    const double later = t->forward.out.unit + t->dp.dot * (1 + t->forward.out.unit);
    const double by_out = (w.worst - w.rounded + later * w.worst) * pair->dp_mass;
    const double by_dp = most * (pair->dp.error + row->weights.denominator * (dp + pair->dp.error));
    return w.rounded * dp + afz_max(by_out, by_dp) + t->dp.score_tiny + AFZ_FLUSHED;
}

/* dS = p (dP - D), which may be formed as p dP - p D. */
AFZ_INLINE afz_inexact afz_pair_ds(const afz_grad_terms *t, const afz_grad_row *row,
                                   const afz_pair *pair) {
    const afz_terms *f = &t->forward;
    const double p = pair->p.value, gap = pair->dp.value - row->d;
    const double lost = afz_min(p + pair->p.error, f->p_tiny * afz_max(f->contract.p_scale, 1));
    const double rounding = f->contract.grad_rounded_p ? f->p_unit * (p + pair->p.error) + lost : 0;
    const double p_error = pair->p.error + rounding;
    const double moved = pair->dp.error + row->d_error;
    const double most = (p + p_error) * (fabs(pair->dp.value) + fabs(row->d) + moved);
    const afz_inexact ds = {p * gap, (p + p_error) * moved + p_error * fabs(gap) + f->added * most +
                                         2 * afz_min(most, f->score_tiny + AFZ_FLUSHED)};
    return ds;
}

/* What the pair adds to a gradient, over the operand. */
AFZ_INLINE afz_inexact afz_pair_weight(const afz_grad_terms *t, const afz_problem *problem,
                                       const afz_grad_row *row, const afz_pair *pair,
                                       int gradient) {
    if (gradient == AFZ_IN_DV) return pair->p;
    const afz_inexact ds = afz_pair_ds(t, row, pair), cap = pair->cap;
    if (gradient > AFZ_IN_DV || !(problem->softcap > 0)) return ds;
    const double tiny = (t->forward.score_tiny + AFZ_FLUSHED) * afz_max(1.0 / problem->softcap, 1);
    const afz_inexact capped = {ds.value * cap.value,
                                ds.error * (cap.value + cap.error) + fabs(ds.value) * cap.error +
                                    3 * afz_min(fabs(ds.value) + ds.error, tiny)};
    return capped;
}

/* A gradient's sum for one key head of one entry. */
typedef struct afz_grad_lane {
    const afz_grad_sum *sum;
    afz_row row;
    double unit; /* turns the sum into the gradient */
    double max_weight;
} afz_grad_lane;

/* `descale` is the operand's. A kernel may apply `unit` to each weight before it rounds it. */
AFZ_INLINE afz_grad_lane afz_grad_lane_make(const afz_grad_terms *t, const afz_problem *problem,
                                            int gradient, double descale) {
    const afz_grad_sum *sum = &t->of[gradient];
    const double unit = gradient < AFZ_IN_DV ? problem->scale * descale : 1;
    const double scale = gradient < AFZ_IN_DV ? fabsf(problem->scale) : 1;
    afz_grad_lane lane = {sum, sum->row, unit, 0};
    lane.row.tiny /= afz_max(afz_min(afz_min(fabs(unit), scale), 1), 0x1p-200);
    lane.max_weight = sum->max_weight / afz_max(afz_max(fabs(unit), scale), 1);
    return lane;
}

/* The factors of the operand, its size and its square in the sums. */
AFZ_INLINE afz_column_sums afz_grad_share(const afz_grad_lane *lane, afz_inexact weight) {
    const double size = fabs(weight.value);
    const double error = size + weight.error < lane->max_weight ? weight.error : INFINITY;
    const afz_weight w = afz_weight_make(&lane->sum->terms, &lane->row, size, error);
    const afz_column_sums share = {weight.value, w.worst, w.square};
    return share;
}

/* Whether the terms of a channel's sum have fair signs, given the sizes of their errors. */
AFZ_INLINE bool afz_grad_is_fair(const afz_grad_terms *t, int gradient, int channel) {
    const afz_facts *facts = &t->forward.facts;
    if (gradient == AFZ_IN_DQ)
        return facts->q_silent == AFZ_ALL_SILENT || (channel & facts->q_silent);
    return facts->fair_dout && (gradient == AFZ_IN_DV || (gradient == AFZ_IN_DK && t->symmetric));
}

AFZ_INLINE afz_bound afz_grad_bound(const afz_grad_lane *lane, afz_column_sums sums, bool fair) {
    const afz_grad_sum *s = lane->sum;
    const double stretch = afz_max(fabs(lane->unit), 1);
    const afz_scaling scaling = {lane->unit, s->again, 1 + s->again, s->tiny * stretch, INFINITY};
    if (!fair) sums.square = INFINITY;
    afz_bound bound = afz_bound_make(&s->terms, &lane->row, &scaling, &sums);
    if (!(sums.worst * stretch < s->max_worst)) bound.limit = bound.own = INFINITY;
    bound.sigma = 0;
    return bound;
}

#endif
