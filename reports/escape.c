#include "reports/escape.h"

#include <string.h>

/* The bytes of the character at `at` if it is a C0 or C1 control, U+FFFE or U+FFFF; else 0. */
static int control_bytes(const unsigned char *at) {
    if (at[0] < ' ' || at[0] == 0x7F) return 1;
    if (at[0] == 0xC2 && at[1] >= 0x80 && at[1] < 0xA0) return 2;
    return at[0] == 0xEF && at[1] == 0xBF && at[2] >= 0xBE ? 3 : 0;
}

/* `escape` writes each character that is in `special`. */
static void put(FILE *file, const char *text, size_t length, const char *special,
                void (*escape)(FILE *file, char c)) {
    for (const char *at = text; at < text + length;) {
        const int control = control_bytes((const unsigned char *)at);
        if (!control && strchr(special, *at))
            escape(file, *at);
        else
            putc(control ? ' ' : *at, file);
        at += control ? control : 1;
    }
}

static void as_entity(FILE *file, char c) {
    const char *named = c == '<' ? "&lt;" : c == '>' ? "&gt;" : c == '&' ? "&amp;" : NULL;
    fputs(named ? named : c == '"' ? "&quot;" : "&#39;", file);
}

static void after_backslash(FILE *file, char c) {
    if (strchr("<>&", c))
        as_entity(file, c);
    else
        fprintf(file, "\\%c", c);
}

static void twice(FILE *file, char c) {
    fprintf(file, "%c%c", c, c);
}

void afz_put_plain(FILE *file, const char *text, size_t length) {
    put(file, text, length, "", twice);
}

void afz_put_markup_part(FILE *file, const char *text, size_t length) {
    put(file, text, length, "<>&\"'", as_entity);
}

void afz_put_markup(FILE *file, const char *text) {
    afz_put_markup_part(file, text, strlen(text));
}

void afz_put_markdown(FILE *file, const char *text) {
    put(file, text, strlen(text), "<>&\\`*_[]|~#$", after_backslash);
}

void afz_put_csv(FILE *file, const char *text) {
    const char first = text[strspn(text, " \t\r\n")];
    fputs(first && strchr("=+-@", first) ? "\"'" : "\"", file);
    put(file, text, strlen(text), "\"", twice);
    putc('"', file);
}
