#include "reports/flow.h"

#include <string.h>

int afz_width_of(const char *text, size_t length) {
    int width = 0;
    for (size_t i = 0; i < length; i++) width += ((unsigned char)text[i] & 0xC0) != 0x80;
    return width;
}

void afz_flow(FILE *file, const char *text, int column, int indent) {
    for (const char *word = text; *word;) {
        const size_t length = strcspn(word, " ");
        const int width = afz_width_of(word, length);
        if (column > indent && column + 1 + width > AFZ_COLUMNS)
            column = fprintf(file, "\n%*s", indent, "") - 1;
        else if (word > text)
            column += fprintf(file, " ");
        afz_put_plain(file, word, length);
        column += width;
        word += length + (word[length] != 0);
    }
}

void afz_warning_write(FILE *file, const char *text) {
    fputs("attnfuzz: warning: ", file);
    afz_put_plain(file, text, strlen(text));
    putc('\n', file);
}
