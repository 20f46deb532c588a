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

/* Gives the case as many repeats as a search for a race can afford. */
void afz_case_add_repeats(afz_case *c, const afz_machine *machine);

#endif
