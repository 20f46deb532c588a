/* The outputs on which a meaning is named. Many meanings fit a smallest case, so it is made richer
 * while it still fails, and is then run on other values and with each of its numbers moved. */
#ifndef AFZ_FUZZ_TRIAGE_EVIDENCE_H
#define AFZ_FUZZ_TRIAGE_EVIDENCE_H

#include "core/case_file.h"
#include "fuzz/triage/lab.h"

typedef struct afz_evidence {
    afz_specimens specimens; /* the first is the case itself */
    afz_specimens earlier;   /* of the calls that a failure needs before it */
    afz_case rich;           /* the richest form of the case that fails */
} afz_evidence;

/* `evidence` starts as zero. Returns whether the last call's outputs could be had, and fail. No
 * variation has a feature that the case has not, as that might lead to another fault. */
bool afz_evidence_gather(afz_evidence *evidence, afz_lab *lab, const afz_calls *calls);
void afz_evidence_free(afz_evidence *evidence);

#endif
