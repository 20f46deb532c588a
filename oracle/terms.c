#include "oracle/terms.h"

#include <math.h>

#include "oracle/limit.h"

static afz_floor floor_at(double size) {
    return (afz_floor){size, size};
}

static void raise_floor(afz_floor *f, double size) {
    *f = (afz_floor){fmax(f->below, size), fmax(f->floor, size)};
}

/* A flushed input is wholly lost: it counts so large that `least_error` of it is all of it. */
static void flush_floor(afz_floor *f, double normal, double least_error) {
    raise_floor(f, normal);
    f->floor = fmax(f->floor, normal / least_error);
}

/* 8-bit operands that are widened may go to either 16-bit adder. */
static afz_adder half_adder(const afz_profile *profile, int64_t dtype) {
    if (!afz_dtype_is_8bit(dtype)) return afz_profile_roughest(profile, (int)dtype);
    return afz_adder_rougher(afz_profile_roughest(profile, AFZ_F16),
                             afz_profile_roughest(profile, AFZ_BF16));
}

/* The adder of a product whose operands are in `dtype`; one of no products if it is plain float32.
 * Under tf32, narrower operands may be widened for it, or keep to their own adder. */
static afz_adder adder_for(const afz_contract *c, const afz_profile *profile, int64_t dtype) {
    if (c->preset == AFZ_PRESET_FLASH8 && afz_dtype_is_8bit(dtype))
        return afz_profile_roughest(profile, (int)dtype);
    const bool plain = c->preset == AFZ_PRESET_F32 || dtype == AFZ_F32;
    if (!c->tf32 && !c->tf32x3) return plain ? (afz_adder){0} : half_adder(profile, dtype);
    const afz_adder tf32 = afz_profile_roughest(profile, AFZ_F32);
    return plain ? tf32 : afz_adder_rougher(tf32, half_adder(profile, dtype));
}

/* The fraction bits of an accumulator that outlast a block. */
static int bits_kept(const afz_adder *adder) {
    return (int)afz_imin(adder->aligned, adder->kept);
}

/* How much more a function errs in the profile than the counts of roundings in limit.h allow. */
static double excess(const afz_profile *profile, afz_function function) {
    return fmax(profile->errors[function] - afz_documented_errors[function], 0);
}

/* What cutting one float32 operand to tf32 loses; three passes keep 20 bits of it. */
static double tf32_loss(const afz_contract *c) {
    return c->tf32 ? 0x1p-10 : c->tf32x3 ? 0x1p-20 : 0;
}

static double block_error(const afz_contract *c, const afz_adder *adder) {
    return adder ? (c->tf32x3 ? 3 : 1) * afz_adder_error(adder) : 0;
}

/* The sum of the exponents x of the factors (1 + x) by which summing q . k can be off. */
static double dot_chain(const afz_problem *p, const afz_contract *c, const afz_adder *adder,
                        const afz_facts *facts) {
    const double top = (double)p->d * (double)(facts->integer_bound * facts->integer_bound);
    /* Whole numbers earn nothing in float32, where Q may be scaled before the product. */
    const double plain = (p->d + 1) * AFZ_U32;
    if (!adder) return plain;
    if (facts->integer_bound && !c->scaled_q && top < ldexp(1, bits_kept(adder))) return plain;
    const double blocks = (double)afz_ceil_div(p->d, adder->products) + 1;
    const bool cut = p->q.dtype == AFZ_F32 || p->k.dtype == AFZ_F32;
    return fmax(plain, blocks * block_error(c, adder)) + (cut ? (2 + c->tf32x3) * tf32_loss(c) : 0);
}

static void score_terms(afz_terms *t, const afz_problem *p, const afz_contract *c,
                        const afz_adder *adder) {
    const afz_format *input = &afz_formats[p->q.dtype];
    /* Two descales, the scale, log2(e) and its own rounding, and a division by the cap. */
    double dot = dot_chain(p, c, adder, &t->facts) + 6 * AFZ_U32;
    t->added = 4 * AFZ_U32;
    t->cap_relative = c->tanh_approx ? afz_documented_errors[AFZ_TANH] : 0;
    if (adder) {
        t->q = floor_at(input->min_normal);
        t->k = floor_at(afz_formats[p->k.dtype].min_normal);
    }
    if (c->scaled_q && p->scale != 0) {
        dot += input->unit;
        raise_floor(&t->q, input->min_normal / fabsf(p->scale));
        t->max_scaled_q = input->max / M_LOG2E;
    }
    if (c->rounded_scores) {
        const afz_format *score = &afz_formats[p->q.dtype == AFZ_F16 ? AFZ_F16 : AFZ_BF16];
        dot += 2 * score->unit;
        t->cap_relative += score->unit;
        t->added += 2 * score->unit;
        t->score_tiny = score->unit * score->min_normal;
        t->max_dot = t->max_score = score->max / 2;
    }
    if (adder && adder->flushes) t->score_tiny += p->d * afz_formats[AFZ_F32].min_normal;
    t->dot = afz_compound(dot);
    if (c->max_score > 0) t->max_score = fmin(t->max_score, c->max_score);
    if (c->flush) {
        flush_floor(&t->q, fmax(t->q.below, input->min_normal), t->dot);
        flush_floor(&t->k, afz_formats[p->k.dtype].min_normal, t->dot);
    }
    t->exp_error = c->poly_exp / (1 - c->poly_exp);
    t->alibi_by_key = c->alibi_by_key;
    t->fused_rescale = c->fused_rescale;
}

static double underflow_of(const afz_contract *c, int dtype) {
    return afz_formats[dtype].min_normal * (c->flush ? 1 : afz_formats[dtype].unit);
}

static void weight_terms(afz_terms *t, const afz_problem *p, const afz_contract *c,
                         const afz_adder *adder) {
    const afz_format *format = &afz_formats[afz_contract_p_dtype(c, (int)p->q.dtype)];
    t->p_unit = fmax(format->unit, (1 + c->tf32x3) * tf32_loss(c));
    t->p_tiny = format->min_normal * (c->flush ? 1 : t->p_unit) / fmax(c->p_scale, 1);
    t->p_aligned = adder && !c->flush ? 1 / t->p_unit : 0;
    t->v_unit = p->v.dtype == AFZ_F32 ? tf32_loss(c) : 0;
    if (adder) t->v = floor_at(afz_formats[p->v.dtype].min_normal);
    if (c->v >= 0) {
        t->v_unit += afz_formats[c->v].unit;
        raise_floor(&t->v, afz_formats[c->v].min_normal);
        t->v_tiny = underflow_of(c, c->v);
        t->max_v = afz_formats[c->v].max;
    }
    if (c->flush) {
        flush_floor(&t->v, afz_formats[p->v.dtype].min_normal,
                    t->p_unit + AFZ_ROW_ROUNDINGS * AFZ_U32);
        if (c->v >= 0) flush_floor(&t->v, afz_formats[c->v].min_normal, t->v_unit);
    }
    t->normalised_p = c->normalised_p;
    t->rounded_sum = c->rounded_sum;
}

static void sum_terms(afz_terms *t, const afz_contract *c, const afz_adder *adder) {
    t->block_keys = adder ? adder->products : 1;
    t->block_error = block_error(c, adder);
    t->promote = adder ? c->promote : 0;
    t->rescale_keys = c->rescale_every > 0 ? c->rescale_every : 16;
    t->rescale_error = AFZ_U32 + (adder && bits_kept(adder) < 23 ? ldexp(1, -bits_kept(adder)) : 0);
    t->splits = c->splits;
    if (c->accumulator >= 0) {
        t->accumulator_unit = afz_formats[c->accumulator].unit;
        t->sum_tiny = underflow_of(c, c->accumulator);
        t->max_sum = afz_formats[c->accumulator].max / 2;
    }
    if (c->partials >= 0) {
        t->partial_unit = afz_formats[c->partials].unit;
        t->sum_tiny += underflow_of(c, c->partials);
        t->max_v = fmin(t->max_v, afz_formats[c->partials].max / 2);
    }
    t->max_sum /= fmax(c->p_scale, 1) * (c->lagging_max ? 256 : 1);
}

static void function_terms(afz_terms *t, const afz_contract *c, const afz_profile *profile) {
    t->ex2_excess = afz_compound(excess(profile, AFZ_EX2));
    t->lg2_excess = excess(profile, AFZ_LG2);
    t->rcp_excess = afz_compound(excess(profile, AFZ_RCP));
    if (c->tanh_approx) t->cap_relative += excess(profile, AFZ_TANH);
}

void afz_terms_make(afz_terms *terms, const afz_problem *problem, const afz_contract *contract,
                    const afz_profile *profile, const afz_conventions *conventions,
                    const afz_facts *facts) {
    *terms = (afz_terms){
        .max_score = afz_formats[AFZ_F32].overflow,
        .max_dot = afz_formats[AFZ_F32].max / 2,
        .max_scaled_q = INFINITY,
        .max_v = INFINITY,
        .max_sum = afz_formats[AFZ_F32].max / 2,
        .out = afz_formats[problem->out.dtype],
        .out_saturates = afz_dtype_is_8bit(problem->out.dtype),
        .out_lacks_infinity = problem->out.dtype == AFZ_E4M3,
        .flush = contract->flush,
        .lse_scale = conventions->lse_base2 ? M_LOG2E : 1,
        .empty_lse = conventions->empty_lse_positive ? INFINITY : -INFINITY,
        .empty_rows_any = conventions->empty_rows_any,
        /* float64 rounds d + 8 times where the slack allows at least 6 roundings of float32. */
        .own = 0x1p-29 * ((problem->d + 8) / 6.0 + 4),
        .facts = *facts,
    };
    afz_contract c = *contract;
    if (c.by_format && afz_dtype_is_8bit(problem->q.dtype)) c.preset = AFZ_PRESET_FLASH8;
    if (c.preset == AFZ_PRESET_FLASH8 && c.promote_narrow > 0) c.promote = c.promote_narrow;
    if (c.by_format && problem->q.dtype == AFZ_F32) c.tf32 = !c.tf32x3;
    const afz_adder of_scores = adder_for(&c, profile, problem->q.dtype);
    const afz_adder of_values =
        adder_for(&c, profile, afz_contract_p_dtype(&c, (int)problem->q.dtype));
    c.flush |= of_scores.flushes || of_values.flushes;
    c.by_format = false;
    terms->contract = c;
    terms->profile = profile;
    score_terms(terms, problem, &c, of_scores.products ? &of_scores : NULL);
    weight_terms(terms, problem, &c, of_values.products ? &of_values : NULL);
    sum_terms(terms, &c, of_values.products ? &of_values : NULL);
    function_terms(terms, &c, profile);
}
