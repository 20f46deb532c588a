/* Gives a case that fails only by chance more chances to. */
#ifndef AFZ_FUZZ_TRIAGE_RACE_H
#define AFZ_FUZZ_TRIAGE_RACE_H

#include "fuzz/cost.h"

#define AFZ_RACE_BUDGET 0.25 /* for one trial's repeats, in the seconds of afz_case_cost */

/* Gives the case as many repeats as a search for a race can afford. */
void afz_case_add_repeats(afz_case *c, const afz_machine *machine);

/* Adds heads, and then batch entries, until they outnumber a GPU's processors, as far as the domain
 * and the budget allow. Returns whether it added any; if so, it has set the repeats anew. */
bool afz_case_crowd(afz_case *c, const afz_domain *domain, const afz_machine *machine);

#endif
