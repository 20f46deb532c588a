/* The verdict: one tier scans every element, and MPFR rules on two of them. */
#include <stdlib.h>

#include "oracle/mpfr/tier.h"

/* ln(1e15): the spread test blames a sound kernel with a chance of at most 1e-15. */
#define FALSE_ALARM_EXPONENT 34.54
/* A scan's limit is never narrower than MPFR's by more than its own rounding, which is far less. */
#define LIMIT_ROUNDING 0x1p-10
#define NO_CUDA "this build of attnfuzz has no CUDA, so no GPU oracle"

/* An element inside its entry's length, or -1 if there is none. */
static int64_t pick_sample(const afz_exam *exam) {
    const afz_problem *p = &exam->problem;
    if (!p->out.data || p->nq == 0) return -1;
    uint64_t draw[4];
    for (int axis = 0; axis < 4; axis++) draw[axis] = afz_mix(afz_mix(exam->seed) + axis + 1);
    for (int64_t step = 0; step < p->b; step++) {
        const uint64_t b = (draw[0] % p->b + step) % p->b;
        if (p->host_q_lengths[b] == 0) continue;
        const uint64_t row = (b * p->hq + draw[1] % p->hq) * p->nq + draw[2] % p->host_q_lengths[b];
        return (int64_t)(row * (p->dv + 1) + draw[3] % (p->dv + (p->lse.data != NULL)));
    }
    return -1;
}

bool afz_judge_queue(const afz_exam *exam, afz_error *error) {
#ifdef AFZ_HAVE_CUDA
    return afz_scan_gpu_queue(exam, pick_sample(exam), error);
#else
    (void)exam;
    return afz_fail(error, NO_CUDA);
#endif
}

bool afz_judge_scan(afz_scan *scan, const afz_exam *exam, afz_error *error) {
    const int64_t sample = pick_sample(exam);
    if (exam->tier == AFZ_TIER_CPU) return afz_scan_cpu(scan, exam, sample, error);
    if (exam->tier == AFZ_TIER_MPFR) return afz_scan_mpfr(scan, exam, sample, error);
#ifdef AFZ_HAVE_CUDA
    return afz_scan_gpu(scan, exam, sample, error);
#else
    return afz_fail(error, NO_CUDA);
#endif
}

static bool declines(afz_result *result, const afz_scan *scan, const afz_terms *t) {
    const struct {
        const char *what;
        double top, max;
    } ranges[] = {
        {"a row's largest score", scan->top_score, t->max_score},
        {"q . k", scan->top_dot, t->max_dot},
        {"Q times the scale", scan->top_scaled_q, t->max_scaled_q},
        {"V", scan->top_v, t->max_v},
        {"a row's length times its largest V", scan->top_sum, t->max_sum},
    };
    for (int i = 0; i < AFZ_COUNT(ranges); i++) {
        if (!(ranges[i].top > ranges[i].max)) continue;
        afz_result_decline(result, "%s reaches %.4g in size, and the contract holds up to %.4g",
                           ranges[i].what, ranges[i].top, ranges[i].max);
        return true;
    }
    return false;
}

static afz_witness witness_of(const afz_problem *p, const afz_ruling *ruling) {
    const afz_element *e = &ruling->element;
    const int64_t row = e->index / (p->dv + 1), channel = e->index % (p->dv + 1);
    return (afz_witness){
        .present = true,
        .in_lse = channel == p->dv,
        .row_is_empty = ruling->row_is_empty,
        .index = {row / p->nq / p->hq, row / p->nq % p->hq, row % p->nq, channel % p->dv},
        .got = e->got,
        .exact = e->bound.exact,
        .limit = e->bound.limit,
    };
}

bool afz_tiers_agree(const afz_witness *witness, const afz_element *scanned,
                     const afz_element *ruled, afz_error *error) {
    const afz_bound *a = &scanned->bound, *b = &ruled->bound;
    const bool same_value = a->exact == b->exact || fabs(a->exact - b->exact) <= a->own + b->own;
    /* If MPFR cleared an element that the scan puts well over, it could hide one that is over. */
    const bool same_side = scanned->ratio <= 1 + LIMIT_ROUNDING || ruled->ratio > 1;
    if (same_value && same_side) return true;
    return afz_fail(error,
                    "the oracle's tiers disagree on %s: the scan has %.17g +- %.2g with a limit of "
                    "%.6g, and MPFR %.17g +- %.2g with a limit of %.6g",
                    afz_witness_name(witness).text, a->exact, a->own, a->limit, b->exact, b->own,
                    b->limit);
}

/* Sets the result's witness and `worst`. */
static bool consult_mpfr(afz_result *result, const afz_exam *exam, const afz_scan *scan,
                         int64_t sample, afz_error *error) {
    const afz_problem *p = &exam->problem;
    const int64_t elements = (int64_t)p->b * p->hq * p->nq * (p->dv + 1);
    if (scan->sample.index != sample || scan->worst.index < 0 || scan->worst.index >= elements)
        return afz_fail(error,
                        "the oracle's scan did not report the elements that it was asked for");
    const afz_element *scanned[] = {&scan->worst, &scan->sample};
    afz_ruling rulings[] = {{.element = scan->worst}, {.element = scan->sample}};
    const int count = scan->worst.index == sample ? 1 : 2;
    if (!afz_mpfr_rule(rulings, count, exam, AFZ_FIRST_BITS, error)) return false;
    for (int r = 0; r < count; r++) {
        const afz_witness witness = witness_of(p, &rulings[r]);
        if (!afz_tiers_agree(&witness, scanned[r], &rulings[r].element, error)) return false;
    }
    const bool second = count == 2 && rulings[1].element.ratio > rulings[0].element.ratio;
    result->witness = witness_of(p, &rulings[second]);
    result->worst = rulings[second].element.ratio;
    return true;
}

/* Gives values enough digits to show the first of the limit. */
void afz_fail_on_witness(afz_result *result) {
    const afz_witness *w = &result->witness;
    const double needed = w->limit > 0 ? ceil(log10(fabs(w->exact) / w->limit)) + 1 : 0;
    const int digits = (int)afz_min(afz_max(needed, 4), 9);
    afz_result_fail(result, isfinite(w->got) ? AFZ_LIMIT : AFZ_NONFINITE,
                    "%s is %.*g, should be %.*g +- %.2g", afz_witness_name(w).text, digits,
                    isnan(w->got) ? NAN : w->got, digits, w->exact, w->limit);
}

static void measure_spread(afz_result *result, const afz_scan *scan, const afz_exam *exam) {
    const double columns = (double)exam->terms.facts.fair_columns;
    if (columns <= 0 || scan->spread_count == 0) return;
    /* Empty rows are no samples, and may be all the rows of some columns. */
    const double sampled = (double)scan->spread_count / (double)scan->rows / exam->problem.dv;
    const double share = FALSE_ALARM_EXPONENT / afz_max(columns * sampled, 1);
    result->spread = sqrt(scan->spread_squares / (double)scan->spread_count);
    result->spread_limit = sqrt(1 + 2 * sqrt(share) + 2 * share);
}

/* Empty rows that may hold anything are not judged, and the scan bins none of their errors. */
static uint64_t judged_rows(const afz_scan *scan, const afz_exam *exam) {
    if (!exam->terms.empty_rows_any) return scan->rows;
    uint64_t elements = 0;
    for (int bin = 0; bin < AFZ_BINS; bin++) elements += scan->errors.ulps[bin];
    return elements / exam->problem.dv;
}

static void leave_open(afz_result *result, const char *reason) {
    result->verdict = AFZ_INCONCLUSIVE;
    afz_append(result->detail, sizeof result->detail, "%s", reason);
}

bool afz_scan_looks_sound(const afz_scan *scan, const afz_exam *exam) {
    afz_result result = {0};
    if (declines(&result, scan, &exam->terms)) return false;
    measure_spread(&result, scan, exam);
    return scan->worst.ratio <= 1 && result.spread <= result.spread_limit;
}

bool afz_judge_rule(afz_result *result, const afz_exam *exam, const afz_scan *scan,
                    afz_error *error) {
    const int64_t sample = pick_sample(exam);
    result->saw = scan->saw;
    if (declines(result, scan, &exam->terms)) return true;
    if (sample < 0) {
        leave_open(result, "there is no row of output to judge");
        return true;
    }
    if (!consult_mpfr(result, exam, scan, sample, error)) return false;
    result->errors = scan->errors;
    const uint64_t rows = judged_rows(scan, exam);
    result->inconclusive = rows > 0 ? (double)scan->inconclusive_rows / (double)rows : 1;
    measure_spread(result, scan, exam);
    if (result->worst > 1) {
        afz_fail_on_witness(result);
    } else if (!(result->spread <= result->spread_limit)) {
        afz_result_fail(result, AFZ_SPREAD,
                        "errors are small but everywhere: their root mean square is %.3g sigma, "
                        "and should be under %.3g",
                        result->spread, result->spread_limit);
    } else if (rows == 0) {
        leave_open(result, "every row is empty, and the kernel may write anything in those");
    } else if (2 * scan->inconclusive_rows > rows) {
        leave_open(result, "in most rows, half the exact output would be within the limit too");
    } else {
        result->verdict = AFZ_PASS;
    }
    return true;
}

bool afz_judge(afz_result *result, const afz_exam *exam, afz_error *error) {
    afz_scan scan;
    afz_grad_cell *cells = NULL;
    const bool ok = afz_judge_scan(&scan, exam, error) &&
                    afz_judge_rule(result, exam, &scan, error) &&
                    afz_judge_gradients(result, exam, &cells, error);
    free(cells);
    return ok;
}
