/* What a tier reports after going over every element. */
#ifndef AFZ_ORACLE_SCAN_H
#define AFZ_ORACLE_SCAN_H

#include "oracle/limit.h"
#include "oracle/oracle.h"

AFZ_BEGIN_C

/* An element of the output or the LSE. `index` is ((b hq + h) nq + i) (dv + 1) + c, where c = dv
 * stands for the LSE. */
typedef struct afz_element {
    int64_t index; /* -1 if there is none */
    double got, ratio;
    afz_bound bound;
} afz_element;

typedef struct afz_scan {
    afz_element worst;  /* by ratio; of equals, the one with the least index */
    afz_element sample; /* the one that the caller asked for */
    afz_errors errors;  /* of the output alone */
    uint64_t rows, inconclusive_rows;
    uint64_t spread_count; /* elements with sigma > 0 */
    double spread_squares; /* the sum of (error / sigma)^2; an excused overflow adds 0 */
    uint32_t saw;

    /* For the contract's range, over visible keys: the largest |m|, |q . k| as stored,
     * |scale q| and |v| descaled, and the largest count of a row's keys times its top_v: until
     * the row's maximum is met, every P may be 1. Each may be rounded up a little, and top_v may
     * count keys that are masked. */
    double top_score, top_dot, top_scaled_q, top_v, top_sum;
} afz_scan;

/* `sample` is the index of an element inside its entry's length, or -1. Neither stores more than
 * a bounded number of rows of scores, and both skip tiles outside every row's sight. */
bool afz_scan_cpu(afz_scan *scan, const afz_exam *exam, int64_t sample, afz_error *error);
bool afz_scan_gpu(afz_scan *scan, const afz_exam *exam, int64_t sample, afz_error *error);
bool afz_scan_gpu_queue(const afz_exam *exam, int64_t sample, afz_error *error);

/* Queues the scan of an exam for AFZ_TIER_GPU, and does not wait for it. */
bool afz_judge_queue(const afz_exam *exam, afz_error *error);

/* afz_judge's two halves. The second does not touch the GPU, or the outputs. */
bool afz_judge_scan(afz_scan *scan, const afz_exam *exam, afz_error *error);
bool afz_judge_rule(afz_result *result, const afz_exam *exam, const afz_scan *scan,
                    afz_error *error);

/* Fails, naming the element, unless the scan and MPFR have one value and one verdict for it. */
bool afz_tiers_agree(const afz_witness *witness, const afz_element *scanned,
                     const afz_element *ruled, afz_error *error);

/* Makes the result a failure that its witness explains. */
void afz_fail_on_witness(afz_result *result);

/* Whether the case will be neither declined nor failed, unless MPFR finds what the scan did not. */
bool afz_scan_looks_sound(const afz_scan *scan, const afz_exam *exam);

/* Whether an element keeps its row from being inconclusive. A row is inconclusive if no element
 * tells, and either some exact value in it is not zero or its weights are loose. */
AFZ_INLINE bool afz_bound_tells(const afz_bound *b) {
    return fabs(b->exact) / 2 > b->limit;
}

/* Whether the contract lets the denominator of a row with a key be halved. */
AFZ_INLINE bool afz_weights_are_loose(const afz_scaling *s) {
    return s->gain >= 2;
}

AFZ_END_C
#endif
