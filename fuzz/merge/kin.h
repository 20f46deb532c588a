/* Which findings of several runs have one cause. No kernel runs: their records decide, by the rules
 * that group one run's failures. */
#ifndef AFZ_FUZZ_MERGE_KIN_H
#define AFZ_FUZZ_MERGE_KIN_H

#include "core/case_file.h"
#include "fuzz/triage/recall.h"

/* All failures of a kernel with one signature, and the best line that stands for them. */
typedef struct afz_strain {
    char *kernel, *signature;
    int source; /* the run that has the line, or -1 if no line stands for them */
    int64_t offset;
    afz_case c;
    int earlier_calls;
    afz_result result;
    afz_cause cause;
    bool has_needs;
    afz_said said;
    int head; /* the strain that stands for its cause, once they are grouped */
} afz_strain;

/* All zero is empty. */
typedef struct afz_kin {
    afz_strain *strains;
    int count;
} afz_kin;

/* `trial` is a failure that is not a known one. */
bool afz_kin_add(afz_kin *kin, const afz_trial_record *trial, int source, afz_error *error);
void afz_kin_group(afz_kin *kin);

/* The strain that stands for the cause of a failure; NULL if it was not added. */
const afz_strain *afz_kin_head(const afz_kin *kin, const afz_trial_record *trial);
void afz_kin_free(afz_kin *kin);

#endif
