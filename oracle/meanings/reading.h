/* One row of attention as a kernel might take it. A meaning changes a reading, and the row's limit
 * is then derived as for any other, by the kernel's own contract. */
#ifndef AFZ_ORACLE_MEANINGS_READING_H
#define AFZ_ORACLE_MEANINGS_READING_H

#include "oracle/limit.h"
#include "oracle/meanings/exhibit.h"

/* A key, as the row's query scores it. */
typedef struct afz_scored {
    afz_score score;    /* minus infinity if the key takes no part */
    afz_score uncapped; /* the scaled product */
    double gain;        /* on the key's weight in the numerator alone */
    bool hidden;        /* and takes part all the same */
} afz_scored;

typedef enum afz_tail { AFZ_TAIL_ZEROS, AFZ_TAIL_LAST_KEY, AFZ_TAIL_MEMORY } afz_tail;

typedef enum afz_cap_place {
    AFZ_CAP_IN_PLACE,
    AFZ_CAP_LAST,
    AFZ_CAP_BEFORE_SCALE,
    AFZ_CAP_BEFORE_K_DESCALE,
    AFZ_CAP_BEFORE_DESCALES
} afz_cap_place;

/* What a meaning foresees of a row in place of its values. */
typedef enum afz_fate {
    AFZ_COMPUTED,
    AFZ_ANYTHING,
    AFZ_MAYBE_NONFINITE, /* or else right */
    AFZ_SURELY_NONFINITE,
    AFZ_SURELY_LOST /* zeros, or not finite */
} afz_fate;

/* What can be multiplied by mistake. */
enum {
    AFZ_ON_SCALE,
    AFZ_ON_CAP,
    AFZ_ON_BIAS,
    AFZ_ON_SLOPE,
    AFZ_ON_SINK,
    AFZ_ON_OUTPUT,
    AFZ_FACTORS
};

/* What can go wrong in the backward pass alone. */
typedef struct afz_slips {
    int64_t row_of_d; /* whose dO . out this row takes for D; -1 to take zero */
    double lse_factor;
    double gain[AFZ_GRADIENTS]; /* on what the row adds to each */
    bool no_cap_slope, bias_has_cap_slope, bias_overwritten;
} afz_slips;

/* Every field is as the problem says until a meaning changes it. */
typedef struct afz_reading {
    const afz_exhibit *exhibit;
    double x, y;    /* the meaning's parameters */
    int64_t option; /* of a meaning that lets each row choose */
    int64_t row, b, h, i, nq, nk;

    /* Where the inputs are found. */
    afz_problem p;
    int64_t entry[AFZ_ROLES], head[AFZ_ROLES];
    uint32_t wrapped;            /* a bit for each role whose byte offsets wrap at 4 GiB */
    int64_t lookup_keys;         /* the page table is read once in so many keys */
    int64_t first_page;          /* from which pages are taken in order; -1 to go by the table */
    int64_t stale_page, instead; /* this one of the entry's pages is read from that of the pool */
    int64_t stored;              /* from this key on, rows of K and V are as `tail` says */
    afz_tail tail;

    /* Which keys take part. Those in [hidden_lo, hidden_hi) do even if they are hidden. */
    afz_sight sight;
    int64_t hidden_lo, hidden_hi;
    double hidden_score;
    bool hidden_adds; /* it is added to the score, and does not replace it */

    afz_cap_place cap_place;
    double factor[AFZ_FACTORS];
    double sink_count;
    double free_factor; /* the row may have any one factor within this one of 1, if it is over 1 */
    bool unnormalised, lse_lacks_peak, lse_lacks_sink;
    double lse_scale, empty_lse;
    afz_fate fate;
    afz_slips slips;

    /* Set by afz_reading_score. */
    afz_scored *pairs;
    int64_t count;
    double sink, v_descale;
} afz_reading;

void afz_reading_begin(afz_reading *r, const afz_exhibit *e, int64_t row);

/* How many pairs afz_reading_score makes. */
static inline int64_t afz_reading_span(const afz_reading *r) {
    return afz_imax(r->sight.hi, r->hidden_hi);
}

void afz_reading_score(afz_reading *r, afz_scored *pairs);

/* Reads the row of Q or dO. */
void afz_reading_query(float *out, const afz_reading *r, int role);

/* Reads key j's row of K or V. */
void afz_reading_key(float *out, const afz_reading *r, int role, int64_t j);

/* The largest score of keys [from, to), or minus infinity. */
double afz_reading_peak(const afz_reading *r, int64_t from, int64_t to);

typedef enum afz_accord {
    AFZ_MISFIT,
    AFZ_FITS,
    AFZ_TELLS /* it fits, and no output could fit both this and the declared meaning */
} afz_accord;

/* Holds the kernel's row against a scored reading. Adds its distance from it to `*distance`. */
afz_accord afz_reading_judge(const afz_reading *r, double *distance);

/* How far `got` is from `value` in channel c, or for c = dv in the LSE: a square, in units of what
 * rounding could do. For choosing among a meaning's parameters, never for a verdict. */
double afz_reading_distance(const afz_reading *r, int c, double got, double value);

#endif
