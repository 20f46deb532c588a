/* Which contract a kernel's outputs meet. */
#ifndef AFZ_FUZZ_TRIAGE_ROUNDING_H
#define AFZ_FUZZ_TRIAGE_ROUNDING_H

#include "fuzz/triage/lab.h"

typedef struct afz_remedy {
    const char *word; /* that was added, or dropped; NULL if no one change clears the specimens */
    const char *means;
    bool dropped;
    bool backward;     /* it is an allowance of the backward pass */
    bool in_numerator; /* it leaves the denominator alone */
    char contract[sizeof((afz_declared *)0)->contract];
} afz_remedy;

/* Adds cases in one format, each of which shows some roundings and cannot show others. */
void afz_rounding_probe(afz_specimens *specimens, afz_lab *lab, int dtype, bool gradients);

/* The tightest change of one word to the kernel's contract under which no specimen fails. Like the
 * next function, it reorders them. */
void afz_rounding_remedy(afz_remedy *remedy, afz_specimens *specimens, afz_lab *lab);

/* The tightest contract under which none fails. If there is none, returns a specimen in its way. */
const afz_specimen *afz_rounding_tightest(char *contract, size_t size, afz_specimens *specimens,
                                          afz_lab *lab);

/* Whether the specimen is judged under a contract, and does not fail. */
bool afz_rounding_clears(afz_lab *lab, const afz_specimen *specimen, const char *contract);

#endif
