#include "oracle/tally.h"

#include <stdlib.h>

#define EXP_LEAVES_FLOAT32 88.0

/* Units are dealt to this many scans, which are merged in order. */
enum { STRIPES = 251 };

static void begin_scan(afz_scan *scan) {
    *scan = (afz_scan){.worst = {.index = -1}, .sample = {.index = -1}};
}

static void keep_worse(afz_element *worst, const afz_element *e) {
    if (e->index < 0) return;
    const bool earlier = e->ratio == worst->ratio && e->index < worst->index;
    if (worst->index < 0 || e->ratio > worst->ratio || earlier) *worst = *e;
}

static inline afz_bound bound_at(const afz_row_bounds *b, int c) {
    return (afz_bound){b->exact[c], b->limit[c], b->own[c], b->sigma[c]};
}

/* Sets each channel's ratio, and returns the first channel with the largest. */
static inline int rate(double *restrict ratio, const afz_terms *t, const afz_row_bounds *b,
                       const float *got, int dv) {
    const float max = (float)t->out.max;
    int extreme = 0;
    for (int c = 0; c < dv; c++) {
        ratio[c] = fabs(got[c] - b->exact[c]) / (b->limit[c] + b->own[c]);
        extreme |= !(fabsf(got[c]) < max);
    }
    for (int c = 0; extreme && c < dv; c++) {
        const afz_bound bound = bound_at(b, c);
        ratio[c] = afz_out_ratio(t, &bound, got[c]);
    }
    double top = 0;
#pragma omp simd reduction(max : top)
    for (int c = 0; c < dv; c++) top = afz_max(ratio[c], top);
    int worst = 0;
    while (worst < dv - 1 && ratio[worst] != top) worst++;
    return worst;
}

static inline void sum_errors(afz_scan *scan, const afz_format *out, const afz_row_bounds *b,
                              const float *got, const double *ratio, int dv) {
    double squares = 0, exact_squares = 0, outward = 0, ulp_sum = 0, largest = 0;
    double spread = 0, spread_count = 0;
#pragma omp simd reduction(+ : squares, exact_squares, outward, ulp_sum, spread, spread_count)     \
    reduction(max : largest)
    for (int c = 0; c < dv; c++) {
        const double exact = b->exact[c], sigma = b->sigma[c], ulp = afz_ulp(out, exact);
        const bool finite = fabs(got[c] - exact) < INFINITY;
        const double error = finite ? got[c] - exact : 0;
        squares += error * error;
        exact_squares += finite ? exact * exact : 0;
        outward += exact < 0 ? -error : error;
        ulp_sum += finite ? ulp : 0;
        largest = afz_max(fabs(error), largest);
        const double share = (ratio[c] > 0) & (sigma > 0) ? error / sigma : 0;
        spread += share * share;
        spread_count += sigma > 0 ? 1 : 0;
    }
    afz_errors *e = &scan->errors;
    e->error_squares += squares;
    e->exact_squares += exact_squares;
    e->outward += outward;
    e->ulp_sum += ulp_sum;
    e->largest = afz_max(largest, e->largest);
    scan->spread_squares += spread;
    scan->spread_count += (uint64_t)spread_count;
}

static inline void bin_errors(afz_errors *e, const afz_format *out, const afz_row_bounds *b,
                              const float *got, const double *ratio, int dv) {
    int by_ulp[AFZ_MAX_HEAD_SIZE], by_ratio[AFZ_MAX_HEAD_SIZE];
    for (int c = 0; c < dv; c++) {
        const double ulps = (got[c] - b->exact[c]) / afz_ulp(out, b->exact[c]);
        by_ulp[c] = afz_bin_of(ulps, AFZ_ULP_BIN_OF_ONE);
        by_ratio[c] = afz_bin_of(ratio[c], AFZ_RATIO_BIN_OF_ONE);
    }
    for (int c = 0; c < dv; c++) {
        e->ulps[by_ulp[c]]++;
        e->ratios[by_ratio[c]]++;
    }
}

AFZ_VECTORISED void afz_tally_values(afz_scan *scan, const afz_terms *terms,
                                     const afz_row_bounds *b, const float *got, int count,
                                     int64_t first, int64_t sample, bool binned) {
    double ratio[AFZ_MAX_HEAD_SIZE];
    const int c = rate(ratio, terms, b, got, count);
    keep_worse(&scan->worst, &(afz_element){first + c, got[c], ratio[c], bound_at(b, c)});
    if (sample >= first && sample < first + count) {
        const int s = (int)(sample - first);
        scan->sample = (afz_element){sample, got[s], ratio[s], bound_at(b, s)};
    }
    if (!binned) return;
    const afz_format format = terms->out;
    sum_errors(scan, &format, b, got, ratio, count);
    bin_errors(&scan->errors, &format, b, got, ratio, count);
}

static void tally_out(afz_scan *scan, const afz_exam *exam, const afz_query *q,
                      const afz_row_bounds *b, int64_t sample) {
    const afz_tensor *out = &exam->problem.out;
    const int dv = exam->problem.dv;
    float got[AFZ_MAX_HEAD_SIZE];
    afz_values_load(got, out->data, (int)out->dtype, afz_tensor_row(out, q->b, q->h, q->i), dv);
    afz_tally_values(scan, &exam->terms, b, got, dv, q->number * (dv + 1), sample,
                     q->extent.keys > 0 || !exam->terms.empty_rows_any);
}

static void tally_lse(afz_scan *scan, const afz_problem *p, const afz_query *q,
                      const afz_bound *bound, int64_t sample) {
    const double got = ((const float *)p->lse.data)[afz_tensor_row(&p->lse, q->b, q->h, q->i)];
    const afz_element e = {q->number * (p->dv + 1) + p->dv, got, afz_lse_ratio(bound, got), *bound};
    keep_worse(&scan->worst, &e);
    if (e.index == sample) scan->sample = e;
}

static bool is_inconclusive(const afz_exam *exam, const afz_query *q, const afz_row_bounds *b) {
    bool nonzero = false;
    for (int c = 0; c < exam->problem.dv; c++) {
        const afz_bound bound = bound_at(b, c);
        if (afz_bound_tells(&bound)) return false;
        nonzero |= bound.exact != 0;
    }
    if (nonzero || q->extent.keys == 0) return nonzero;
    const afz_scaling scaling = afz_query_scaling(q, &exam->terms);
    return afz_weights_are_loose(&scaling);
}

static void tally_range(afz_scan *scan, const afz_exam *exam, const afz_query *q) {
    const double score = fabs(q->extent.peak);
    if (!q->has_lead) scan->saw |= AFZ_SAW_EMPTY_LEAD;
    if (q->least_p < exam->terms.p_tiny) scan->saw |= AFZ_SAW_UNDERFLOW;
    if (q->early_peak < q->extent.peak) scan->saw |= AFZ_SAW_LATE_MAX;
    if (score > EXP_LEAVES_FLOAT32) scan->saw |= AFZ_SAW_LARGE;
    scan->top_score = afz_max(scan->top_score, score);
    scan->top_dot = afz_max(scan->top_dot, q->top_dot);
    scan->top_scaled_q = afz_max(scan->top_scaled_q, q->top_q * fabsf(exam->problem.scale));
    scan->top_v = afz_max(scan->top_v, q->sums.top_v * fabs(q->v_descale));
    scan->top_sum = afz_max(scan->top_sum, q->extent.keys * q->sums.top_v);
}

void afz_tally_row(afz_scan *scan, const afz_exam *exam, const afz_query *q,
                   const afz_row_bounds *bounds, int64_t sample) {
    const int dv = exam->problem.dv;
    if (exam->exact) memcpy(exam->exact + q->number * dv, bounds->exact, dv * sizeof(double));
    if (exam->limit) memcpy(exam->limit + q->number * dv, bounds->limit, dv * sizeof(double));
    if (exam->exact_lse) exam->exact_lse[q->number] = bounds->lse.exact;
    if (exam->lse_limit) exam->lse_limit[q->number] = bounds->lse.limit;
    if (exam->problem.out.data) tally_out(scan, exam, q, bounds, sample);
    if (exam->problem.lse.data) tally_lse(scan, &exam->problem, q, &bounds->lse, sample);
    scan->rows++;
    if (is_inconclusive(exam, q, bounds)) {
        scan->inconclusive_rows++;
        scan->saw |= AFZ_SAW_BLIND;
    }
    if (q->extent.keys > 0) {
        tally_range(scan, exam, q);
    } else {
        scan->saw |= AFZ_SAW_EMPTY_ROW;
    }
}

static void merge(afz_scan *total, const afz_scan *part) {
    keep_worse(&total->worst, &part->worst);
    if (part->sample.index >= 0) total->sample = part->sample;
    afz_errors_merge(&total->errors, &part->errors);
    total->rows += part->rows;
    total->inconclusive_rows += part->inconclusive_rows;
    total->spread_count += part->spread_count;
    total->spread_squares += part->spread_squares;
    total->saw |= part->saw;
    total->top_score = afz_max(total->top_score, part->top_score);
    total->top_dot = afz_max(total->top_dot, part->top_dot);
    total->top_scaled_q = afz_max(total->top_scaled_q, part->top_scaled_q);
    total->top_v = afz_max(total->top_v, part->top_v);
    total->top_sum = afz_max(total->top_sum, part->top_sum);
}

static bool scan_stripe(afz_scan *scan, const afz_sweep *sweep, int stripe, int stripes) {
    char *memory = malloc(sweep->scratch_size + 63);
    if (!memory) return false;
    void *scratch = memory + (-(uintptr_t)memory & 63);
    begin_scan(scan);
    for (int64_t unit = stripe; unit < sweep->units; unit += stripes)
        sweep->scan_unit(scan, sweep, unit, scratch);
    free(memory);
    return true;
}

static bool scan_threaded(afz_scan *scan, const afz_sweep *sweep) {
    const int stripes = (int)afz_imin(sweep->units, STRIPES);
    afz_scan *parts = malloc(stripes * sizeof *parts);
    if (!parts) return false;
    bool ok = true;
#pragma omp parallel for schedule(dynamic) reduction(& : ok)
    for (int s = 0; s < stripes; s++) ok &= scan_stripe(&parts[s], sweep, s, stripes);
    begin_scan(scan);
    for (int s = 0; ok && s < stripes; s++) merge(scan, &parts[s]);
    free(parts);
    return ok;
}

bool afz_sweep_run(afz_scan *scan, const afz_sweep *sweep, afz_error *error) {
    const bool threaded = sweep->threaded && sweep->units > 1;
    if (threaded ? scan_threaded(scan, sweep) : scan_stripe(scan, sweep, 0, 1)) return true;
    return afz_fail(error, "out of memory: the oracle needs %zu bytes for each thread",
                    sweep->scratch_size);
}
