/* What reports sort cases by. It is read from a case's text without the parser, which would refuse
 * a later release's keys, and take most of a large report's time. */
#ifndef AFZ_REPORTS_FACETS_H
#define AFZ_REPORTS_FACETS_H

#include "core/base.h"

/* What the text does not say is empty, or 0. */
typedef struct afz_facets {
    char format[48]; /* as in "f16", or "bf16 kv=e4m3 out=f32" */
    char family[24];
    int64_t nq, nk, d; /* the longest, where there is a list of lengths */
    uint32_t features; /* that the case needs, by their place in afz_feature_names */
} afz_facets;

afz_facets afz_facets_of(const char *case_text);

/* A case without the `format=` that starts it. */
const char *afz_case_words(const char *case_text);

/* Whether the word at `word` sets this key. */
static inline bool afz_word_sets(const char *word, const char *key) {
    while (*key && *key == *word) key++, word++;
    return !*key && *word == '=';
}

/* Declares `word`, and runs the next statement with it at the start of each. */
#define AFZ_EACH_WORD(word, text)                                                                  \
    for (const char *(word) = (text); *((word) += strspn(word, " ")); (word) += strcspn(word, " "))

#endif
