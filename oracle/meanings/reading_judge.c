/* From a reading's scores to its limits, and whether the kernel's row is within them. */
#include "oracle/meanings/reading.h"

typedef struct columns {
    double value[AFZ_MAX_HEAD_SIZE], worst[AFZ_MAX_HEAD_SIZE], square[AFZ_MAX_HEAD_SIZE];
} columns;

static afz_extent extent_of(const afz_reading *r) {
    afz_extent x = {.sight = (double)r->count,
                    .peak = afz_max(afz_reading_peak(r, 0, r->count), r->sink),
                    .lifted = r->sink};
    const double slope = afz_tensor_scalar(&r->exhibit->exam.problem.alibi_slopes, 0, r->h, 0);
    x.shift = fabs(slope) * ((double)r->nk + fabs((double)r->sight.position));
    x.total = exp(r->sink - x.peak);
    for (const afz_scored *pair = r->pairs; pair < r->pairs + r->count; pair++) {
        if (pair->score.value == -INFINITY) continue;
        x.keys++;
        x.lifted = afz_max(pair->score.value + 2 * pair->score.slack, x.lifted);
        if (r->exhibit->exam.terms.normalised_p) x.total += exp(pair->score.value - x.peak);
    }
    return x;
}

AFZ_VECTORISED static void add_key(afz_row_sums *sums, columns *restrict sum, const afz_reading *r,
                                   const afz_row *row, int64_t j) {
    const afz_terms *t = &r->exhibit->exam.terms;
    const afz_scored *pair = &r->pairs[j];
    const double p = exp(pair->score.value - row->peak), gain = pair->gain;
    const double error = afz_weight_error(row, pair->score, p);
    const afz_weight w = afz_weight_make(t, row, p, error);
    float v[AFZ_MAX_HEAD_SIZE];
    afz_reading_key(v, r, AFZ_V, j);
    double top = sums->top_v;
#pragma omp simd reduction(max : top)
    for (int c = 0; c < r->p.dv; c++) {
        const double size = gain * afz_size_of(&t->v, v[c]);
        sum->value[c] += gain * p * v[c];
        sum->worst[c] += w.worst * size;
        sum->square[c] += w.square * size * size;
        top = afz_max(size, top);
    }
    *sums = (afz_row_sums){sums->p + p, sums->error + error, sums->rounded + w.rounded, top};
}

/* Sets a bound for each channel, and after them the LSE's. */
static void derive(afz_bound *bounds, const afz_reading *r) {
    const afz_terms *t = &r->exhibit->exam.terms;
    const int dv = r->p.dv;
    const afz_extent extent = extent_of(r);
    for (int c = 0; c < dv; c++) bounds[c] = afz_bound_of_empty_row(t);
    bounds[dv] = (afz_bound){.exact = r->empty_lse, .limit = t->empty_rows_any ? INFINITY : 0};
    if (extent.peak == -INFINITY) return;
    const afz_row row = afz_row_make(t, &extent);
    const double sink = exp(r->sink - row.peak);
    const double error = sink > 0 ? afz_weight_error(&row, (afz_score){r->sink, 0}, sink) : 0;
    afz_row_sums sums = {sink, error, error, 0};
    columns sum;
    for (int c = 0; c < dv; c++) sum.value[c] = sum.worst[c] = sum.square[c] = 0;
    for (int64_t j = 0; j < r->count; j++)
        if (r->pairs[j].score.value != -INFINITY) add_key(&sums, &sum, r, &row, j);
    const afz_scaling scaling =
        afz_scaling_make(t, &row, &sums, r->v_descale * (r->unnormalised ? sums.p : 1));
    for (int c = 0; c < dv && extent.keys > 0; c++)
        bounds[c] = afz_bound_make(t, &row, &scaling,
                                   &(afz_column_sums){sum.value[c], sum.worst[c], sum.square[c]});
    afz_bound *lse = &bounds[dv];
    *lse = afz_bound_of_lse(t, &row, &scaling, &sums);
    lse->exact /= t->lse_scale;
    if (r->lse_lacks_peak) lse->exact -= row.peak;
    if (r->lse_lacks_sink) lse->exact += log1p(-sink / sums.p);
    lse->exact *= r->lse_scale;
    lse->limit *= r->lse_scale / t->lse_scale * (r->lse_lacks_sink ? sums.p / (sums.p - sink) : 1);
}

/* Takes the middle of the factors that bring every channel within its limit. The LSE, which is
 * sharper than that factor, is let be. */
static void free_the_denominator(afz_bound *bounds, const afz_reading *r, const float *got) {
    double low = 1 / r->free_factor, high = r->free_factor;
    for (int c = 0; c < r->p.dv; c++) {
        const double size = fabs(bounds[c].exact), along = bounds[c].exact < 0 ? -got[c] : got[c];
        low = afz_max(along / (size + bounds[c].limit), low);
        if (size > bounds[c].limit) high = afz_min(along / (size - bounds[c].limit), high);
    }
    const double factor = high < r->free_factor ? (low + high) / 2 : afz_max(low, 1);
    for (int c = 0; c < r->p.dv; c++) {
        bounds[c].exact *= factor;
        bounds[c].limit *= afz_max(factor, 1);
    }
    bounds[r->p.dv].limit = INFINITY;
}

static afz_bound declared_bound(const afz_reading *r, int c) {
    const afz_exam *x = &r->exhibit->exam;
    const int64_t at = r->row * r->p.dv + c;
    return c < r->p.dv ? (afz_bound){.exact = x->exact[at], .limit = x->limit[at]}
                       : (afz_bound){.exact = x->exact_lse[r->row], .limit = x->lse_limit[r->row]};
}

double afz_reading_distance(const afz_reading *r, int c, double got, double value) {
    const double unit = c < r->p.dv ? r->exhibit->exam.terms.out.unit : AFZ_U32;
    const double apart = (got - value) / (declared_bound(r, c).limit + unit * fabs(got));
    return got == value ? 0 : afz_min(apart * apart, 0x1p200);
}

static afz_accord judge_values(const afz_reading *r, const float *got, double *distance) {
    const int dv = r->p.dv;
    afz_bound bounds[AFZ_MAX_HEAD_SIZE + 1];
    derive(bounds, r);
    if (r->free_factor > 1) free_the_denominator(bounds, r, got);
    bool fits = true, tells = false;
    for (int c = 0; c < dv + (r->exhibit->exam.problem.lse.data != NULL); c++) {
        const afz_bound *b = &bounds[c];
        const afz_bound declared = declared_bound(r, c);
        if (c < dv && !isfinite(b->exact) && !isfinite(got[c])) continue; /* it read a NaN */
        fits &= c < dv ? afz_out_ratio(&r->exhibit->exam.terms, b, got[c]) <= 1
                       : got[c] == b->exact || afz_lse_ratio(b, got[c]) <= 1;
        tells |= fabs(b->exact - declared.exact) > b->limit + declared.limit;
        *distance += afz_reading_distance(r, c, got[c], b->exact);
    }
    return !fits ? AFZ_MISFIT : tells ? AFZ_TELLS : AFZ_FITS;
}

afz_accord afz_reading_judge(const afz_reading *r, double *distance) {
    float got[AFZ_MAX_HEAD_SIZE + 1];
    afz_exhibit_read(got, r->exhibit, r->row);
    if (r->fate == AFZ_COMPUTED) return judge_values(r, got, distance);
    bool nonfinite = isnan(got[r->p.dv]) || got[r->p.dv] == INFINITY, lost = true;
    for (int c = 0; c < r->p.dv; c++) {
        nonfinite |= !isfinite(got[c]);
        lost &= got[c] == 0 || !isfinite(got[c]);
    }
    if (r->fate == AFZ_ANYTHING) return AFZ_FITS;
    const bool wrong = afz_exhibit_is_wrong(r->exhibit, r->row);
    if (r->fate == AFZ_SURELY_LOST ? lost : nonfinite) return wrong ? AFZ_TELLS : AFZ_FITS;
    return r->fate == AFZ_MAYBE_NONFINITE && !wrong ? AFZ_FITS : AFZ_MISFIT;
}
