/* Keeps a search away from cases whose outcome it can foresee. */
#ifndef AFZ_FUZZ_STEER_H
#define AFZ_FUZZ_STEER_H

#include "fuzz/proposer.h"
#include "fuzz/refusals.h"
#include "fuzz/triage/ledger.h"

typedef struct afz_helm {
    const afz_ledger *ledger;
    const afz_machine *machine;
    afz_random random;
    afz_proposer spare; /* for cases in place of those that are known to hang */
    afz_refusals refusals;
} afz_helm;

/* Changes a case that is bound to be declined, or to meet a cause that has been found. */
void afz_steer(afz_case *c, afz_helm *helm);

#endif
