#include "core/words.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_TEXT_FILE = 1 << 20, MAX_COMPARED = 64, MOST_LISTED = 6 };

static const char *skip_blanks(const char *at) {
    for (;;) {
        if (isspace((unsigned char)*at))
            at++;
        else if (*at == '#')
            at += strcspn(at, "\r\n");
        else if (*at == '\xEF' && strncmp(at, "\xEF\xBB\xBF", 3) == 0)
            at += 3;
        else
            return at;
    }
}

static bool is_joiner(char letter) {
    return letter == ',' || letter == '|';
}

/* Copies up to a blank or `stop`. A blank beside `,` or `|` does not end it. */
static bool copy_part(char *out, size_t size, const char **text, char stop, bool is_path) {
    const char *at = *text;
    size_t used = 0;
    for (;;) {
        const char *next = skip_blanks(at);
        const bool joined = is_joiner(*next) || (used && is_joiner(out[used - 1]));
        if (joined) at = next;
        if (at != next || !*at || *at == stop || used + 1 == size) break;
        out[used++] = (char)(is_path ? *at : tolower((unsigned char)*at));
        at++;
    }
    out[used] = '\0';
    *text = skip_blanks(at);
    return used + 1 < size;
}

bool afz_words_read(const char *text, afz_word_taker *take, void *state, afz_error *error) {
    afz_word word;
    for (const char *at = skip_blanks(text ? text : ""); *at;) {
        if (!copy_part(word.key, sizeof word.key, &at, '=', false))
            return afz_fail(error, "the word '%s...' is too long", word.key);
        word.has_value = *at == '=';
        word.value[0] = '\0';
        if (word.has_value) {
            at = skip_blanks(at + 1);
            const bool is_path = strcmp(word.key, "tensors") == 0;
            if (!copy_part(word.value, sizeof word.value, &at, '\0', is_path))
                return afz_fail(error, "the value of %s is too long", word.key);
        }
        if (!take(state, &word, error)) return false;
    }
    return true;
}

static const char *next_spelling(const char *at) {
    at += strcspn(at, " ");
    return at + (*at == ' ');
}

int afz_name_find(const char *const *names, const char *word) {
    const size_t length = strlen(word);
    for (int i = 0; names[i]; i++)
        for (const char *at = names[i]; *at; at = next_spelling(at))
            if (*at == *word && strcspn(at, " ") == length && memcmp(at, word, length) == 0)
                return i;
    return -1;
}

/* Levenshtein's distance from the first spelling in `name`. */
static int64_t distance(const char *name, const char *word) {
    const int64_t length = (int64_t)strnlen(word, MAX_COMPARED);
    int64_t row[MAX_COMPARED + 1];
    for (int j = 0; j <= MAX_COMPARED; j++) row[j] = j;
    for (; *name && *name != ' '; name++) {
        int64_t diagonal = row[0]++;
        for (int j = 1; j <= length; j++) {
            const int64_t replaced = diagonal + (*name != word[j - 1]);
            diagonal = row[j];
            row[j] = afz_imin(replaced, afz_imin(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

int afz_name_require(const char *const *names, const char *word, const char *what,
                     afz_error *error) {
    const int found = afz_name_find(names, word);
    if (found >= 0) return found;
    const char *nearest = "";
    int64_t least = INT64_MAX;
    int count = 0;
    for (; names[count]; count++)
        for (const char *at = names[count]; *at; at = next_spelling(at)) {
            const int64_t apart = distance(at, word);
            if (apart < least) least = apart, nearest = names[count];
        }
    /* Where all are listed, a guess that has no letter in its place would only mislead. */
    const bool listed = count > 1 && count <= MOST_LISTED;
    afz_error_set(error, "unknown %s '%.60s'", what, word);
    if (!listed || least < (int64_t)strnlen(word, MAX_COMPARED))
        afz_append(error->text, sizeof error->text, "; did you mean %.*s?", AFZ_NAME(nearest));
    for (int i = 0; listed && i < count; i++)
        afz_append(error->text, sizeof error->text, "%s%.*s%s", i ? ", " : " (", AFZ_NAME(names[i]),
                   names[i + 1] ? "" : ")");
    return -1;
}

bool afz_number_parse(double *number, const char *text) {
    char *end = NULL;
    *number = strtod(text, &end);
    return end != text && !*end && isfinite(*number);
}

char *afz_text_load(const char *path, afz_error *error) {
    FILE *file = fopen(path, "rbe");
    char *text = file ? malloc(MAX_TEXT_FILE + 2) : NULL;
    const size_t size = text ? fread(text, 1, MAX_TEXT_FILE + 1, file) : 0;
    const char *cause = NULL;
    if (!text || ferror(file))
        cause = strerror(errno);
    else if (size > MAX_TEXT_FILE)
        cause = "larger than the limit of 1 MiB for a text file";
    else if (memchr(text, 0, size))
        cause = "not UTF-8 text (if it is UTF-16, save it as UTF-8)";
    if (file) fclose(file);
    if (!text || cause) {
        afz_error_set(error, "%s: %s", path, cause);
        free(text);
        return NULL;
    }
    text[size] = '\0';
    return text;
}

bool afz_text_save(const char *path, const char *text, afz_error *error) {
    FILE *file = fopen(path, "we");
    const bool written = file && fputs(text, file) >= 0;
    return (file && fclose(file) == 0 && written) ||
           afz_fail(error, "cannot write %s: %s", path, strerror(errno));
}
