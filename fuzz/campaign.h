/* One kernel's fuzz run. */
#ifndef AFZ_FUZZ_CAMPAIGN_H
#define AFZ_FUZZ_CAMPAIGN_H

#include "fuzz/shard.h"
#include "fuzz/triage/ledger.h"
#include "runner/turns.h"

typedef struct afz_campaign {
    afz_ledger *ledger; /* its domain is the one searched */
    afz_crew crew;
    uint64_t seed;
    int64_t runs;       /* 0 for no limit */
    double seconds;     /* likewise */
    const char *corpus; /* a folder, or NULL */
    afz_shard shard;    /* if there are others, it trades cases with them through the corpus */
    bool resume;        /* what the folder holds counts toward `runs`, and is not recorded again */
    bool unguided, stop_at_first;
    bool minimise; /* runs the corpus alone, and removes the cases that add no coverage */

    void (*on_progress)(const struct afz_campaign *campaign);

    /* Kept up to date for the caller. */
    int64_t done, covered, removed;
    afz_machine machine;
} afz_campaign;

/* With `runs`, the same seed, corpus and crew give the same run, unless it trades cases. */
bool afz_campaign_run(afz_campaign *campaign, afz_error *error);

#endif
