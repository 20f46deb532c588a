/* The cases that a kernel takes: its features, and rules such as `d=64|128 nk=nq..`. */
#ifndef AFZ_CORE_DOMAIN_H
#define AFZ_CORE_DOMAIN_H

#include "core/keys.h"

enum { AFZ_MAX_RULES = 96, AFZ_MAX_RANGES = 768 };

/* low, low + step, ... up to high. An end with a key is that key's value. */
typedef struct afz_range {
    double low, high, step;
    const afz_key *low_key, *high_key;
} afz_range;

/* The key must match one of `options`, each of which is `width` ranges: one for each of the key's
 * values, or one for them all. */
typedef struct afz_rule {
    const afz_key *key;
    int first, width, options;
    char text[64];
} afz_rule;

typedef struct afz_domain {
    uint32_t features;
    afz_key_set named; /* keys that the kernel takes because its domain names them */
    int64_t alignment;
    int rule_count, range_count;
    afz_rule rules[AFZ_MAX_RULES];
    afz_range ranges[AFZ_MAX_RANGES];
} afz_domain;

/* From a kernel's declarations; `conventions` is afz_conventions' `domain`. */
bool afz_domain_declare(afz_domain *domain, const char *formats, const char *features,
                        const char *rules, const char *conventions, int64_t alignment,
                        afz_error *error);

/* Every valid case. */
void afz_domain_open(afz_domain *domain);

/* Adds rules. They can only take cases away. */
bool afz_domain_narrow(afz_domain *domain, const char *rules, afz_error *error);

static inline const afz_range *afz_rule_range(const afz_domain *domain, const afz_rule *rule,
                                              int option, int index) {
    return &domain->ranges[rule->first + option * rule->width + (rule->width > 1 ? index : 0)];
}

/* Whether a settled case is valid and inside the domain; if not, `why` says so. */
bool afz_domain_admits(const afz_domain *domain, const afz_case *c, afz_error *why);

/* Whether the case keeps to the rules, even on keys that have no effect in it. */
bool afz_domain_matches(const afz_domain *domain, const afz_case *c);

/* Moves a case, which need not be valid, to a near one that the domain admits, and settles it. It
 * can fail where rules pull against each other, even if another case would fit. The near one's
 * inputs are generated. */
bool afz_domain_fit(afz_case *c, const afz_domain *domain, afz_error *why);

/* Gives K and V the lengths, size, format and layout of Q, as qkv=1 needs. */
void afz_case_interleave(afz_case *c);

#endif
