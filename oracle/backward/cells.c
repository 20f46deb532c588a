#include "oracle/backward/cells.h"

#include <stdlib.h>

#include "oracle/arena.h"
#include "oracle/backward/plan.h"

int64_t afz_cell_count(const afz_problem *p, int gradient) {
    const afz_tensor *t = afz_gradient_tensor(p, gradient);
    return afz_tensor_bytes(t) / afz_dtype_size((int)t->dtype);
}

static int64_t all_cells(const afz_problem *p) {
    int64_t count = 0;
    for (int gradient = AFZ_IN_DQ; gradient < AFZ_GRADIENTS; gradient++)
        count += afz_cell_count(p, gradient);
    return count;
}

void afz_cells_place(afz_grad_cell *cells[AFZ_GRADIENTS], afz_grad_cell *first,
                     const afz_problem *p) {
    cells[0] = first;
    for (int gradient = AFZ_IN_DQ; gradient < AFZ_GRADIENTS; gradient++) {
        cells[gradient] = afz_cell_count(p, gradient) ? first : NULL;
        first += afz_cell_count(p, gradient);
    }
}

/* All but the cells. */
static void lay_out(afz_grad_plan *plan, const afz_problem *p, afz_arena *arena) {
    const size_t rows = (size_t)p->b * p->hq * p->nq;
    AFZ_TAKE(arena, plan->exact, rows * p->dv);
    AFZ_TAKE(arena, plan->limit, rows * p->dv);
    AFZ_TAKE(arena, plan->exact_lse, rows);
    AFZ_TAKE(arena, plan->lse_limit, rows);
    AFZ_TAKE(arena, plan->rows, rows);
    AFZ_TAKE(arena, plan->wild, (size_t)p->b * p->hkv);
}

size_t afz_gradients_scratch_size(const afz_problem *problem) {
    if (!problem->grad_out.shape[0]) return 0;
    afz_grad_plan plan;
    afz_arena arena = {0};
    lay_out(&plan, problem, &arena);
    afz_arena_take(&arena, sizeof plan);
    afz_arena_take(&arena, all_cells(problem) * sizeof(afz_grad_cell));
    return arena.used;
}

/* Scans the forward pass again, for its exact values. */
static bool scan_forward(const afz_grad_plan *plan, const afz_exam *exam, afz_error *error) {
    afz_exam forward = *exam;
    forward.exact = plan->exact;
    forward.limit = plan->limit;
    forward.exact_lse = plan->exact_lse;
    forward.lse_limit = plan->lse_limit;
    forward.is_scanned = false;
    afz_scan unused;
    return afz_judge_scan(&unused, &forward, error);
}

static bool fill_on_host(afz_grad_cell *cells, afz_grad_plan *plan, const afz_exam *exam,
                         afz_error *error) {
    afz_arena arena = {0};
    lay_out(plan, &exam->problem, &arena);
    arena = (afz_arena){.base = malloc(arena.used)};
    if (!arena.base) return afz_fail(error, "out of memory for the oracle's gradients");
    lay_out(plan, &exam->problem, &arena);
    afz_cells_place(plan->cells, cells, &exam->problem);
    plan->cells_end = cells + all_cells(&exam->problem);
    const bool ok = scan_forward(plan, exam, error) &&
                    (exam->tier == AFZ_TIER_CPU ? afz_grad_fill_cpu(plan, error)
                                                : afz_grad_fill_mpfr(plan, exam, error));
    free(arena.base);
    return ok;
}

#ifdef AFZ_HAVE_CUDA
static bool fill_on_gpu(afz_grad_cell *cells, afz_grad_plan *plan, const afz_exam *exam,
                        afz_error *error) {
    const afz_problem *p = &exam->problem;
    afz_arena arena = {(char *)exam->scratch + afz_gpu_scratch_size(p), 0};
    lay_out(plan, p, &arena);
    afz_grad_plan *room = afz_arena_take(&arena, sizeof *room);
    afz_cells_place(plan->cells, afz_arena_take(&arena, 0), p);
    plan->cells_end = plan->cells[0] + all_cells(p);
    return scan_forward(plan, exam, error) &&
           afz_grad_fill_gpu(cells, plan, room, exam->stream, error);
}
#endif

bool afz_gradients_bound(afz_grad_cell *cells[AFZ_GRADIENTS], const afz_exam *exam,
                         afz_error *error) {
    const size_t count = (size_t)all_cells(&exam->problem);
    afz_grad_cell *all =
        exam->tier == AFZ_TIER_GPU ? malloc(count * sizeof *all) : calloc(count, sizeof *all);
    cells[0] = NULL;
    if (!all) return afz_fail(error, "out of memory for the oracle's gradients");
    afz_cells_place(cells, all, &exam->problem);
    afz_grad_plan plan = {.problem = exam->problem};
    afz_grad_terms_make(&plan.terms, &exam->problem, &exam->terms);
#ifdef AFZ_HAVE_CUDA
    if (exam->tier == AFZ_TIER_GPU) return fill_on_gpu(all, &plan, exam, error);
#endif
    return fill_on_host(all, &plan, exam, error);
}
