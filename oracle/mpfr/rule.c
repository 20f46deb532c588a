/* Single elements, with their keys spread over threads. */
#include <omp.h>
#include <stdlib.h>

#include "oracle/mpfr/row.h"
#include "oracle/mpfr/tier.h"

enum {
    MOST_PARTS = 32,
    /* A key takes a microsecond or two. With few threads, only long rows repay waking them. */
    MANY_THREADS = 4,
    FEW_KEYS = 16,
    MANY_KEYS = 2048
};

static bool repays_threads(const afz_exact_row *rows, int count) {
    int keys = 0;
    for (int r = 0; r < count; r++) keys += rows[r].keys;
    return keys >= (omp_get_max_threads() >= MANY_THREADS ? FEW_KEYS : MANY_KEYS) &&
           mpfr_buildopt_tls_p();
}

/* Does `step` for this thread's share of all the rows' parts. */
static void share(void (*step)(afz_exact_row *, int), afz_exact_row *rows, int count, int thread,
                  int threads) {
    int turn = 0;
    for (int r = 0; r < count; r++)
        for (int part = 0; part < rows[r].part_count; part++)
            if (turn++ % threads == thread) step(&rows[r], part);
}

static void compute(afz_exact_row *rows, int count, int bits) {
    const bool scored = rows->bits > 0;
#pragma omp parallel if (repays_threads(rows, count))
    {
        const int thread = omp_get_thread_num(), threads = omp_get_num_threads();
        if (!scored) share(afz_exact_score, rows, count, thread, threads);
#pragma omp barrier
#pragma omp for
        for (int r = 0; r < count; r++) afz_exact_turn(&rows[r], bits);
        share(afz_exact_sum, rows, count, thread, threads);
    }
    for (int r = 0; r < count; r++) afz_exact_merge(&rows[r]);
}

bool afz_ball_decides(afz_element *e, const afz_ball *ball) {
    e->bound = ball->bound;
    if (e->ratio == INFINITY || (e->ratio == 0 && e->got != e->bound.exact)) return true;
    if (isinf(e->got)) return true;
    afz_real gap;
    mpfr_sub_d(afz_real_init(&gap, 53), ball->mid.x, e->got, MPFR_RNDZ);
    const double error = fabs(mpfr_get_d(gap.x, MPFR_RNDZ));
    e->ratio = error / (e->bound.limit + ball->radius);
    return e->ratio > 1 || error + ball->radius <= e->bound.limit;
}

static bool rate(afz_element *e, const afz_exact_row *row) {
    afz_ball ball;
    if (row->channels > 0) {
        afz_exact_out(&ball, row, 0);
        e->ratio = afz_out_ratio(&row->exam->terms, &ball.bound, e->got);
    } else {
        afz_exact_lse(&ball, row);
        e->ratio = afz_lse_ratio(&ball.bound, e->got);
    }
    return afz_ball_decides(e, &ball);
}

/* The limit is defined with the largest |v| in any channel, and one column's gives a smaller one.
 * That shows only where it caps the limit, or where all else in the limit underflows. */
static bool needs_all_of_v(const afz_element *e, const afz_exact_row *row) {
    if (row->channels == 0 || row->query.extent.keys == 0) return false;
    return e->ratio > 1 || e->bound.limit >= row->scaling.top;
}

static void read_all_of_v(afz_exact_row *row) {
    const afz_exam *exam = row->exam;
    afz_query *q = &row->query;
    float top = 0;
#pragma omp parallel for reduction(max : top) if (repays_threads(row, 1))
    for (int at = 0; at < row->keys; at++) {
        if (row->key[at].score.value == -INFINITY) continue;
        float v[AFZ_MAX_HEAD_SIZE];
        afz_source_read(v, &exam->source, AFZ_V, q->b, q->kv_head, row->key[at].j, 0,
                        exam->problem.dv);
        top = fmaxf(top, afz_largest_size(v, exam->problem.dv));
    }
    q->sums.top_v = top;
    row->scaling = afz_query_scaling(q, &exam->terms);
}

static bool decide(afz_element *e, afz_exact_row *row) {
    const bool decided = rate(e, row);
    if (!needs_all_of_v(e, row)) return decided;
    read_all_of_v(row);
    return rate(e, row);
}

static size_t lay_out(afz_exact_row *rows, int count, afz_arena arena) {
    for (int r = 0; r < count; r++) afz_exact_lay_out(&rows[r], &arena);
    return arena.used;
}

bool afz_mpfr_rule(afz_ruling *rulings, int count, const afz_exam *exam, int bits,
                   afz_error *error) {
    const int dv = exam->problem.dv;
    afz_exact_row rows[AFZ_MAX_RULINGS];
    if (count < 1 || count > AFZ_MAX_RULINGS)
        return afz_fail(error, "MPFR rules on 1 to %d elements at once", AFZ_MAX_RULINGS);
    for (int r = 0; r < count; r++) {
        const int64_t index = rulings[r].element.index;
        const int channel = (int)(index % (dv + 1));
        afz_exact_begin(&rows[r], exam, index / (dv + 1), channel, channel < dv, MOST_PARTS);
    }
    const size_t size = lay_out(rows, count, (afz_arena){0});
    char *memory = malloc(size);
    if (!memory) return afz_fail(error, "out of memory: MPFR needs %zu bytes", size);
    lay_out(rows, count, (afz_arena){.base = memory});
    compute(rows, count, bits);
    for (int r = 0; r < count; r++) {
        while (!decide(&rulings[r].element, &rows[r]) && 2 * rows[r].bits <= AFZ_LAST_BITS)
            compute(&rows[r], 1, 2 * rows[r].bits);
        rulings[r].row_is_empty = rows[r].query.extent.keys == 0;
        rulings[r].bits = rows[r].bits;
    }
    free(memory);
    return true;
}
