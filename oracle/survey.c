#include "oracle/survey.h"

#include <stdlib.h>

#include "core/case.h"
#include "oracle/scan.h"

#define MOST_ELEMENTS 0x1p25

static int64_t rows_of(const afz_problem *p) {
    return (int64_t)p->b * p->hq * p->nq;
}

int64_t afz_survey_bytes(const afz_problem *problem) {
    const afz_problem *p = problem;
    if ((double)p->b * p->hq * p->nq * p->dv > MOST_ELEMENTS) return 0;
    return 2 * rows_of(p) * (p->dv + 1) * (int64_t)sizeof(double);
}

void afz_survey_attach(afz_exam *exam, double *memory) {
    const int64_t rows = rows_of(&exam->problem);
    const int64_t elements = rows * exam->problem.dv;
    exam->exact = memory;
    exam->limit = memory ? memory + elements : NULL;
    exam->exact_lse = memory ? memory + 2 * elements : NULL;
    exam->lse_limit = memory ? memory + 2 * elements + rows : NULL;
}

static double value_at(const afz_tensor *t, const int64_t index[4]) {
    return afz_value_load(t->data, (int)t->dtype,
                          afz_tensor_row(t, index[0], index[1], index[2]) + index[3]);
}

static void map_row(afz_map *map, const afz_exam *exam, bool in_lse, int64_t b, int64_t h,
                    int64_t i) {
    const afz_problem *p = &exam->problem;
    const int64_t row = (b * p->hq + h) * p->nq + i;
    double ratios[AFZ_MAX_HEAD_SIZE];
    if (in_lse)
        ratios[0] = afz_lse_ratio(
            &(afz_bound){.exact = exam->exact_lse[row], .limit = exam->lse_limit[row]},
            value_at(&p->lse, (int64_t[]){b, h, i, 0}));
    for (int64_t c = 0; !in_lse && c < p->dv; c++) {
        const afz_bound bound = {.exact = exam->exact[row * p->dv + c],
                                 .limit = exam->limit[row * p->dv + c]};
        ratios[c] = afz_out_ratio(&exam->terms, &bound, value_at(&p->out, (int64_t[]){b, h, i, c}));
    }
    afz_map_add(map, b, h, i, ratios);
}

static void map_tensor(afz_map *map, const afz_exam *exam, bool in_lse) {
    const afz_problem *p = &exam->problem;
    *map = in_lse ? (afz_map){"lse", .shape = {p->b, p->hq, p->nq, 1}}
                  : (afz_map){"out", .shape = {p->b, p->hq, p->nq, p->dv}};
    for (int64_t b = 0; b < p->b; b++)
        for (int64_t h = 0; h < p->hq; h++)
            for (int64_t i = 0; i < p->host_q_lengths[b]; i++) map_row(map, exam, in_lse, b, h, i);
}

void afz_survey_map(afz_result *result, const afz_exam *exam) {
    const afz_witness *w = &result->witness;
    if (!w->present || w->gradient) return;
    const double got = value_at(w->in_lse ? &exam->problem.lse : &exam->problem.out, w->index);
    if (got != w->got && !(isnan(got) && isnan(w->got))) return;
    map_tensor(&result->map, exam, false);
    if (w->in_lse && !result->map.over) map_tensor(&result->map, exam, true);
}

void afz_survey_host(afz_result *result, const afz_exam *exam) {
    const int64_t bytes = afz_survey_bytes(&exam->problem);
    double *memory = bytes ? malloc((size_t)bytes) : NULL;
    afz_exam surveyed = *exam;
    afz_survey_attach(&surveyed, memory);
    afz_scan scan;
    afz_error unused;
    if (memory && afz_scan_cpu(&scan, &surveyed, -1, &unused)) afz_survey_map(result, &surveyed);
    free(memory);
}
