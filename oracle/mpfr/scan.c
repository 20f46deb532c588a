/* A whole case with MPFR alone, a row at a time. */
#include "oracle/mpfr/row.h"
#include "oracle/mpfr/tier.h"
#include "oracle/tally.h"

enum { THREADED_PAIRS = 1024 };

static void scan_row(afz_scan *scan, const afz_sweep *sweep, int64_t number, void *scratch) {
    const afz_problem *p = &sweep->exam->problem;
    if (number % p->nq >= p->host_q_lengths[number / p->nq / p->hq]) return;
    afz_arena arena = {.base = scratch};
    afz_row_bounds *bounds;
    AFZ_TAKE(&arena, bounds, 1);
    afz_exact_row row;
    afz_exact_begin(&row, sweep->exam, number, 0, p->dv, 1);
    afz_exact_lay_out(&row, &arena);
    afz_exact_whole(&row, AFZ_FIRST_BITS);
    afz_ball ball;
    for (int c = 0; c < p->dv; c++) {
        afz_exact_out(&ball, &row, c);
        afz_row_bounds_set(bounds, c, ball.bound);
    }
    afz_exact_lse(&ball, &row);
    bounds->lse = ball.bound;
    afz_tally_row(scan, sweep->exam, &row.query, bounds, sweep->sample);
}

bool afz_scan_mpfr(afz_scan *scan, const afz_exam *exam, int64_t sample, afz_error *error) {
    const afz_problem *p = &exam->problem;
    afz_exact_row longest = {.exam = exam, .channels = p->dv, .keys = p->nk, .part_count = 1};
    afz_arena arena = {0};
    afz_arena_take(&arena, sizeof(afz_row_bounds));
    afz_exact_lay_out(&longest, &arena);
    const int64_t rows = (int64_t)p->b * p->hq * p->nq;
    const afz_sweep sweep = {
        .exam = exam,
        .sample = sample,
        .units = rows,
        .threaded = (double)rows * p->nk >= THREADED_PAIRS && mpfr_buildopt_tls_p(),
        .scratch_size = arena.used,
        .scan_unit = scan_row,
    };
    return afz_sweep_run(scan, &sweep, error);
}
