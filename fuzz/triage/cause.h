/* A cause is known by what its failures need: the traits without which its smallest case passes. */
#ifndef AFZ_FUZZ_TRIAGE_CAUSE_H
#define AFZ_FUZZ_TRIAGE_CAUSE_H

#include "core/result.h"
#include "fuzz/traits.h"

/* Many features lead to each of these, so they name a cause better than the features do. */
typedef enum afz_theme {
    AFZ_NO_THEME,
    AFZ_EMPTY_ROW,
    AFZ_LARGE_SCORES,
    AFZ_FAINT,
    AFZ_EARLIER_CALLS,
    AFZ_CHANCE,    /* it did not come again */
    AFZ_UNEXAMINED /* the run ended while it was being shrunk */
} afz_theme;

/* Its word in a signature. */
const char *afz_theme_name(afz_theme theme);

typedef struct afz_cause {
    afz_kind kind;
    afz_theme theme;
    afz_trait_set needs;
    bool backward; /* its smallest case has a right output, and a wrong gradient */
    char signature[160];
} afz_cause;

/* Whether a failure is one of values, which a meaning or a rounding could explain. */
static inline bool afz_is_wrong_value(afz_kind kind) {
    return kind == AFZ_LIMIT || kind == AFZ_SPREAD || kind == AFZ_NONFINITE;
}

/* Whether a gradient has a wrong value. Then the forward pass, which is judged first, has none. */
static inline bool afz_failure_is_backward(const afz_result *result) {
    return afz_is_wrong_value(result->kind) && result->witness.gradient;
}

/* Whether `a` has a wrong output, and `b` only a wrong gradient. */
static inline bool afz_failure_is_before(const afz_result *a, const afz_result *b) {
    return afz_is_wrong_value(a->kind) && !a->witness.gradient && afz_failure_is_backward(b);
}

/* Whether two kinds of failure can be one fault's. */
bool afz_kinds_akin(afz_kind a, afz_kind b);

/* Whether it is so little over its limit that another draw of the values may well pass. What such
 * a failure seems to need is mostly luck. */
bool afz_failure_is_faint(const afz_result *result);

/* Whether the case fails in some launches only, as a race does. */
bool afz_failure_is_chancy(const afz_case *c, const afz_result *result);

/* From a smallest failure, and the traits that it was found to need. */
void afz_cause_make(afz_cause *cause, const afz_result *result, afz_theme theme,
                    afz_trait_set needs);

/* Whether the cause accounts for a failure of a case with these traits. */
bool afz_cause_explains(const afz_cause *cause, afz_trait_set traits, const afz_result *result);

/* Whether `other`, whose smallest case has `traits`, is another face of `old`. */
bool afz_causes_are_one(const afz_cause *old, const afz_cause *other, afz_trait_set traits);

/* What it needs, in words. */
void afz_cause_describe(char *text, size_t size, const afz_cause *cause);

#endif
