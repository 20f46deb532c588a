/* Holds specimens against the other meanings of attention that the oracle knows. */
#ifndef AFZ_RUNNER_EXPLAIN_MEANINGS_H
#define AFZ_RUNNER_EXPLAIN_MEANINGS_H

#include "oracle/meanings/search.h"
#include "runner/explain_specimen.h"

/* As afz_meanings_search and afz_meaning_try, on the specimens' exhibits. */
afz_match afz_specimens_search(const afz_specimens *specimens, afz_freedom freedom, double effort);
afz_match afz_specimens_try(const afz_specimens *specimens, afz_meaning meaning, double effort);

/* `effort` is for each. */
bool afz_specimens_fit(const afz_specimens *specimens, const afz_meaning *meaning, double effort);

#endif
