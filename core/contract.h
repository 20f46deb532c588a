/* What a kernel says about itself: where it rounds, and which meaning it gives to a case. */
#ifndef AFZ_CORE_CONTRACT_H
#define AFZ_CORE_CONTRACT_H

#include "core/dtype.h"

AFZ_BEGIN_C

enum { AFZ_PRESET_F32, AFZ_PRESET_FLASH, AFZ_PRESET_FLASH8 };

/* The words of docs/contracts.md. A format is -1, and a number 0, if its word is absent. */
typedef struct afz_contract {
    int preset;
    bool scaled_q, rounded_scores, tf32, tf32x3, rounded_sum, normalised_p, alibi_by_key;
    bool fused_rescale, tanh_approx, flush, lagging_max, by_format;
    int p, v, partials, accumulator;
    double poly_exp, p_scale, promote, promote_narrow, rescale_every, splits, max_score;
    bool grad_rounded_p, grad_partials;
    double grad_accumulator;
} afz_contract;

/* No words, or none that is a preset, mean `flash`. */
bool afz_contract_parse(afz_contract *contract, const char *words, afz_error *error);

/* The format that P is rounded to, for a Q in `dtype`. */
int afz_contract_p_dtype(const afz_contract *contract, int dtype);

/* The conventions of docs/kernels.md. All zero is the default. */
typedef struct afz_conventions {
    bool exclusive_window, lse_base2, empty_lse_positive, empty_rows_any, finite_tail;
    bool deterministic, batch_invariant;
    char domain[160]; /* the conventions that are case keys, as a domain's words */
} afz_conventions;

bool afz_conventions_parse(afz_conventions *conventions, const char *words, afz_error *error);

AFZ_END_C
#endif
