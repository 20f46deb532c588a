/* Takes one kernel's results into a run: writes each, and gives each failure its cause. */
#ifndef AFZ_FUZZ_TRIAGE_LEDGER_H
#define AFZ_FUZZ_TRIAGE_LEDGER_H

#include <signal.h>

#include "fuzz/triage/cause.h"
#include "fuzz/triage/explanation.h"
#include "fuzz/triage/known.h"
#include "runner/folder.h"
#include "runner/worker.h"

enum { AFZ_MAX_CAUSES = 128 };

/* The fields down to `interrupted` are set by the caller, and the rest start as zero. */
typedef struct afz_ledger {
    afz_folder *folder;
    const afz_subject *subject;
    const afz_domain *domain; /* that shrinking stays in; NULL to keep failing cases as they are */
    const afz_known *known;
    const char *replay_options; /* quoted, each after a space */
    const volatile sig_atomic_t *interrupted;

    int64_t trials, failures;
    int findings, cause_count; /* a finding has one cause for each of its faces */
    afz_cause causes[AFZ_MAX_CAUSES];
    afz_diagnosis diagnoses[AFZ_MAX_CAUSES];
    int idle_inquiries; /* since the last that gave a finding */
    int64_t known_passes[AFZ_MAX_KNOWN], known_failures[AFZ_MAX_KNOWN];
    bool known_is_slow[AFZ_MAX_KNOWN];
} afz_ledger;

/* `worker` has just given `result` for `c`. On a new failure it runs more trials there. */
bool afz_ledger_add(afz_ledger *ledger, afz_worker *worker, const afz_case *c,
                    const afz_result *result, afz_error *error);

/* Whether the case belongs to a known finding that has hung, or faulted a GPU, in this run. */
bool afz_ledger_expects_delay(const afz_ledger *ledger, const afz_case *c);

/* Flags the known findings whose cases were tried, and did not fail. */
bool afz_ledger_close(afz_ledger *ledger, afz_error *error);

/* A cause found so far whose needs the case meets, and that fails as `kind` does, or in any way for
 * AFZ_NO_KIND; or NULL. */
const afz_cause *afz_ledger_foresee(const afz_ledger *ledger, const afz_case *c, afz_kind kind);

#endif
