/* The `word` and `key=value` text that cases, domains, contracts and conventions are written in. */
#ifndef AFZ_CORE_WORDS_H
#define AFZ_CORE_WORDS_H

#include "core/base.h"

AFZ_BEGIN_C

/* In lower case but for a path, and without the spaces around `=`, `,` and `|`. */
typedef struct afz_word {
    char key[40];
    char value[3072];
    bool has_value;
} afz_word;

typedef bool afz_word_taker(void *state, const afz_word *word, afz_error *error);

/* Hands each word of `text`, which may be NULL, to `take`, until that fails. Skips white space, a
 * byte-order mark, and comments from `#` to the end of a line. */
bool afz_words_read(const char *text, afz_word_taker *take, void *state, afz_error *error);

/* A list of names ends with NULL. An entry is a name, and then its other spellings after spaces.
 * AFZ_NAME gives the arguments that print the name with "%.*s". */
#define AFZ_NAME(entry) (int)strcspn(entry, " "), entry

/* The index of the entry that has `word` as a spelling, or -1. */
int afz_name_find(const char *const *names, const char *word);

/* The same, with a message that calls the word a `what` and suggests the nearest name. */
int afz_name_require(const char *const *names, const char *word, const char *what,
                     afz_error *error);

/* A finite number, and nothing else. */
bool afz_number_parse(double *number, const char *text);

/* The contents of a small text file, to be freed; NULL on failure. */
char *afz_text_load(const char *path, afz_error *error);
bool afz_text_save(const char *path, const char *text, afz_error *error);

AFZ_END_C
#endif
