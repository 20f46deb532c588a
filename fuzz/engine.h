/* libFuzzer, as a source of cases. Its driver never returns and ends its process with statuses of
 * its own, so it runs in a child, which hands over each case and waits for its coverage. */
#ifndef AFZ_FUZZ_ENGINE_H
#define AFZ_FUZZ_ENGINE_H

#include <sys/types.h>

#include "fuzz/corpus.h"
#include "fuzz/coverage.h"
#include "fuzz/proposer.h"

enum { AFZ_PROPOSED = -1, AFZ_OFFERED = -2 };

typedef struct afz_proposal {
    afz_case c;
    int origin; /* its index in the corpus, or one of the above */
} afz_proposal;

typedef struct afz_engine {
    afz_proposer proposer;
    const afz_corpus *corpus; /* its cases next, next + step, ... come first */
    int next, step;
    afz_case offer;
    bool has_offer;
    pid_t pid; /* 0 if it is not guided */
    int socket;
} afz_engine;

/* Until this is called, cases come from the corpus and the seed alone. */
bool afz_engine_guide(afz_engine *engine, afz_error *error);

/* Each case's coverage must be given, in order, and before the case after the next is asked for.
 * An `offer`, if it is not NULL, is to be one of the next cases, and libFuzzer may build on it. */
bool afz_engine_next(afz_proposal *proposal, afz_engine *engine, afz_error *error);
void afz_engine_learn(afz_engine *engine, const afz_coverage *coverage, const afz_case *offer);

void afz_engine_stop(afz_engine *engine);

#endif
