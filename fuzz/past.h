/* What a run that is resumed already holds of one kernel. */
#ifndef AFZ_FUZZ_PAST_H
#define AFZ_FUZZ_PAST_H

#include "fuzz/seen.h"
#include "fuzz/triage/ledger.h"

/* All zero is a run that has just begun. */
typedef struct afz_past {
    afz_seen cases;
    int64_t count;        /* of those that the search had tried: shrunk ones are not */
    afz_case *unexamined; /* failures that were being shrunk when the run ended */
    int unexamined_count;
} afz_past;

/* Gives the ledger its causes back. Takes the unexamined failures out of the run's folder, so the
 * caller must run them again. */
bool afz_past_recall(afz_past *past, afz_ledger *ledger, afz_error *error);

void afz_past_note(afz_past *past, const afz_case *c);
bool afz_past_has(const afz_past *past, const afz_case *c);
void afz_past_free(afz_past *past);

#endif
