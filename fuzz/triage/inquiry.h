/* The trials that follow a new failure: can it be repeated, how small can it be, what does it need.
 */
#ifndef AFZ_FUZZ_TRIAGE_INQUIRY_H
#define AFZ_FUZZ_TRIAGE_INQUIRY_H

#include "fuzz/triage/ledger.h"

typedef struct afz_finding {
    afz_calls calls;
    afz_result result; /* of the last call */
    afz_cause cause;
    afz_explanation explanation; /* which the inquiry leaves alone */
} afz_finding;

/* `finding->result` is the failure that the lab's worker has just given. */
void afz_inquire(afz_finding *finding, const afz_ledger *ledger, afz_lab *lab);

/* A few blocks of a GPU may come in one order for as long as a process lasts, and then no number of
 * repeats shows their race. So such a finding gets more blocks, if it fails with them too. */
void afz_finding_crowd(afz_finding *finding, const afz_ledger *ledger, afz_lab *lab);

#endif
