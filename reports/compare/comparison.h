/* What a comparison holds. */
#ifndef AFZ_REPORTS_COMPARE_COMPARISON_H
#define AFZ_REPORTS_COMPARE_COMPARISON_H

#include "reports/compare/compare.h"
#include "reports/compare/pair.h"

/* The chance that any interval of a comparison misses. A false alarm takes a miss by more than the
 * distance from the true change to the margin, so it is rarer still. */
#define AFZ_COMPARISON_CHANCE 0.001

struct afz_comparison {
    afz_side before, after;
    afz_rules rules;
    afz_pair *pairs;
    int count;
    bool by_name, same_card;
};

/* Times count only between runs on the same kind of card. */
static inline bool afz_comparison_counts(const afz_comparison *comparison, afz_measure measure) {
    return !afz_is_time(measure) || comparison->same_card;
}

/* Whether this measure of the pair makes the comparison fail. */
bool afz_comparison_blames(const afz_comparison *comparison, const afz_pair *pair,
                           afz_measure measure);

#endif
