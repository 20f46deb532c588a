/* What a run that is resumed already holds of one kernel. */
#ifndef AFZ_FUZZ_PAST_H
#define AFZ_FUZZ_PAST_H

#include "fuzz/seen.h"
#include "fuzz/triage/ledger.h"

/* A failure that was being shrunk when the run ended. */
typedef struct afz_unexamined {
    afz_case c;
    int64_t offset;    /* of its line */
    bool shrunk;       /* part of the way; the case that the search tried has a line too */
    char finding[256]; /* its file, or empty */
} afz_unexamined;

/* All zero is a run that has just begun. */
typedef struct afz_past {
    afz_seen cases;
    int64_t count; /* of those that the search had tried: shrunk ones are not */
    afz_unexamined *unexamined;
    int unexamined_count;
} afz_past;

/* Gives the ledger its causes back. The caller is to run the unexamined failures again. */
bool afz_past_recall(afz_past *past, afz_ledger *ledger, afz_error *error);

/* Takes its line and file out. That waits for the new result, as the run may be killed again. */
bool afz_past_withdraw(afz_past *past, const afz_unexamined *failure, afz_folder *folder,
                       afz_error *error);

bool afz_past_has(const afz_past *past, const afz_case *c);
void afz_past_free(afz_past *past);

#endif
