/* The verdict on one output: float64 for every element, and MPFR as the authority. */
#ifndef AFZ_ORACLE_ORACLE_H
#define AFZ_ORACLE_ORACLE_H

#include "core/result.h"
#include "oracle/terms.h"

AFZ_BEGIN_C

typedef enum afz_tier { AFZ_TIER_CPU, AFZ_TIER_GPU, AFZ_TIER_MPFR } afz_tier;

typedef struct afz_exam {
    /* In the form of afz_case_problem: no pages, no packing, channels of q, k, v and out
     * contiguous, any strides for mask and bias. A tensor is absent if its `data` is NULL; an
     * absent `out` or `lse` is not judged. All four arrays of lengths are set. Tensors are in the
     * GPU's memory, at multiples of 256 bytes, for AFZ_TIER_GPU, and else in the host's. What lies
     * past an entry's length may be anything. */
    afz_problem problem;
    afz_terms terms;
    afz_source source; /* the same inputs, for MPFR */
    afz_tier tier;
    uint64_t seed; /* picks the element that MPFR checks beside the worst */

    /* Borrowed, for AFZ_TIER_GPU: afz_gpu_scratch_size bytes on the device, and a cudaStream_t. */
    void *scratch, *stream;
    bool is_scanned; /* afz_judge_queue was called, and the stream has been waited for */

    /* Optional, contiguous, in the tensors' memory: [b, hq, nq, dv] and [b, hq, nq]. Rows past an
     * entry's length are left as they are. */
    double *exact, *limit, *exact_lse, *lse_limit;
} afz_exam;

/* Fills in a zeroed result's verdict, kind (limit, spread or nonfinite), worst, spread,
 * inconclusive, witness, errors, saw and detail. Declines a case that is outside the contract's
 * range. Fails, with no verdict, if the tiers disagree or memory runs out. */
bool afz_judge(afz_result *result, const afz_exam *exam, afz_error *error);

/* An element of a gradient. `own` bounds the error of `exact`. */
typedef struct afz_grad_cell {
    double exact, limit, own;
} afz_grad_cell;

/* afz_judge's last step, unless `result`, the forward pass's, has failed or been declined. A
 * gradient whose `data` is NULL is not judged. `*kept` is NULL, or what an earlier call on the same
 * inputs and terms left there; free it. For AFZ_TIER_GPU, the scratch memory has
 * afz_gradients_scratch_size more bytes; the host takes as many in any tier. */
bool afz_judge_gradients(afz_result *result, const afz_exam *exam, afz_grad_cell **kept,
                         afz_error *error);

/* The cells of each gradient that has a shape, on the host and with its strides; NULL for the
 * others. Free cells[0], whether or not this succeeds. */
bool afz_gradients_bound(afz_grad_cell *cells[AFZ_GRADIENTS], const afz_exam *exam,
                         afz_error *error);

size_t afz_gpu_scratch_size(const afz_problem *problem);
size_t afz_gradients_scratch_size(const afz_problem *problem);

AFZ_END_C
#endif
