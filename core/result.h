/* What one trial of one kernel on one case found. Plain data, so that it can cross a pipe. */
#ifndef AFZ_CORE_RESULT_H
#define AFZ_CORE_RESULT_H

#include <math.h>

#include "core/map.h"

AFZ_BEGIN_C

typedef enum afz_verdict {
    AFZ_PASS,
    AFZ_FAIL,
    AFZ_DECLINED,
    AFZ_INCONCLUSIVE,
    AFZ_VERDICTS
} afz_verdict;

typedef enum afz_kind {
    AFZ_NO_KIND,
    AFZ_LIMIT,
    AFZ_SPREAD,
    AFZ_NONFINITE,
    AFZ_UNWRITTEN,
    AFZ_OVERWRITE,
    AFZ_STALE,
    AFZ_UNSTABLE,
    AFZ_ERROR,
    AFZ_CRASH,
    AFZ_HANG,
    AFZ_KINDS
} afz_kind;

extern const char *const afz_verdict_names[AFZ_VERDICTS];
extern const char *const afz_kind_names[AFZ_KINDS];

/* What the oracle met, as bits. They steer the fuzzer. */
enum {
    AFZ_SAW_EMPTY_ROW = 1,  /* a row with no visible key */
    AFZ_SAW_EMPTY_LEAD = 2, /* a row with a visible key, but none among the first 64 */
    AFZ_SAW_UNDERFLOW = 4,  /* a weight too small for the format of P */
    AFZ_SAW_LATE_MAX = 8,   /* a row whose largest score is not among the first 64 in its sight */
    AFZ_SAW_LARGE = 16,     /* a row whose largest score is past +-88, where exp leaves float32 */
    AFZ_SAW_BLIND = 32,     /* an inconclusive row */
    AFZ_SAW_BITS = 6
};

enum { AFZ_BINS = 32, AFZ_ULP_BIN_OF_ONE = 4, AFZ_RATIO_BIN_OF_ONE = 20, AFZ_MAX_LAUNCHES = 8 };

/* The bin k with 2^(k - 1) < x 2^bin_of_one <= 2^k. The first bin also takes all that is smaller,
 * and the last all that is larger, and NaN. */
AFZ_INLINE int afz_bin_of(double x, int bin_of_one) {
    int64_t bits;
    memcpy(&bits, &x, sizeof bits);
    const int64_t ceiling = (((bits & INT64_MAX) - 1) >> 52) - 1022;
    return (int)afz_imin(afz_imax(ceiling + bin_of_one, 0), AFZ_BINS - 1);
}

/* The distribution of the output's errors. Two of them merge by adding, but for `largest`. An ulp
 * is the spacing of the output's format at the exact value. The sums leave out what is not finite.
 */
typedef struct afz_errors {
    uint64_t ulps[AFZ_BINS];   /* elements by |error| / ulp */
    uint64_t ratios[AFZ_BINS]; /* elements by |error| / limit */
    double error_squares, exact_squares;
    double outward, ulp_sum; /* error away from zero, and ulps: their quotient is the bias */
    double largest;          /* |error| */
} afz_errors;

typedef enum afz_gradient {
    AFZ_NO_GRADIENT,
    AFZ_IN_DQ,
    AFZ_IN_DK,
    AFZ_IN_DV,
    AFZ_IN_DBIAS,
    AFZ_IN_DSINKS,
    AFZ_GRADIENTS
} afz_gradient;

extern const char *const afz_gradient_names[AFZ_GRADIENTS];

/* The element with the worst error over its limit, as MPFR has it. It is in the output, unless it
 * is in the LSE or a gradient. */
typedef struct afz_witness {
    bool present, in_lse, row_is_empty;
    /* Batch entry, head, position, and channel or key. The LSE uses the first three, and the sinks'
     * gradient the head alone. */
    int64_t index[4];
    double got, exact, limit;
    afz_gradient gradient;
} afz_witness;

typedef struct afz_element_name {
    char text[96];
} afz_element_name;

const char *afz_witness_tensor(const afz_witness *witness);

/* As in "out[0,2,5,3]", "lse[0,2,5]", "dk[0,1,77,3]" or "dsinks[2]". */
afz_element_name afz_witness_name(const afz_witness *witness);

typedef struct afz_timing {
    int64_t samples; /* 0 if the trial was not timed */
    double median_us;
    double noise; /* the interquartile range over the median */
    double flops, bytes;
    bool graph, cold; /* replayed from a CUDA graph; rotated through more than the cache holds */
} afz_timing;

typedef struct afz_result {
    afz_verdict verdict;
    afz_kind kind;
    double worst;                /* the largest error over its limit; may be infinite */
    double spread, spread_limit; /* root mean square of error / sigma; 0 without fair signs */
    double inconclusive;         /* the share of rows */
    afz_witness witness;
    afz_errors errors;
    afz_timing timing;
    uint32_t saw;
    uint32_t launches[AFZ_MAX_LAUNCHES]; /* hashes of GPU launches' names and shapes, then 0 */
    char detail[240];                    /* why it failed or was declined, in one line */
    afz_map map;                         /* of a tensor with a wrong value */

    /* Only where gradients were asked for. `worst` covers them too. */
    double gradient_worst[AFZ_GRADIENTS]; /* of each; 0 if it was not judged */
    afz_errors gradient_errors;           /* of all together */
    afz_timing backward;                  /* of the backward pass alone */
} afz_result;

/* Sets the verdict, the kind and the detail, and leaves the rest. */
AFZ_PRINTF(3) void afz_result_fail(afz_result *result, afz_kind kind, const char *format, ...);
AFZ_PRINTF(2) void afz_result_decline(afz_result *result, const char *format, ...);

void afz_errors_merge(afz_errors *total, const afz_errors *part);

AFZ_END_C
#endif
