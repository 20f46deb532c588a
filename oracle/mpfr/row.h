/* Some channels of one row, and its LSE, as midpoints and radii.
 *
 * The keys in sight are cut into parts. In order: afz_exact_begin and afz_exact_lay_out;
 * afz_exact_score for every part; afz_exact_turn; afz_exact_sum for every part; afz_exact_merge;
 * then the results. The steps from afz_exact_turn on can be repeated with more bits. Parts can run
 * in different threads. Inputs are read through the exam's `source` alone.
 */
#ifndef AFZ_ORACLE_MPFR_ROW_H
#define AFZ_ORACLE_MPFR_ROW_H

#include "oracle/arena.h"
#include "oracle/mpfr/dot.h"
#include "oracle/query.h"

typedef struct afz_exact_key {
    afz_dot dot;
    afz_score score; /* as a double; minus infinity if the key is not visible */
    double size;     /* the sum of the sizes of the score's terms */
    float bias;
    int32_t j;
} afz_exact_key;

typedef struct afz_exact_column {
    afz_real value; /* the sum of P v */
    double mass;    /* of P |v| */
    afz_column_sums sums;
} afz_exact_column;

typedef struct afz_exact_part {
    afz_query query; /* with this part's share of the extent and the sums */
    double top_size; /* the largest `size` of a key */
    afz_real total;  /* the sum of P */
    afz_exact_column *columns;
} afz_exact_part;

typedef struct afz_exact_row {
    const afz_exam *exam;
    afz_query query;
    int first_channel, channels;
    int keys, part_count;
    int bits;
    afz_real factor, origin; /* P is exp(score - origin) */
    afz_row_sums begun;      /* the sink's share of the sums */

    float *q;
    double *q_size;
    afz_exact_key *key;
    afz_exact_part *parts; /* once they are merged, the first holds the whole row's sums */
    afz_scaling scaling;
} afz_exact_row;

/* The true value is within `radius` of `mid`. `bound.exact` is the double nearest to `mid`, and the
 * true value is within `bound.own` of that. */
typedef struct afz_ball {
    afz_real mid;
    double radius;
    afz_bound bound;
} afz_ball;

/* The row is cut into at most `most_parts`. */
void afz_exact_begin(afz_exact_row *row, const afz_exam *exam, int64_t number, int first_channel,
                     int channels, int most_parts);

/* Takes the row's arrays from `arena`, and if that is real memory, reads the query. */
void afz_exact_lay_out(afz_exact_row *row, afz_arena *arena);

void afz_exact_score(afz_exact_row *row, int part);
void afz_exact_turn(afz_exact_row *row, int bits);
void afz_exact_sum(afz_exact_row *row, int part);
void afz_exact_merge(afz_exact_row *row);

/* All of those steps, for a row of one part. */
void afz_exact_whole(afz_exact_row *row, int bits);

/* `column` counts from the row's first channel. */
void afz_exact_out(afz_ball *ball, const afz_exact_row *row, int column);
void afz_exact_lse(afz_ball *ball, const afz_exact_row *row);

/* Sets `bound.exact` and `bound.own` from the midpoint and the radius. */
void afz_ball_round(afz_ball *ball);

/* Gives the element the ball's bound, and a ratio that is above 1 only if the whole ball is over
 * the limit. Requires its ratio by that bound alone. Returns whether the ball lies on one side. */
bool afz_ball_decides(afz_element *element, const afz_ball *ball);

/* For the steps' own use, and the gradients'. */

double afz_exact_mass(const double *q_size, const float *k, int d, afz_floor floor);

/* exp(score - origin). */
void afz_exact_weight(afz_real *weight, const afz_exact_row *row, mpfr_srcptr score);

static inline int afz_exact_part_start(const afz_exact_row *row, int part) {
    return (int)((int64_t)row->keys * part / row->part_count);
}

/* A key's double score is off by at most this share of its `size`: some ten roundings, and a
 * hundred ulps to spare for the C library's tanh. It only decides which keys are negligible. */
#define AFZ_ROUGH_ERROR 0x1p-45

/* Sets `score` to within 2^-(bits + 1). */
void afz_exact_key_score(afz_real *score, const afz_exact_row *row, const afz_exact_key *key);

#endif
