/* A kernel's output for one case, on the host, with all that is needed to judge it anew. */
#ifndef AFZ_ORACLE_MEANINGS_EXHIBIT_H
#define AFZ_ORACLE_MEANINGS_EXHIBIT_H

#include "oracle/oracle.h"

typedef struct afz_buffer {
    char *at;
    int64_t bytes;
} afz_buffer;

typedef struct afz_exhibit {
    afz_exam exam;     /* with the kernel's outputs, and all four optional arrays */
    afz_result result; /* under the kernel's own declarations */

    /* The inputs as the kernel found them: strided, packed and paged, with zeros around them. The
     * page table is dense, and the window inclusive. */
    afz_problem placed;
    afz_buffer buffers[AFZ_ROLES];
    const afz_problem *earlier; /* `placed` of an earlier call that the failure needs, or NULL */

    bool same_shape; /* only its values differ from those of a case that fails */
    bool extreme;    /* in its values, though ordinary ones fail too */
    bool plain;      /* no key's weight is lost among the others', and a row has several channels */
} afz_exhibit;

/* The element offset of a row of an input, by the problem's strides, pages and packing. */
int64_t afz_placed_row(const afz_problem *placed, int role, int64_t b, int64_t h, int64_t row);

/* Rows are numbered (b hq + h) nq + i. One past its entry's length is not judged, and not wrong. */
bool afz_exhibit_judges(const afz_exhibit *e, int64_t row);
bool afz_exhibit_is_wrong(const afz_exhibit *e, int64_t row);

/* The first wrong row from `row` on, or -1. */
int64_t afz_exhibit_next_wrong(const afz_exhibit *e, int64_t row);

/* Reads a row of the output, and after it the LSE, or 0 if there is none. */
void afz_exhibit_read(float got[AFZ_MAX_HEAD_SIZE + 1], const afz_exhibit *e, int64_t row);

static inline bool afz_exhibit_fails_backward(const afz_exhibit *e) {
    return e->result.verdict == AFZ_FAIL && e->result.witness.gradient;
}

static inline int64_t afz_exhibit_rows(const afz_exhibit *e) {
    return (int64_t)e->exam.problem.b * e->exam.problem.hq * e->exam.problem.nq;
}

#endif
