/* Cases for tests: from text, or drawn from a seed. */
#ifndef AFZ_TESTS_CORE_CASES_H
#define AFZ_TESTS_CORE_CASES_H

#include <criterion/criterion.h>

#include "core/keys.h"

#define EXPECT_MESSAGE(error, part)                                                                \
    cr_expect(strstr((error).text, part), "'%s' lacks '%s'", (error).text, part)

static inline afz_case case_of(const char *text) {
    afz_case c;
    afz_error error;
    cr_assert(afz_case_parse(&c, NULL, text, &error), "%s: %s", text, error.text);
    return c;
}

static inline int64_t below(uint64_t *state, int64_t count) {
    return (int64_t)(afz_mix(++*state) % (uint64_t)count);
}

/* Each key is within its own limits, and whole numbers are at most `most`. It need not be valid. */
static inline afz_case any_case(uint64_t *state, double most) {
    afz_case c;
    afz_case_default(&c);
    for (const afz_key *key = afz_keys; key->name; key++) {
        if (!key->always_written && below(state, 4)) continue;
        const double high = key->type == AFZ_CHOICE || key->high < most ? key->high : most;
        if (key->type == AFZ_LIST) afz_key_list(key, &c)->count = 1 + below(state, 3);
        for (int i = 0; i < afz_key_count(key, &c); i++)
            afz_key_put(key, &c, i,
                        key->type == AFZ_REAL
                            ? (double)below(state, 1 << 20) / 30011
                            : key->low + (double)below(state, (int64_t)(high - key->low) + 1));
    }
    return c;
}

#endif
