#include "oracle/meanings/exhibit.h"

#include "core/generate.h"
#include "oracle/limit.h"

int64_t afz_placed_row(const afz_problem *placed, int role, int64_t b, int64_t h, int64_t row) {
    const bool keys = role == AFZ_K || role == AFZ_V;
    const int32_t *starts = keys ? placed->cu_seqlens_k : placed->cu_seqlens_q;
    if (keys && placed->page_size) {
        const int64_t page = afz_imin(row / placed->page_size, placed->page_table_stride - 1);
        b = placed->page_table[b * placed->page_table_stride + page];
        row %= placed->page_size;
    } else if (starts && afz_role_has_lines(role)) {
        row += starts[b];
    }
    return afz_tensor_row(afz_problem_tensor(placed, role), b, h, row);
}

void afz_exhibit_read(float got[AFZ_MAX_HEAD_SIZE + 1], const afz_exhibit *e, int64_t row) {
    const afz_problem *p = &e->exam.problem;
    afz_values_load(got, p->out.data, (int)p->out.dtype, row * p->dv, p->dv);
    got[p->dv] = p->lse.data ? ((const float *)p->lse.data)[row] : 0;
}

bool afz_exhibit_judges(const afz_exhibit *e, int64_t row) {
    const afz_problem *p = &e->exam.problem;
    return row % p->nq < p->host_q_lengths[row / p->nq / p->hq] &&
           e->exam.limit[row * p->dv] < INFINITY;
}

bool afz_exhibit_is_wrong(const afz_exhibit *e, int64_t row) {
    const afz_exam *x = &e->exam;
    const int dv = x->problem.dv;
    if (e->result.verdict != AFZ_FAIL || !afz_exhibit_judges(e, row)) return false;
    float got[AFZ_MAX_HEAD_SIZE + 1];
    afz_exhibit_read(got, e, row);
    for (int c = 0; c < dv; c++) {
        const afz_bound bound = {.exact = x->exact[row * dv + c], .limit = x->limit[row * dv + c]};
        if (afz_out_ratio(&x->terms, &bound, got[c]) > 1) return true;
    }
    const afz_bound lse = {.exact = x->exact_lse[row], .limit = x->lse_limit[row]};
    return x->problem.lse.data && afz_lse_ratio(&lse, got[dv]) > 1;
}

int64_t afz_exhibit_next_wrong(const afz_exhibit *e, int64_t row) {
    for (; e->result.verdict == AFZ_FAIL && row < afz_exhibit_rows(e); row++)
        if (afz_exhibit_is_wrong(e, row)) return row;
    return -1;
}
