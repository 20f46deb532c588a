#include "oracle/query.h"

void afz_query_begin(afz_query *q, const afz_problem *problem, const afz_source *source,
                     int64_t number) {
    const int32_t b = (int32_t)(number / problem->nq / problem->hq);
    const int32_t h = (int32_t)(number / problem->nq % problem->hq);
    const int32_t i = (int32_t)(number % problem->nq);
    const int32_t kv_head = h / (problem->hq / problem->hkv);
    const int32_t nk = problem->host_k_lengths[b];
    const afz_geometry geometry = afz_problem_geometry(problem);
    const afz_sight sight = afz_sight_of(&geometry, i, problem->host_q_lengths[b], nk);
    const int32_t first_keys = sight.first_hi - sight.first_lo;
    const double descale = afz_source_scalar(problem, source, AFZ_Q_DESCALE, b, kv_head, 1) *
                           afz_source_scalar(problem, source, AFZ_K_DESCALE, b, kv_head, 1);
    const double slope = afz_source_scalar(problem, source, AFZ_SLOPES, 0, h, 0);
    *q = (afz_query){
        .b = b,
        .h = h,
        .i = i,
        .kv_head = kv_head,
        .number = number,
        .sight = sight,
        .early_end =
            AFZ_LEAD_KEYS + (first_keys >= AFZ_LEAD_KEYS ? sight.first_lo : sight.lo - first_keys),
        .descale = descale,
        .factor = descale * problem->scale,
        .v_descale = afz_source_scalar(problem, source, AFZ_V_DESCALE, b, kv_head, 1),
        .slope = slope,
        .sink = afz_source_scalar(problem, source, AFZ_SINKS, 0, h, -INFINITY),
        .adds = problem->bias.data || problem->alibi_slopes.data,
        .extent = {.sight = afz_sight_keys(&sight),
                   .peak = -INFINITY,
                   .lifted = -INFINITY,
                   .shift = fabs(slope) * (nk + fabs((double)sight.position))},
        .early_peak = -INFINITY,
        .least_p = 1,
    };
}

AFZ_VECTORISED void afz_query_read(float *restrict row, double *restrict sizes, afz_query *q,
                                   const afz_exam *exam, const afz_source *source) {
    const afz_floor floor = exam->terms.q;
    const int d = exam->problem.d;
    afz_source_read(row, source, AFZ_Q, q->b, q->h, q->i, 0, d);
    for (int c = 0; c < d; c++) sizes[c] = afz_size_of(&floor, row[c]);
    q->top_q = afz_largest_size(row, d);
}

AFZ_VECTORISED int afz_query_bias(float *restrict bias, float *restrict spare, const afz_query *q,
                                  const afz_problem *problem, const afz_source *source,
                                  int32_t first, int count) {
    if (problem->bias.data) {
        afz_source_read(bias, source, AFZ_BIAS, q->b, q->h, q->i, first, count);
    } else {
        for (int j = 0; j < count; j++) bias[j] = 0;
    }
    if (problem->mask.data) {
        afz_source_read(spare, source, AFZ_MASK, q->b, q->h, q->i, first, count);
        for (int j = 0; j < count; j++) bias[j] = spare[j] != 0 ? bias[j] : -INFINITY;
    }
    const afz_sight sight = q->sight;
    int visible = 0;
    for (int j = 0; j < count; j++) {
        const float x = bias[j];
        const bool seen = afz_sight_has(&sight, first + j) & (x > -INFINITY);
        bias[j] = seen ? x : -INFINITY;
        visible += seen;
    }
    return visible;
}

void afz_query_turn(afz_query *q, const afz_terms *t) {
    afz_extent *x = &q->extent;
    /* From here on, `early_peak` only has to be under the peak if the keys' own came late. */
    if (q->early_peak == x->peak) q->early_peak = INFINITY;
    const double peak = afz_max(x->peak, q->sink);
    if (peak == -INFINITY) return;
    const double p = q->sink > -INFINITY ? exp(q->sink - peak) : 0;
    if (t->normalised_p) x->total = x->total * exp(x->peak - peak) + p;
    x->peak = peak;
    x->lifted = afz_max(x->lifted, q->sink);
    q->row = afz_row_make(t, x);
    if (q->sink == -INFINITY) return;
    const double error = afz_weight_error(&q->row, (afz_score){q->sink, 0}, p);
    q->sums = (afz_row_sums){p, error, error, 0};
}

afz_scaling afz_query_scaling(const afz_query *q, const afz_terms *t) {
    if (q->extent.peak == -INFINITY) return (afz_scaling){0};
    return afz_scaling_make(t, &q->row, &q->sums, q->v_descale);
}

afz_bound afz_query_lse(const afz_query *q, const afz_terms *t, const afz_scaling *scaling) {
    afz_bound bound = {.exact = t->empty_lse};
    if (q->extent.peak > -INFINITY) bound = afz_bound_of_lse(t, &q->row, scaling, &q->sums);
    if (q->extent.keys == 0 && t->empty_rows_any) bound.limit = INFINITY;
    return bound;
}
