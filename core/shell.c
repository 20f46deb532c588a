#include "core/shell.h"

void afz_append_quoted(char *text, size_t size, const char *word) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,=/:";
    const bool quoted = !*word || word[strspn(word, plain)];
    afz_append(text, size, quoted ? " '" : " ");
    for (; *word; word++) afz_append(text, size, *word == '\'' ? "%c\\''" : "%c", *word);
    if (quoted) afz_append(text, size, "'");
}
