/* How far a sound kernel's result can lie from the exact one. docs/derivation.md has the proofs.
 *
 * Every tier goes over a query's visible keys twice. The first pass makes scores (afz_score_make)
 * and finds the row's extent. afz_row_make turns that into the row's constants. The second pass
 * makes weights (afz_weight_make) and sums them, alone and against each column of V. Then
 * afz_bound_make gives an element's limit. A sink is one more key, of slack 0, with no row of V.
 * Weights are in units of the row's largest: P_j = exp(s_j - m).
 */
#ifndef AFZ_ORACLE_LIMIT_H
#define AFZ_ORACLE_LIMIT_H

#include <math.h>

#include "oracle/terms.h"

/* A sum of terms with fair signs passes this many times their Euclidean norm with a chance of
 * 2 exp(-8.4^2 / 2) < 1e-15 (Hoeffding). */
#define AFZ_HOEFFDING 8.4
/* Exponents are cut here so that nothing overflows. A row that reaches it has no useful limit. */
#define AFZ_BLIND_EXPONENT 20.0
/* ex2.approx is within 2 ulp of the correctly rounded result, and so within 2.5 of the exact. */
#define AFZ_EXP_ROUNDINGS 5.0
/* Roundings of a weight's exponent that do not grow with the scores: the exponential, a
 * maximum that lags or is offset by up to ln 256 (28), and a merge of splits by their LSE (32). */
#define AFZ_ROW_ROUNDINGS (AFZ_EXP_ROUNDINGS + 28 + 32)
/* Roundings of the accumulator after its last key: merges, the reciprocal, descales. */
#define AFZ_FINAL_ROUNDINGS 32.0

/* Both give `b` if `a` is NaN. */
AFZ_INLINE double afz_min(double a, double b) {
    return a < b ? a : b;
}

AFZ_INLINE double afz_max(double a, double b) {
    return a > b ? a : b;
}

/* Bounds both prod (1 + x_i) - 1 and 1 / prod (1 - x_i) - 1, for x_i <= 1/64 whose sum is x. */
AFZ_INLINE double afz_compound(double x) {
    return expm1(afz_min(x * (1 + afz_min(x, 0x1p-6)), AFZ_BLIND_EXPONENT));
}

/* The size that an input counts with in the limit's sums. */
AFZ_INLINE double afz_size_of(const afz_floor *f, double x) {
    const double size = fabs(x);
    return (size < f->below) & (size > 0) ? f->floor : size;
}

typedef struct afz_score {
    double value;
    double slack; /* the error that is this key's own */
} afz_score;

/* `dot` is q . k as stored, `mass` at least the sum of size(q_c) size(k_c), and `factor` the scale
 * times both descales. */
AFZ_INLINE afz_score afz_score_make(const afz_terms *t, double dot, double mass, double factor) {
    const afz_score s = {dot * factor,
                         fabs(factor) * (t->dot * mass + t->score_tiny) + 4 * t->score_tiny};
    return s;
}

/* `tangent` is tanh(s.value / cap). Within y of that argument the slope of tanh is at most
 * (1 - tangent^2) exp(2 y), and exp(2 y) <= 1 + 4 y for y <= 1/2. If the argument stays z > 0 from
 * zero, tanh has less than 2 exp(-2 z) <= 2 / (1 + z / 8)^16 of room to move. */
AFZ_INLINE afz_score afz_score_cap(const afz_terms *t, afz_score s, double cap, double tangent) {
    const double y = s.slack / cap;
    const double flat = (1 - tangent * tangent + 0x1p-49) * (1 + 4 * y);
    const double z = fabs(s.value) / cap - y;
    double power = 1 + z / 8;
    for (int i = 0; i < 4; i++) power *= power;
    const double room = z > 0 ? 2 * cap / power : INFINITY;
    const double moved = afz_min(s.slack * (y <= 0.5 ? afz_min(flat, 1) : 1), room);
    const double value = cap * tangent;
    const afz_score capped = {value, moved + 8 * AFZ_U32 * cap + 4 * t->score_tiny +
                                         t->cap_relative * (fabs(value) + moved)};
    return capped;
}

/* ALiBi's term for a key `distance` after the query, exactly: the factors have 24 and 26 bits. */
AFZ_INLINE double afz_alibi(double slope, bool is_signed, double distance) {
    return slope * (is_signed ? distance : -fabs(distance));
}

/* Adds a finite bias and ALiBi's term, if the problem has either. */
AFZ_INLINE afz_score afz_score_add(const afz_terms *t, afz_score s, double bias, double alibi) {
    const afz_score sum = {s.value + alibi + bias, s.slack + t->added * (fabs(s.value) + s.slack +
                                                                         fabs(bias) + fabs(alibi))};
    return sum;
}

/* What the first pass finds. The sink counts in `peak`, `lifted` and `total`. */
typedef struct afz_extent {
    double keys;   /* that are visible */
    double sight;  /* keys that the geometry alone leaves visible */
    double peak;   /* m, the largest score; minus infinity if there is none */
    double lifted; /* the largest score + 2 slack */
    double total;  /* at least the sum of P; read only under normalised_p */
    double shift;  /* ALiBi's slope times (the entry's keys + |the query's position|), or 0 */
} afz_extent;

typedef struct afz_row {
    double peak;
    double slack, slope; /* a weight's exponent is off by its key's slack + slack + slope (m - s) */
    double tiny;         /* underflow of P */
    double sums;         /* error of summing P V, over the sum of P |V| */
    double mix_w, mix_p; /* see afz_weight */
    double least;        /* the least that sqrt(weight.square) / P can be */
    double denominator;  /* relative error of summing P */
    double flushed;      /* underflow in float32, over 1 + the largest |V| */
    double stored;       /* underflow of a narrow accumulator or partial output */
    double own;          /* float64's error over the worst-case limit */
} afz_row;

/* The relative error of summing `keys` products over a sight of `sight` keys, in the worst case
 * (`fair` false) or as a share of their Euclidean norm. Parts that are summed apart have errors
 * that add up: as the parts' sizes do in the worst case, and as their norms do with fair signs,
 * which is at most sqrt(parts) times the whole's norm. */
AFZ_INLINE double afz_sum_error(const afz_terms *t, double keys, double sight, double rescales,
                                bool fair) {
    const double blocks = afz_min(keys, floor(sight / t->block_keys) + 4);
    double chain = afz_max(blocks * t->block_error, (keys + 1) * AFZ_U32);
    if (t->promote > 0) {
        const double parts = afz_min(keys, floor(sight / t->promote) + 4);
        const double each = floor(t->promote / t->block_keys) + 1;
        chain = afz_min(blocks, each * (fair ? sqrt(parts) : 1)) * t->block_error + parts * AFZ_U32;
    }
    const double splits = afz_min(keys, t->splits > 0 ? t->splits : rescales);
    return afz_compound(chain + rescales * t->rescale_error + AFZ_FINAL_ROUNDINGS * AFZ_U32 +
                        2 * t->rcp_excess +
                        t->accumulator_unit * (afz_min(keys, floor(sight / 16) + 4) + rescales) +
                        t->partial_unit * (fair ? sqrt(splits) : 1));
}

/* `fair` is the error of summing with fair signs, and the others the least and the usual error of a
 * weight. (a + b)^2 <= (1 + k) a^2 + (1 + 1 / k) b^2 for any k > 0, with equality at k = b / a. */
AFZ_INLINE void afz_row_mix(afz_row *r, double fair, double least_w, double usual_w) {
    r->mix_w = 1 + fair / usual_w;
    r->mix_p = fair * (usual_w + fair);
    r->least = sqrt(r->mix_w * least_w * least_w + r->mix_p);
}

/* Requires a finite `peak`. */
AFZ_INLINE afz_row afz_row_make(const afz_terms *t, const afz_extent *x) {
    const double rescales = afz_min(x->keys, floor(x->sight / t->rescale_keys) + 4) + 1;
    const double by_size = AFZ_U32 * (8 + (t->fused_rescale ? 2 * rescales : 0));
    const double products =
        t->facts.v_nonzero ? afz_min(x->keys, (double)t->facts.v_nonzero) : x->keys;
    afz_row r;
    r.peak = x->peak;
    /* No maximum that a key meets is larger in size than |m| + (m - s). */
    r.slack = by_size * fabs(x->peak) + t->exp_error +
              AFZ_U32 * (AFZ_EXP_ROUNDINGS * rescales + AFZ_ROW_ROUNDINGS + 4 * log(x->keys + 1)) +
              t->ex2_excess * (rescales + 2) + t->lg2_excess * (log(x->keys + 1) + 1) +
              (t->alibi_by_key ? (by_size + t->added) * x->shift : 0);
    r.slope = by_size + 4 * AFZ_U32;
    /* The kernel's own maximum, which sets the scale of its P, is at most this much above m. */
    const double lift = exp(afz_min((x->lifted - x->peak) / 2 + r.slack, AFZ_BLIND_EXPONENT));
    r.tiny = t->p_tiny * (t->normalised_p ? afz_max(x->total, lift) : lift);
    r.sums = afz_sum_error(t, products, x->sight, rescales, false);
    const double fair = afz_sum_error(t, products, x->sight, rescales, true);
    const double least_w = t->p_unit + t->v_unit + afz_min(r.slack, 1);
    const double usual_w = least_w + afz_min(t->dot * afz_max(fabs(x->peak), 1), 1);
    afz_row_mix(&r, fair, least_w, usual_w);
    const double summed = t->rounded_sum ? afz_sum_error(t, x->keys, x->sight, rescales, false) : 0;
    r.denominator = afz_max(summed, afz_compound((x->keys + rescales + 1) * AFZ_U32));
    r.flushed = (x->keys + rescales) * 0x1p-126 * 256 * lift;
    r.stored = t->sum_tiny * (t->accumulator_unit > 0 ? 2 * x->keys + rescales : 1) * lift;
    r.own = t->own + 0x1p-29 * (x->keys + 1) / AFZ_ROW_ROUNDINGS;
    return r;
}

/* The whole error of the exponent of a key's weight. */
AFZ_INLINE double afz_weight_slack(const afz_row *r, afz_score s) {
    return s.slack + r->slack + r->slope * (r->peak - s.value);
}

/* At least P (exp(slack) - 1). For slack <= 1, exp(slack) - 1 <= slack + slack^2. */
AFZ_INLINE double afz_weight_error_near(double p, double slack) {
    return p * slack * (1 + slack);
}

/* For slack > 1 the error is the exponential of this, which avoids 0 times infinity. */
AFZ_INLINE double afz_weight_exponent_far(const afz_row *r, afz_score s, double slack) {
    return afz_min(s.value - r->peak + slack, AFZ_BLIND_EXPONENT);
}

AFZ_INLINE double afz_weight_error(const afz_row *r, afz_score s, double p) {
    const double slack = afz_weight_slack(r, s);
    return slack <= 1 ? afz_weight_error_near(p, slack) : exp(afz_weight_exponent_far(r, s, slack));
}

typedef struct afz_weight {
    double rounded; /* error of the weight once it is rounded */
    double worst;   /* the key's share of the numerator's error, over |v|, in the worst case */
    double square;  /* the square of its share with fair signs */
} afz_weight;

/* `error` is afz_weight_error's. A key that is not visible has p = error = 0, and gives zeros. */
AFZ_INLINE afz_weight afz_weight_make(const afz_terms *t, const afz_row *r, double p,
                                      double error) {
    const double lost = afz_min(p + error, r->tiny);
    const double rounded = error + t->p_unit * (p + error) + lost;
    const double moved = rounded + t->v_unit * (p + rounded);
    const double summed = p + moved + t->p_aligned * lost;
    const afz_weight w = {rounded, moved + r->sums * summed,
                          r->mix_w * moved * moved + r->mix_p * summed * summed};
    return w;
}

/* What the second pass sums for a row. A sink adds to `p`, and its error to both of the next. */
typedef struct afz_row_sums {
    double p, error, rounded;
    double top_v; /* at least the largest |v| of a visible key, as stored */
} afz_row_sums;

/* And for an element, over V as stored. The last two may be rounded up; `square` is read only if
 * the signs are fair. */
typedef struct afz_column_sums {
    double value;  /* P v */
    double worst;  /* weight.worst size(v) */
    double square; /* weight.square size(v)^2 */
} afz_column_sums;

/* The part of a limit that is the same for a whole row. */
typedef struct afz_scaling {
    double unit;  /* turns a column's sums into the output's units */
    double below; /* relative error of the denominator */
    double gain;  /* the most by which the kernel's denominator can be too small, as a factor */
    double tiny;  /* all underflow but P's and the output's */
    double top;   /* no weighted mean of V is larger, however wrong the weights */
} afz_scaling;

AFZ_INLINE afz_scaling afz_scaling_make(const afz_terms *t, const afz_row *r,
                                        const afz_row_sums *sums, double v_descale) {
    const double error = sums->error / sums->p;
    const double weights = t->rounded_sum ? sums->rounded / sums->p : error;
    /* By Jensen's inequality, weights that are all too small sum to at least 1 / (1 + error). */
    const double kept = (1 / (1 + error) - (weights - error)) / (1 + r->denominator);
    /* An error that was cut is caught however its exponential was rounded. */
    const bool blind = !(kept > 0) || sums->error >= exp(AFZ_BLIND_EXPONENT - 1);
    afz_scaling s;
    s.unit = v_descale / sums->p;
    s.below = weights + r->denominator * (1 + weights);
    s.gain = blind ? INFINITY : 1 / kept;
    /* The floor of V's sizes covers its underflow as stored, but not after a small descale. */
    const double v_lost = fabs(v_descale) < 1 ? t->v_tiny * (1 + sums->rounded / sums->p) : 0;
    s.tiny = afz_max(fabs(v_descale), 1) * (r->flushed * (1 + sums->top_v) + r->stored) +
             v_lost * (1 + r->sums);
    /* Rounding to nearest at most doubles P and V. */
    s.top = 4 * fabs(v_descale) * sums->top_v * (1 + r->sums) * (1 + r->denominator) + s.tiny;
    return s;
}

typedef struct afz_bound {
    double exact; /* the tier's value */
    double limit;
    double own;   /* bounds the error of `exact` in the float64 tier */
    double sigma; /* with fair signs, error / sigma is sub-Gaussian with variance 1; else 0 */
} afz_bound;

/* The spacing of a format's values around x. */
AFZ_INLINE double afz_ulp(const afz_format *format, double x) {
    uint64_t bits;
    const double size = afz_max(fabs(x), format->min_normal);
    memcpy(&bits, &size, sizeof bits);
    bits &= 0x7FF0000000000000ULL;
    double power;
    memcpy(&power, &bits, sizeof power);
    return 2 * format->unit * power;
}

AFZ_INLINE afz_bound afz_bound_make(const afz_terms *t, const afz_row *r, const afz_scaling *s,
                                    const afz_column_sums *sums) {
    const bool fair = t->facts.fair_columns > 0;
    const double size = fabs(sums->value * s->unit);
    const double worst = sums->worst * fabs(s->unit);
    const double norm = fair ? sqrt(sums->square) * fabs(s->unit) : INFINITY;
    const double reach = afz_min(AFZ_HOEFFDING * norm, worst);
    const double unrounded = afz_min(s->gain * (reach + size * s->below + s->tiny), size + s->top);
    const double out_tiny = t->out.min_normal * (t->flush ? 1 : t->out.unit);
    const double flushed = size - unrounded < t->out.min_normal ? (t->flush ? out_tiny : 0) : 0;
    afz_bound b;
    b.exact = sums->value * s->unit;
    b.own = afz_min(r->own * s->gain * (worst + size * s->below + s->tiny), size + s->top);
    b.limit = unrounded + afz_ulp(&t->out, size + unrounded) / 2 + flushed;
    /* sigma must not depend on the signs, so the output's norm stands in for its size. */
    const double out_norm = norm / r->least;
    const double spread = s->gain * (norm + out_norm * s->below + s->tiny);
    b.sigma = fair ? afz_min(spread + t->out.unit * (out_norm + spread) + out_tiny, INFINITY) : 0;
    return b;
}

/* A row with no visible key. Its output is exactly zero. */
AFZ_INLINE afz_bound afz_bound_of_empty_row(const afz_terms *t) {
    const afz_bound b = {0, t->empty_rows_any ? INFINITY : afz_ulp(&t->out, 0) / 2, 0, 0};
    return b;
}

/* In the kernel's base. Requires a finite `peak`; without one, the LSE is t->empty_lse exactly. */
AFZ_INLINE afz_bound afz_bound_of_lse(const afz_terms *t, const afz_row *r, const afz_scaling *s,
                                      const afz_row_sums *sums) {
    const double lse = r->peak + log(sums->p);
    const double moved = afz_max(log1p(s->below), log(s->gain));
    const double limit =
        moved + AFZ_U32 * (4 * (fabs(r->peak) + log(sums->p) + moved) + AFZ_FINAL_ROUNDINGS);
    const afz_bound b = {lse * t->lse_scale, limit * t->lse_scale, r->own * limit * t->lse_scale,
                         0};
    return b;
}

/* The error of `got` over its limit: above 1 fails, and it is never NaN. `b.own` is allowed for.
 * An output that the limit lets overflow may do so: to infinity, in 8 bits to the largest value,
 * and to NaN only in a format with no infinity. No other rounding of a finite value gives NaN. */
AFZ_INLINE double afz_out_ratio(const afz_terms *t, const afz_bound *b, double got) {
    const double limit = b->limit + b->own;
    const bool saturated = t->out_saturates & (fabs(got) == t->out.max);
    const double toward = got < 0 ? -b->exact : b->exact;
    const double reached = (got != got ? fabs(b->exact) : toward) + limit;
    const bool can_show = t->out_lacks_infinity | (got == got) | (limit == INFINITY);
    if (!(fabs(got) < INFINITY)) return (reached >= t->out.overflow) & can_show ? 0 : INFINITY;
    return saturated & (toward > t->out.max) ? 0 : fabs(got - b->exact) / limit;
}

/* The same for an LSE. An empty row's bound has an infinite `exact`, which `got` must equal,
 * unless the limit is infinite too (empty_rows_any). */
AFZ_INLINE double afz_lse_ratio(const afz_bound *b, double got) {
    const double limit = b->limit + b->own;
    if (fabs(b->exact) == INFINITY) return got == b->exact || limit == INFINITY ? 0 : INFINITY;
    if (fabs(got) < INFINITY) return fabs(got - b->exact) / limit;
    return got == got && fabs(b->exact) + limit >= 0x1p127 ? 0 : INFINITY;
}

#endif
