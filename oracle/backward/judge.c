/* The verdict on gradients: one tier bounds every element, and MPFR rules on the worst. */
#include <stdlib.h>

#include "oracle/backward/cells.h"
#include "oracle/backward/plan.h"
#include "oracle/tally.h"

enum {
    CHEAP_PAIRS = 256, /* that MPFR goes over for an element that passes: under a millisecond */
    THREADED_CELLS = 1 << 14
};

/* One gradient, as it is tallied. */
typedef struct sheet {
    const afz_problem *problem;
    const afz_terms *terms;
    const afz_grad_cell *cells;
    const void *got; /* the kernel's values, on the host */
    int dtype, gradient;
    int64_t shape[4];
    afz_scan scan;
} sheet;

static void index_of(int64_t index[4], const sheet *s, int64_t cell) {
    for (int axis = 3; axis >= 0; axis--) {
        index[axis] = cell % s->shape[axis];
        cell /= s->shape[axis];
    }
}

static bool is_judged(const sheet *s, const int64_t index[4]) {
    const afz_problem *p = s->problem;
    const int32_t *lengths = s->gradient == AFZ_IN_DQ ? p->host_q_lengths : p->host_k_lengths;
    return s->gradient > AFZ_IN_DV || index[2] < lengths[index[0]];
}

/* A row whose exact values round to zero is judged, but is not among the scan's `rows`. */
static void tally_row(afz_scan *scan, const afz_sweep *sweep, int64_t row, void *scratch) {
    const sheet *s = sweep->context;
    int64_t index[4];
    index_of(index, s, row * s->shape[3]);
    if (!is_judged(s, index)) return;
    afz_row_bounds *bounds = scratch;
    float got[AFZ_MAX_HEAD_SIZE];
    const double least = afz_ulp(&s->terms->out, 0);
    bool tells = false, matters = false;
    for (int64_t first = row * s->shape[3], end = first + s->shape[3]; first < end;) {
        const int count = (int)afz_imin(end - first, AFZ_MAX_HEAD_SIZE);
        for (int c = 0; c < count; c++) {
            const afz_grad_cell *cell = &s->cells[first + c];
            const afz_bound bound = {cell->exact, cell->limit, cell->own, 0};
            afz_row_bounds_set(bounds, c, bound);
            tells |= afz_bound_tells(&bound);
            matters |= fabs(bound.exact) > least + bound.own || bound.limit == INFINITY;
        }
        afz_values_load(got, s->got, s->dtype, first, count);
        afz_tally_values(scan, s->terms, bounds, got, count, first, -1, true);
        first += count;
    }
    scan->rows += matters || tells;
    scan->inconclusive_rows += matters && !tells;
}

static bool tally(sheet *s, afz_error *error) {
    const afz_tensor *t = afz_gradient_tensor(s->problem, s->gradient);
    for (int axis = 0; axis < 4; axis++) s->shape[axis] = afz_tensor_distinct(t, axis);
    const int64_t cells = afz_cell_count(s->problem, s->gradient);
    const afz_sweep sweep = {.units = cells / s->shape[3],
                             .threaded = cells >= THREADED_CELLS,
                             .scratch_size = sizeof(afz_row_bounds),
                             .scan_unit = tally_row,
                             .context = s};
    return afz_sweep_run(&s->scan, &sweep, error);
}

static bool draw_map(afz_map *map, const sheet *s, afz_error *error) {
    double *ratios = malloc(sizeof *ratios * (size_t)s->shape[3]);
    if (!ratios) return afz_fail(error, "out of memory");
    *map = (afz_map){0};
    memcpy(map->shape, s->shape, sizeof map->shape);
    for (int64_t first = 0; first < afz_cell_count(s->problem, s->gradient); first += s->shape[3]) {
        int64_t index[4];
        index_of(index, s, first);
        if (!is_judged(s, index)) continue;
        for (int64_t c = 0; c < s->shape[3]; c++) {
            const afz_grad_cell *cell = &s->cells[first + c];
            const afz_bound bound = {cell->exact, cell->limit, cell->own, 0};
            ratios[c] =
                afz_out_ratio(s->terms, &bound, afz_value_load(s->got, s->dtype, first + c));
        }
        afz_map_add(map, index[0], index[1], index[2], ratios);
    }
    free(ratios);
    return true;
}

static afz_witness witness_of(const sheet *s, const afz_element *e) {
    afz_witness w = {.present = true,
                     .got = e->got,
                     .exact = e->bound.exact,
                     .limit = e->bound.limit,
                     .gradient = s->gradient};
    index_of(w.index, s, e->index);
    return w;
}

/* Whether MPFR is asked about the gradient's worst element although it passes. */
static bool is_cheap(const sheet *s) {
    const afz_witness w = witness_of(s, &s->scan.worst);
    int64_t first[4], end[4];
    afz_grad_queries(first, end, s->problem, s->gradient, w.index);
    double pairs = s->problem->nk;
    for (int axis = 0; axis < 3; axis++) pairs *= (double)(end[axis] - first[axis]);
    return pairs <= CHEAP_PAIRS && w.limit < INFINITY;
}

/* Puts MPFR's ruling in the place of the gradient's worst element. */
static bool consult_mpfr(sheet *s, const afz_grad_terms *terms, const afz_exam *exam,
                         afz_error *error) {
    const afz_element scanned = s->scan.worst;
    const afz_witness w = witness_of(s, &scanned);
    return afz_grad_rule_mpfr(&s->scan.worst, terms, exam, s->gradient, w.index, error) &&
           afz_tiers_agree(&w, &scanned, &s->scan.worst, error);
}

static bool is_tallied(const sheet *s) {
    return s->got && s->scan.worst.index >= 0;
}

/* The gradient with the worst element, among all or among the cheap; NULL if there is none. */
static sheet *worst_sheet(sheet sheets[AFZ_GRADIENTS], bool cheap) {
    sheet *worst = NULL;
    for (sheet *s = sheets + AFZ_IN_DQ; s < sheets + AFZ_GRADIENTS; s++)
        if (is_tallied(s) && (!cheap || is_cheap(s)) &&
            (!worst || s->scan.worst.ratio > worst->scan.worst.ratio))
            worst = s;
    return worst;
}

/* Each gradient must be conclusive by itself: the many rows of one say nothing of another. */
static void sum_up(afz_result *result, const sheet sheets[AFZ_GRADIENTS]) {
    for (const sheet *s = sheets + AFZ_IN_DQ; s < sheets + AFZ_GRADIENTS; s++) {
        if (!is_tallied(s)) continue;
        result->gradient_worst[s->gradient] = s->scan.worst.ratio;
        afz_errors_merge(&result->gradient_errors, &s->scan.errors);
        const double share = (double)s->scan.inconclusive_rows / afz_max((double)s->scan.rows, 1);
        result->inconclusive = afz_max(share, result->inconclusive);
        if (share <= 0.5 || result->verdict != AFZ_PASS) continue;
        result->verdict = AFZ_INCONCLUSIVE;
        afz_append(result->detail, sizeof result->detail,
                   "in most rows of %s, half the exact gradient would be within the limit too",
                   afz_gradient_names[s->gradient]);
    }
}

static bool rule(afz_result *result, afz_grad_cell *first, void *got[AFZ_GRADIENTS],
                 const afz_exam *exam, afz_error *error) {
    const afz_problem *p = &exam->problem;
    afz_grad_terms terms;
    afz_grad_cell *cells[AFZ_GRADIENTS];
    afz_grad_terms_make(&terms, p, &exam->terms);
    afz_cells_place(cells, first, p);
    sheet sheets[AFZ_GRADIENTS] = {{0}};
    for (int g = AFZ_IN_DQ; g < AFZ_GRADIENTS; g++) {
        sheets[g] = (sheet){p,
                            &terms.of[g].terms,
                            cells[g],
                            got[g],
                            (int)afz_gradient_tensor(p, g)->dtype,
                            .gradient = g};
        if (got[g] && !tally(&sheets[g], error)) return false;
    }
    sheet *worst = worst_sheet(sheets, false);
    if (!worst) return true;
    sheet *asked = worst->scan.worst.ratio > 1 ? worst : worst_sheet(sheets, true);
    if (asked && !consult_mpfr(asked, &terms, exam, error)) return false;
    if (asked && asked->scan.worst.ratio > 1) worst = asked;
    sum_up(result, sheets);
    if (worst->scan.worst.ratio <= result->worst) return true;
    result->worst = worst->scan.worst.ratio;
    result->witness = witness_of(worst, &worst->scan.worst);
    if (result->worst <= 1) return true;
    afz_fail_on_witness(result);
    return draw_map(&result->map, worst, error);
}

#ifdef AFZ_HAVE_CUDA
static bool rule_on_copies(afz_result *result, afz_grad_cell *cells, void *got[AFZ_GRADIENTS],
                           const afz_exam *exam, afz_error *error) {
    void *copies[AFZ_GRADIENTS] = {NULL};
    bool ok = true;
    for (int g = AFZ_IN_DQ; ok && g < AFZ_GRADIENTS; g++) {
        if (!got[g]) continue;
        const size_t bytes = (size_t)afz_tensor_bytes(afz_gradient_tensor(&exam->problem, g));
        copies[g] = malloc(bytes);
        ok = copies[g] ? afz_grad_download(copies[g], got[g], bytes, exam->stream, error)
                       : afz_fail(error, "out of memory for the kernel's gradients");
    }
    ok = ok && rule(result, cells, copies, exam, error);
    for (int g = AFZ_IN_DQ; g < AFZ_GRADIENTS; g++) free(copies[g]);
    return ok;
}
#endif

bool afz_judge_gradients(afz_result *result, const afz_exam *exam, afz_grad_cell **kept,
                         afz_error *error) {
    void *got[AFZ_GRADIENTS] = {NULL};
    bool given = false;
    for (int g = AFZ_IN_DQ; g < AFZ_GRADIENTS; g++)
        given |= (got[g] = afz_gradient_tensor(&exam->problem, g)->data) != NULL;
    if (!given || result->verdict == AFZ_FAIL || result->verdict == AFZ_DECLINED) return true;
    afz_grad_cell *cells[AFZ_GRADIENTS] = {*kept};
    if (!*kept && !afz_gradients_bound(cells, exam, error)) {
        free(cells[0]);
        return false;
    }
    *kept = cells[0];
#ifdef AFZ_HAVE_CUDA
    if (exam->tier == AFZ_TIER_GPU) return rule_on_copies(result, *kept, got, exam, error);
#endif
    return rule(result, *kept, got, exam, error);
}
