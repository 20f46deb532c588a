#include "reports/escape.h"

#include <stdbool.h>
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

static bool has_backticks(const char *text, size_t count) {
    for (const char *at = text; (at = strchr(at, '`')); at += strspn(at, "`"))
        if (strspn(at, "`") == count) return true;
    return false;
}

/* GitHub finds mentions, references and emoji after it has undone backslashes and entities, but
 * never in code. Only a run of exactly as many backticks ends a span, and a reader takes one space
 * from each end of it. */
static void put_code_span(FILE *file, const char *text, const char *special) {
    if (!text[strspn(text, " ")]) return;
    size_t fence = 1;
    while (has_backticks(text, fence)) fence++;
    const char *pad = strchr(text, '`') ? " " : "";
    for (size_t i = 0; i < fence; i++) putc('`', file);
    fputs(pad, file);
    put(file, text, strlen(text), special, after_backslash);
    fputs(pad, file);
    for (size_t i = 0; i < fence; i++) putc('`', file);
}

void afz_put_markdown(FILE *file, const char *text) {
    put_code_span(file, text, "");
}

void afz_put_markdown_cell(FILE *file, const char *text) {
    put_code_span(file, text, "|");
}

void afz_put_csv(FILE *file, const char *text) {
    const char first = text[strspn(text, " \t\r\n")];
    fputs(first && strchr("=+-@", first) ? "\"'" : "\"", file);
    put(file, text, strlen(text), "\"", twice);
    putc('"', file);
}
