/* One query's part in the gradients, by MPFR: its D, and each key's weight with a radius. */
#ifndef AFZ_ORACLE_BACKWARD_EXACT_QUERY_H
#define AFZ_ORACLE_BACKWARD_EXACT_QUERY_H

#include "oracle/backward/limit.h"
#include "oracle/mpfr/row.h"

typedef struct afz_exact_query {
    const afz_grad_terms *terms;
    afz_exact_row exact;
    afz_grad_row row;
    float dout[AFZ_MAX_HEAD_SIZE];
    double dout_size[AFZ_MAX_HEAD_SIZE];
    afz_real d;
    double d_radius;
} afz_exact_query;

/* One visible key, or the sink, against the query. */
typedef struct afz_exact_term {
    float k[AFZ_MAX_HEAD_SIZE], v[AFZ_MAX_HEAD_SIZE];
    afz_pair pair;
    afz_real p, dp;
} afz_exact_term;

/* Zero, with so many more bits than the weights that 2^48 roundings of a sum do not count. */
static inline mpfr_ptr afz_real_wide(afz_real *r, int bits) {
    return afz_real_init(r, bits + 64);
}

/* Finds the row's weights, to `bits`. Returns its memory, to be freed, or NULL if there is none. */
void *afz_exact_query_begin(afz_exact_query *q, const afz_exam *exam, const afz_grad_terms *terms,
                            int64_t number, int bits);

/* Every gradient but dV needs it. `limit` is that of the row's output, or NULL if the output is
 * known not to overflow. */
void afz_exact_query_find_d(afz_exact_query *q, const double *limit);

void afz_exact_term_make(afz_exact_term *x, const afz_exact_query *q, const afz_exact_key *key);
void afz_exact_term_of_sink(afz_exact_term *x, const afz_exact_query *q);

/* Sets what the term adds to a gradient, over the operand, and returns its radius. */
double afz_exact_term_weight(afz_real *weight, const afz_exact_query *q, const afz_exact_term *x,
                             int gradient);

#endif
