/* Fuzzing one of a run's kernels, for the commands that do. */
#ifndef AFZ_CLI_SEARCH_H
#define AFZ_CLI_SEARCH_H

#include "cli/run.h"
#include "fuzz/campaign.h"

/* The seed of --seed, or a new one. */
uint64_t afz_search_seed(const afz_options *options);

/* The part of the kernel's domain that `words` leave. Fails if the machine can run no case of it.
 */
bool afz_search_narrow(afz_domain *domain, const afz_run *run, const afz_subject *subject,
                       const char *words, afz_error *error);

/* `plan` has the campaign's limits, seed and modes. `words` narrow the kernel's domain. */
bool afz_search(afz_run *run, const afz_subject *subject, const afz_campaign *plan,
                const char *words, afz_error *error);

#endif
