/* A contract, an architecture and a problem's formats, turned into the numbers of the limit. */
#ifndef AFZ_ORACLE_TERMS_H
#define AFZ_ORACLE_TERMS_H

#include "core/contract.h"
#include "core/profile.h"
#include "core/source.h"

AFZ_BEGIN_C

#define AFZ_U32 0x1p-24

/* An input that is not zero and is under `below` in size counts as `floor` in the limit's sums. */
typedef struct afz_floor {
    double below, floor;
} afz_floor;

typedef struct afz_terms {
    afz_floor q, k, v;

    /* Scores. */
    double dot;          /* error of a scaled score, over the scaled sum of |q_c k_c| */
    double score_tiny;   /* underflow of one rounding of a score */
    double cap_relative; /* error of a capped score, over its size */
    double added;        /* error of adding bias and ALiBi, over the sizes of what is added */
    double exp_error;
    bool alibi_by_key, fused_rescale;

    /* Weights. */
    double p_unit, p_tiny; /* rounding and underflow of P */
    double p_aligned;      /* 1 / p_unit if an adder counts a subnormal P as the least normal */
    double v_unit, v_tiny; /* and of V */
    bool normalised_p, rounded_sum;

    /* Sums over the keys. */
    double block_keys, block_error; /* the tensor cores'; block_error is 0 without them */
    double promote, rescale_keys;
    double rescale_error; /* of storing the accumulator again after a rescale */
    double accumulator_unit, partial_unit, sum_tiny, splits;

    /* What the profile's functions err by beyond their documented bounds; 0 in the shipped ones. */
    double ex2_excess, lg2_excess, rcp_excess;

    /* Past these sizes the contract does not hold, and a case is declined. */
    double max_score, max_dot, max_scaled_q, max_v, max_sum;

    /* The output. */
    afz_format out;
    bool out_saturates, out_lacks_infinity, flush;
    double lse_scale, empty_lse;
    bool empty_rows_any;

    double own; /* float64's error in a score, over the same score's slack */
    afz_facts facts;

    /* What the gradients' terms are made from: the contract as it applies here, and the borrowed
     * profile. */
    afz_contract contract;
    const afz_profile *profile;
} afz_terms;

void afz_terms_make(afz_terms *terms, const afz_problem *problem, const afz_contract *contract,
                    const afz_profile *profile, const afz_conventions *conventions,
                    const afz_facts *facts);

AFZ_END_C
#endif
