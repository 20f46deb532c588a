/* The memory of a scan of gradients, and the steps that the float64 tier takes alike on the CPU and
 * on the GPU. Every array is linear in the lengths, but for the cells of a dense bias. */
#ifndef AFZ_ORACLE_BACKWARD_PLAN_H
#define AFZ_ORACLE_BACKWARD_PLAN_H

#include "core/generate.h"
#include "oracle/backward/limit.h"
#include "oracle/scan.h"

AFZ_BEGIN_C

typedef struct afz_grad_plan {
    afz_problem problem;
    afz_grad_terms terms;

    /* In the tensors' memory. The first four are the forward pass's, as in afz_exam. */
    double *exact, *limit, *exact_lse, *lse_limit;
    afz_grad_row *rows;                  /* [b, hq, nq] */
    int32_t *wild;                       /* [b, hkv]: some row's D has no bound */
    afz_grad_cell *cells[AFZ_GRADIENTS]; /* laid out as the gradient is; NULL if it is absent */
    afz_grad_cell *cells_end;            /* they follow each other, from the unused cells[0] on */
} afz_grad_plan;

/* Each tier sets every cell that is inside its entry's length, and all of the bias's. */
bool afz_grad_fill_cpu(const afz_grad_plan *plan, afz_error *error);
bool afz_grad_fill_mpfr(const afz_grad_plan *plan, const afz_exam *exam, afz_error *error);
/* The same, and copies the cells to the host. `room` is on the device, for a copy of the plan. */
bool afz_grad_fill_gpu(afz_grad_cell *host, const afz_grad_plan *plan, afz_grad_plan *room,
                       void *stream, afz_error *error);

bool afz_grad_download(void *host, const void *device, size_t bytes, void *stream,
                       afz_error *error);

/* Rules on the `got` of the element at `index`, reading inputs through the exam's source alone. A
 * ratio above 1 is certain. Requires that the scan's limit is finite. */
bool afz_grad_rule_mpfr(afz_element *element, const afz_grad_terms *terms, const afz_exam *exam,
                        int gradient, const int64_t index[4], afz_error *error);

/* The queries [first, end), by entry, head and position, that may add to the element at `index`. */
void afz_grad_queries(int64_t first[4], int64_t end[4], const afz_problem *problem, int gradient,
                      const int64_t index[4]);

AFZ_INLINE int64_t afz_plan_row(const afz_problem *p, int64_t b, int64_t h, int64_t i) {
    return (b * p->hq + h) * p->nq + i;
}

AFZ_INLINE double afz_tensor_at(const afz_tensor *t, int64_t b, int64_t h, int64_t i, int64_t c) {
    return afz_value_load(t->data, (int)t->dtype, afz_tensor_row(t, b, h, i) + c * t->stride[3]);
}

AFZ_INLINE void afz_plan_begin_row(const afz_grad_plan *plan, int b, int h, int i) {
    const afz_problem *p = &plan->problem;
    const afz_geometry geometry = afz_problem_geometry(p);
    const int64_t number = afz_plan_row(p, b, h, i), kv_head = h / (p->hq / p->hkv);
    afz_grad_row row;
    row.sight = afz_sight_of(&geometry, i, p->q_lengths[b], p->k_lengths[b]);
    row.factor = afz_tensor_scalar(&p->q_descale, b, kv_head, 1) *
                 afz_tensor_scalar(&p->k_descale, b, kv_head, 1) * p->scale;
    row.v_descale = afz_tensor_scalar(&p->v_descale, b, kv_head, 1);
    row.slope = afz_tensor_scalar(&p->alibi_slopes, 0, h, 0);
    afz_grad_row_begin(&row, &plan->terms, plan->exact_lse[number], plan->lse_limit[number],
                       p->k_lengths[b]);
    for (int c = 0; c < p->dv; c++) {
        const double dout = afz_tensor_at(&p->grad_out, b, h, i, c);
        afz_grad_row_add_dout(&row, &plan->terms, dout);
        afz_grad_row_add_channel(&row, &plan->terms, dout, plan->exact[number * p->dv + c],
                                 plan->limit[number * p->dv + c]);
    }
    plan->rows[number] = row;
}

/* Some queries of one head against some keys. Both stretches are inside the entry's lengths. */
typedef struct afz_patch {
    int b, h, i, queries, j, keys;
} afz_patch;

/* The patch of at most `side` by `side` pairs from query `i` and key `j` on. */
AFZ_INLINE afz_patch afz_patch_at(const afz_problem *p, int b, int h, int i, int j, int side) {
    const afz_patch patch = {b, h,
                             i, (int)afz_imin(side, p->q_lengths[b] - i),
                             j, (int)afz_imin(side, p->k_lengths[b] - j)};
    return patch;
}

/* False only if no query of the patch has a key of it in sight. No edge falls from one query to the
 * next, so a later query's first stretch lies in the first query's, or after its `lo`. */
AFZ_INLINE bool afz_patch_is_live(const afz_grad_plan *plan, const afz_patch *x) {
    if (x->queries <= 0 || x->keys <= 0) return false;
    const afz_grad_row *rows = plan->rows + afz_plan_row(&plan->problem, x->b, x->h, x->i);
    const afz_sight *first = &rows->sight;
    const int end = x->j + x->keys;
    return (x->j < rows[x->queries - 1].sight.hi && end > first->lo) ||
           (x->j < first->first_hi && end > first->first_lo);
}

AFZ_INLINE const afz_grad_row *afz_patch_row(const afz_grad_plan *plan, const afz_patch *x, int r) {
    return plan->rows + afz_plan_row(&plan->problem, x->b, x->h, x->i + r);
}

/* Returns whether query `r` of the patch sees key `c` of it, and if so sets `pair`. */
AFZ_INLINE bool afz_patch_pair(afz_pair *pair, const afz_grad_plan *plan, const afz_patch *x, int r,
                               int c, afz_pair_products products) {
    const afz_problem *p = &plan->problem;
    const int i = x->i + r, j = x->j + c;
    if (r >= x->queries || c >= x->keys) return false;
    const afz_grad_row *row = afz_patch_row(plan, x, r);
    if (!afz_sight_has(&row->sight, j)) return false;
    if (p->mask.data && afz_tensor_at(&p->mask, x->b, x->h, i, j) == 0) return false;
    const double bias = p->bias.data ? afz_tensor_at(&p->bias, x->b, x->h, i, j) : 0;
    if (bias == -INFINITY) return false;
    *pair = afz_pair_make(&plan->terms, p, row, products, bias, j);
    return true;
}

AFZ_INLINE afz_column_sums afz_plan_share(const afz_grad_plan *plan, const afz_grad_lane *lane,
                                          const afz_grad_row *row, const afz_pair *pair,
                                          int gradient) {
    return afz_grad_share(lane, afz_pair_weight(&plan->terms, &plan->problem, row, pair, gradient));
}

AFZ_INLINE afz_grad_lane afz_plan_lane(const afz_grad_plan *plan, int gradient, int b,
                                       int kv_head) {
    const afz_problem *p = &plan->problem;
    const afz_tensor *descale = gradient == AFZ_IN_DQ ? &p->k_descale : &p->q_descale;
    return afz_grad_lane_make(&plan->terms, p, gradient, afz_tensor_scalar(descale, b, kv_head, 1));
}

/* A row whose D has no bound may hold NaN, which a zero weight does not stop. So it leaves no limit
 * for its own elements, or for any key of its head. */
AFZ_INLINE bool afz_grad_row_is_wild(const afz_grad_row *row) {
    return !(row->d_error < INFINITY);
}

AFZ_INLINE void afz_plan_store(const afz_grad_plan *plan, int gradient, const int64_t index[4],
                               afz_bound bound) {
    const afz_tensor *t = afz_gradient_tensor(&plan->problem, gradient);
    const int64_t at = afz_tensor_row(t, index[0], index[1], index[2]) + index[3] * t->stride[3];
    const afz_grad_cell cell = {bound.exact, bound.limit, bound.own};
    plan->cells[gradient][at] = cell;
}

/* Ends an element of dQ, dK or dV. */
AFZ_INLINE void afz_plan_finish(const afz_grad_plan *plan, const afz_grad_lane *lane, int gradient,
                                const int64_t index[4], afz_column_sums sums) {
    const afz_problem *p = &plan->problem;
    const bool wild =
        gradient == AFZ_IN_DQ
            ? afz_grad_row_is_wild(plan->rows + afz_plan_row(p, index[0], index[1], index[2]))
            : plan->wild[index[0] * p->hkv + index[1]];
    if (wild) sums.worst = INFINITY;
    const bool fair = afz_grad_is_fair(&plan->terms, gradient, (int)index[3]);
    afz_plan_store(plan, gradient, index, afz_grad_bound(lane, sums, fair));
}

/* Up to `side` by `side` elements of the bias's gradient, and the pairs [first, end) that add to
 * them: all of an axis that is broadcast. */
typedef struct afz_bias_tile {
    int first[4], end[4], rows, columns;
} afz_bias_tile;

AFZ_INLINE int64_t afz_bias_tiles_along(const afz_tensor *t, int axis, int side) {
    return afz_ceil_div(afz_tensor_distinct(t, axis), axis < 2 ? 1 : side);
}

AFZ_INLINE int64_t afz_bias_tiles(const afz_tensor *t, int side) {
    int64_t count = 1;
    for (int axis = 0; axis < 4; axis++) count *= afz_bias_tiles_along(t, axis, side);
    return count;
}

AFZ_INLINE afz_bias_tile afz_bias_tile_at(const afz_tensor *t, int64_t number, int side) {
    afz_bias_tile tile;
    for (int axis = 3; axis >= 0; axis--) {
        const int64_t along = afz_bias_tiles_along(t, axis, side), step = axis < 2 ? 1 : side;
        const int64_t first = number % along * step;
        tile.first[axis] = (int)first;
        tile.end[axis] = (int)afz_imin(t->stride[axis] ? first + step : INT32_MAX, t->shape[axis]);
        number /= along;
    }
    tile.rows = t->stride[2] ? tile.end[2] - tile.first[2] : 1;
    tile.columns = t->stride[3] ? tile.end[3] - tile.first[3] : 1;
    return tile;
}

AFZ_INLINE void afz_plan_finish_bias(const afz_grad_plan *plan, const afz_grad_lane *lane,
                                     const afz_bias_tile *tile, int r, int c, double value,
                                     double worst) {
    const int64_t index[4] = {tile->first[0], tile->first[1], tile->first[2] + r,
                              tile->first[3] + c};
    const afz_column_sums sums = {value, worst, 0};
    afz_plan_store(plan, AFZ_IN_DBIAS, index, afz_grad_bound(lane, sums, false));
}

AFZ_INLINE void afz_plan_finish_sink(const afz_grad_plan *plan, int h) {
    const afz_problem *p = &plan->problem;
    const afz_grad_lane lane = afz_plan_lane(plan, AFZ_IN_DSINKS, 0, 0);
    afz_column_sums sums = {0, 0, 0};
    for (int b = 0; b < p->b; b++)
        for (int i = 0; i < p->q_lengths[b]; i++) {
            const afz_grad_row *row = plan->rows + afz_plan_row(p, b, h, i);
            const afz_pair pair = afz_pair_of_sink(row, afz_tensor_scalar(&p->sinks, 0, h, 0));
            const afz_column_sums share = afz_plan_share(plan, &lane, row, &pair, AFZ_IN_DSINKS);
            sums.value += share.value;
            sums.worst += share.worst;
        }
    const int64_t index[4] = {0, h, 0, 0};
    afz_plan_store(plan, AFZ_IN_DSINKS, index, afz_grad_bound(&lane, sums, false));
}

AFZ_END_C
#endif
