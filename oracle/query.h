/* One row of a problem, as both of the host's tiers see it. */
#ifndef AFZ_ORACLE_QUERY_H
#define AFZ_ORACLE_QUERY_H

#include "oracle/scan.h"

enum { AFZ_LEAD_KEYS = 64 }; /* see AFZ_SAW_EMPTY_LEAD and AFZ_SAW_LATE_MAX */

typedef struct afz_query {
    int32_t b, h, i, kv_head;
    int64_t number; /* (b hq + h) nq + i */
    afz_sight sight;
    int32_t early_end; /* the first AFZ_LEAD_KEYS keys in sight are before this one */
    double descale;    /* of Q times that of K, exactly */
    double factor;     /* that times the scale, rounded */
    double v_descale, slope;
    double sink; /* minus infinity if there is none */
    bool adds;   /* the problem has a bias or ALiBi */

    /* The first pass fills these in. */
    afz_extent extent;
    double early_peak, top_dot, top_q;
    bool has_lead;

    /* And the second these. */
    afz_row row;
    afz_row_sums sums;
    double least_p;
} afz_query;

/* Reads the row's scalars from `source`. Of `problem`'s tensors it only asks which are there. */
void afz_query_begin(afz_query *q, const afz_problem *problem, const afz_source *source,
                     int64_t number);

/* Reads the row of Q, with the sizes that its values count with, and sets `top_q`. */
void afz_query_read(float *row, double *sizes, afz_query *q, const afz_exam *exam,
                    const afz_source *source);

/* What is added to the scores of keys [first, first + count), which are inside the entry's length:
 * the bias or zero, and minus infinity where a key is not visible. `spare` has room for `count`.
 * Returns how many are visible. */
int afz_query_bias(float *bias, float *spare, const afz_query *q, const afz_problem *problem,
                   const afz_source *source, int32_t first, int count);

static inline double afz_query_alibi(const afz_query *q, bool is_signed, int32_t j) {
    return afz_alibi(q->slope, is_signed, j - q->sight.position);
}

/* Finite sizes are in the order of their bits, and a maximum of integers vectorises. */
static inline float afz_largest_size(const float *values, int64_t count) {
    int32_t largest = 0;
    for (int64_t c = 0; c < count; c++) {
        const int32_t bits = (int32_t)afz_float_bits_(fabsf(values[c]));
        largest = bits > largest ? bits : largest;
    }
    return afz_bits_float_(largest);
}

/* Ends the first pass: takes in the sink, makes `row`, and starts `sums`. */
void afz_query_turn(afz_query *q, const afz_terms *t);

/* These end the second pass. */
afz_scaling afz_query_scaling(const afz_query *q, const afz_terms *t);
afz_bound afz_query_lse(const afz_query *q, const afz_terms *t, const afz_scaling *scaling);

#endif
