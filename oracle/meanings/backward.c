#include "oracle/meanings/backward.h"

#include <stdlib.h>

#include "oracle/backward/cells.h"
#include "oracle/backward/limit.h"

/* The sums of every element of every gradient, each laid out as its gradient is. */
typedef struct sheets {
    const afz_exhibit *exhibit;
    const afz_problem *p;
    afz_grad_terms terms;
    afz_column_sums *of[AFZ_GRADIENTS]; /* NULL for one that is not asked for */
} sheets;

static afz_grad_lane lane_of(const sheets *s, int gradient, int64_t b, int64_t kv_head) {
    const afz_tensor *descale = gradient == AFZ_IN_DQ ? &s->p->k_descale : &s->p->q_descale;
    return afz_grad_lane_make(&s->terms, s->p, gradient, afz_tensor_scalar(descale, b, kv_head, 1));
}

/* The kernel's weight may pass 1, as its LSE need not cover the keys that it takes. */
static afz_pair pair_at(const sheets *s, const afz_reading *r, afz_grad_row row, const float *dout,
                        int64_t j) {
    const afz_scored *key = &r->pairs[j];
    afz_pair_products x = {key->uncapped.value, key->uncapped.slack / s->terms.forward.dot, 0, 0};
    float v[AFZ_MAX_HEAD_SIZE];
    afz_reading_key(v, r, AFZ_V, j);
    for (int c = 0; c < r->p.dv; c++) {
        x.dp += (double)dout[c] * v[c];
        x.dp_mass += afz_size_of(&s->terms.dp.q, dout[c]) * afz_size_of(&s->terms.dp.k, v[c]);
    }
    row.factor = 1;
    afz_pair pair = afz_pair_make(&s->terms, &r->p, &row, x, 0, (int32_t)j);
    const double excess = afz_max(key->score.value - row.weights.peak, 0);
    row.weights.peak += excess;
    row.weights.slack += row.weights.slope * excess;
    pair.p = afz_pair_probability(&row, key->score);
    pair.p = (afz_inexact){pair.p.value * exp(excess), pair.p.error * exp(excess)};
    return pair;
}

/* A row's LSE and D, with their errors, for the dO that `as` reads. */
static bool begin_row(afz_grad_row *row, const sheets *s, int64_t number, const afz_reading *as) {
    const afz_exam *exam = &s->exhibit->exam;
    afz_reading r;
    afz_reading_begin(&r, s->exhibit, number);
    afz_scored *keys = malloc(sizeof *keys * (size_t)(afz_reading_span(&r) + 1));
    if (!keys) return false;
    afz_reading_score(&r, keys);
    *row = (afz_grad_row){.sight = r.sight,
                          .v_descale = r.v_descale,
                          .slope = afz_tensor_scalar(&s->p->alibi_slopes, 0, r.h, 0)};
    afz_grad_row_begin(row, &s->terms, exam->exact_lse[number], exam->lse_limit[number],
                       (int32_t)r.nk);
    float dout[AFZ_MAX_HEAD_SIZE];
    afz_reading_query(dout, number == as->row ? as : &r, AFZ_GRAD_OUT);
    for (int64_t c = 0, at = number * r.p.dv; c < r.p.dv; c++, at++) {
        afz_grad_row_add_dout(row, &s->terms, dout[c]);
        afz_grad_row_add_channel(row, &s->terms, dout[c], exam->exact[at], exam->limit[at]);
    }
    for (int64_t j = 0; j < r.count; j++) {
        if (keys[j].score.value == -INFINITY) continue;
        const afz_pair pair = pair_at(s, &r, *row, dout, j);
        row->d_error += afz_pair_d_error(&s->terms, row, &pair);
    }
    free(keys);
    return true;
}

static afz_column_sums share_of(const sheets *s, const afz_reading *r, const afz_grad_row *row,
                                afz_pair pair, int gradient) {
    const afz_slips *slips = &r->slips;
    const bool as_dk = gradient == AFZ_IN_DBIAS && slips->bias_has_cap_slope;
    if (slips->no_cap_slope) pair.cap = (afz_inexact){1, 0};
    const afz_inexact w =
        afz_pair_weight(&s->terms, &r->p, row, &pair, as_dk ? AFZ_IN_DK : gradient);
    const bool scaled = gradient < AFZ_IN_DV && s->p->scale != 0;
    const double gain =
        slips->gain[gradient] * (scaled ? r->p.scale * r->factor[AFZ_ON_SCALE] / s->p->scale : 1);
    const afz_grad_lane lane = lane_of(s, gradient, r->b, r->h / (r->p.hq / r->p.hkv));
    const afz_column_sums share = gain != 0 ? afz_grad_share(&lane, w) : (afz_column_sums){0};
    return (afz_column_sums){gain * share.value, fabs(gain) * share.worst,
                             gain * gain * share.square};
}

static afz_column_sums *sums_at(const sheets *s, int gradient, const afz_reading *r, int64_t j) {
    const afz_tensor *t = afz_gradient_tensor(s->p, gradient);
    const bool by_key = gradient == AFZ_IN_DK || gradient == AFZ_IN_DV;
    if (by_key) return s->of[gradient] + afz_tensor_row(t, r->b, r->h / (r->p.hq / r->p.hkv), j);
    if (gradient == AFZ_IN_DSINKS) return s->of[gradient] + r->h * t->stride[1];
    return s->of[gradient] + afz_tensor_row(t, r->b, r->h, r->i) +
           (gradient == AFZ_IN_DBIAS ? j * t->stride[3] : 0);
}

static void add_share(afz_column_sums *sums, const sheets *s, int gradient, afz_column_sums share,
                      const float *operand, int channels) {
    for (int c = 0; c < channels; c++) {
        const double size = afz_size_of(&s->terms.of[gradient].terms.v, operand[c]);
        sums[c].value += share.value * operand[c];
        sums[c].worst += share.worst * size;
        sums[c].square += share.square * size * size;
    }
}

static void add_keys(const sheets *s, const afz_reading *r, const afz_grad_row *row) {
    static const float one = 1;
    float q[AFZ_MAX_HEAD_SIZE] = {0}, k[AFZ_MAX_HEAD_SIZE] = {0}, dout[AFZ_MAX_HEAD_SIZE];
    const float *operands[] = {NULL, k, q, dout, &one};
    const int channels[] = {0, s->p->d, s->p->d, s->p->dv, 1};
    afz_reading_query(q, r, AFZ_Q);
    afz_reading_query(dout, r, AFZ_GRAD_OUT);
    for (int64_t j = 0; j < r->count; j++) {
        const bool real = j < s->p->host_k_lengths[r->b];
        if (real && s->of[AFZ_IN_DBIAS] && r->slips.bias_overwritten)
            *sums_at(s, AFZ_IN_DBIAS, r, j) = (afz_column_sums){0};
        if (r->pairs[j].score.value == -INFINITY) continue;
        const afz_pair pair = pair_at(s, r, *row, dout, j);
        afz_reading_key(k, r, AFZ_K, j);
        for (int g = AFZ_IN_DQ; g <= (real ? AFZ_IN_DBIAS : AFZ_IN_DQ); g++)
            if (s->of[g])
                add_share(sums_at(s, g, r, j), s, g, share_of(s, r, row, pair, g), operands[g],
                          channels[g]);
    }
    if (s->of[AFZ_IN_DSINKS])
        add_share(sums_at(s, AFZ_IN_DSINKS, r, 0), s, AFZ_IN_DSINKS,
                  share_of(s, r, row, afz_pair_of_sink(row, r->sink), AFZ_IN_DSINKS), &one, 1);
}

/* A row that may hold NaN leaves no limit for anything that it adds to. */
static void spoil(const sheets *s, const afz_reading *r) {
    for (int g = AFZ_IN_DQ; g < AFZ_GRADIENTS; g++) {
        const bool per_key = g != AFZ_IN_DQ && g != AFZ_IN_DSINKS;
        const int64_t channels = g < AFZ_IN_DBIAS ? afz_gradient_tensor(s->p, g)->shape[3] : 1;
        for (int64_t j = 0; s->of[g] && j < (per_key ? s->p->nk : 1); j++)
            for (int64_t c = 0; c < channels; c++) sums_at(s, g, r, j)[c].worst = INFINITY;
    }
}

static bool add_row(const sheets *s, const afz_meaning *meaning, int64_t number) {
    afz_reading r;
    afz_grad_row row, other = {0};
    afz_reading_begin(&r, s->exhibit, number);
    if (r.i >= r.nq) return true;
    r.x = meaning->x;
    r.y = meaning->y;
    if (meaning->kind && !meaning->kind->read(&r)) afz_reading_begin(&r, s->exhibit, number);
    afz_scored *keys = malloc(sizeof *keys * (size_t)(afz_reading_span(&r) + 1));
    const int64_t of_d = r.slips.row_of_d;
    const bool begun = keys && begin_row(&row, s, number, &r) &&
                       (of_d == number || of_d < 0 || begin_row(&other, s, of_d, &r));
    if (begun) {
        afz_reading_score(&r, keys);
        if (of_d != number) row.d = other.d, row.d_error += other.d_error;
        row.weights.peak *= r.slips.lse_factor;
        const bool lacks_lse = isinf(s->exhibit->exam.exact_lse[number]) &&
                               afz_reading_peak(&r, 0, r.count) > -INFINITY;
        if (r.fate != AFZ_COMPUTED || lacks_lse || !(row.d_error < INFINITY))
            spoil(s, &r);
        else
            add_keys(s, &r, &row);
    }
    free(keys);
    return begun;
}

/* `s` starts as zero, and is to be freed either way. */
static bool fill(sheets *s, const afz_meaning *meaning, const afz_exhibit *e) {
    s->exhibit = e;
    s->p = &e->exam.problem;
    afz_grad_terms_make(&s->terms, s->p, &e->exam.terms);
    for (int g = AFZ_IN_DQ; g < AFZ_GRADIENTS; g++) {
        const afz_tensor *t = afz_gradient_tensor(s->p, g);
        if (t->data && !(s->of[g] = calloc((size_t)afz_cell_count(s->p, g), sizeof *s->of[g])))
            return false;
    }
    for (int64_t row = 0; row < afz_exhibit_rows(e); row++)
        if (!add_row(s, meaning, row)) return false;
    return true;
}

/* Sets the bound of one element, and returns whether it is judged. */
static bool bound_at(afz_bound *bound, const sheets *s, int gradient, int64_t at) {
    const int64_t *shape = afz_gradient_tensor(s->p, gradient)->shape;
    int64_t b = 0, head = 0;
    if (gradient <= AFZ_IN_DV) {
        const int32_t *lengths =
            gradient == AFZ_IN_DQ ? s->p->host_q_lengths : s->p->host_k_lengths;
        const int64_t row = at / shape[3];
        b = row / shape[2] / shape[1];
        head = row / shape[2] % shape[1] / (shape[1] / s->p->hkv);
        if (row % shape[2] >= lengths[b]) return false;
    }
    const afz_grad_lane lane = lane_of(s, gradient, b, head);
    const bool fair =
        gradient <= AFZ_IN_DV && afz_grad_is_fair(&s->terms, gradient, (int)(at % shape[3]));
    *bound = afz_grad_bound(&lane, s->of[gradient][at], fair);
    return true;
}

/* With no `declared`, it can only misfit or fit. Only a meaning that is about the backward pass
 * foresees a NaN; any other merely excuses one. */
static afz_accord compare(const sheets *s, const sheets *declared, bool foresees_nan) {
    afz_accord accord = AFZ_FITS;
    for (int g = AFZ_IN_DQ; g < AFZ_GRADIENTS; g++) {
        const afz_tensor *t = afz_gradient_tensor(s->p, g);
        for (int64_t at = 0; s->of[g] && at < afz_cell_count(s->p, g); at++) {
            afz_bound b, d;
            const double got = afz_value_load(t->data, (int)t->dtype, at);
            if (!bound_at(&b, s, g, at)) continue;
            const bool blind = b.limit == INFINITY;
            if (!blind && !(afz_out_ratio(&s->terms.of[g].terms, &b, got) <= 1)) return AFZ_MISFIT;
            if (declared && bound_at(&d, declared, g, at) &&
                (blind ? foresees_nan && !isfinite(got) && d.limit < INFINITY
                       : fabs(b.exact - d.exact) > b.limit + d.limit))
                accord = AFZ_TELLS;
        }
    }
    return accord;
}

afz_accord afz_backward_judge(const afz_meaning *meaning, const afz_exhibit *exhibit) {
    sheets other = {0}, declared = {0};
    afz_accord accord = fill(&other, meaning, exhibit) ? compare(&other, NULL, false) : AFZ_MISFIT;
    if (accord == AFZ_FITS && exhibit->result.verdict == AFZ_FAIL &&
        fill(&declared, &(afz_meaning){0}, exhibit))
        accord = compare(&other, &declared, meaning->kind->backward);
    for (int g = 0; g < AFZ_GRADIENTS; g++) {
        free(other.of[g]);
        free(declared.of[g]);
    }
    return accord;
}
