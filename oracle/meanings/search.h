/* Finds the meaning, if there is one, that a kernel's outputs fit. */
#ifndef AFZ_ORACLE_MEANINGS_SEARCH_H
#define AFZ_ORACLE_MEANINGS_SEARCH_H

#include "oracle/meanings/meaning.h"

typedef struct afz_match {
    afz_meaning meaning;
    afz_meaning rival; /* one that the exhibits cannot tell from it */
    bool varies;       /* a fitted factor differs from case to case */
    int cases;         /* exhibits that fit it, and cannot fit the declared meaning */
} afz_match;

/* Tries the meanings of one degree of freedom. The first exhibit has a wrong row or gradient. A
 * meaning must fit every exhibit that fails, and every one of the same shape; and several must fit
 * it that cannot fit the declared meaning. One that also fits all that pass comes before one that
 * does not. `effort` is how many products it may make; if they run out, only such a one matches. */
void afz_meanings_search(afz_match *match, const afz_exhibit *const *exhibits, int count,
                         afz_freedom freedom, double effort);

/* The same, for one meaning. */
void afz_meaning_try(afz_match *match, const afz_exhibit *const *exhibits, int count,
                     afz_meaning meaning, double effort);

/* Whether one more exhibit fits a meaning. */
bool afz_meaning_fits(const afz_meaning *meaning, const afz_exhibit *exhibit, double effort);

#endif
