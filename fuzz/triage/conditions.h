/* States when a failure occurs, by varying its case. */
#ifndef AFZ_FUZZ_TRIAGE_CONDITIONS_H
#define AFZ_FUZZ_TRIAGE_CONDITIONS_H

#include "fuzz/triage/lab.h"

/* Appends, as in "only when nk % 64 != 0", what held of every variation that failed as `failure`
 * did, and without which several passed. `smallest` is another form of the case that fails. Appends
 * nothing if the case hardly ever fails with other seeds. */
void afz_conditions_describe(char *text, size_t size, afz_lab *lab, const afz_case *c,
                             const afz_case *smallest, const afz_result *failure, int most_trials);

#endif
