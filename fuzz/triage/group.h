/* Which of a kernel's causes a failure belongs to. Where failures are shrunk, that follows from
 * what they need, and then from their explanations; where they are not, from those alone. */
#ifndef AFZ_FUZZ_TRIAGE_GROUP_H
#define AFZ_FUZZ_TRIAGE_GROUP_H

#include "fuzz/triage/inquiry.h"

/* A cause that accounts for a failure as it stands, or NULL if it calls for an inquiry. */
const afz_cause *afz_group_failure(const afz_ledger *ledger, afz_lab *lab, const afz_case *c,
                                   const afz_result *result);

/* After the inquiry: the index of a cause that the finding is another face of. Or else -1, and then
 * the finding has its explanation, and a signature of its own. */
int afz_group_finding(afz_finding *finding, const afz_ledger *ledger, afz_lab *lab);

#endif
