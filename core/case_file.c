#include "core/case_file.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "core/words.h"

/* Ends `text` at its first line that says `then`, and returns what follows; NULL if none does. */
static char *cut_at_then(char *text) {
    for (char *line = text; *line; line += strcspn(line, "\r\n")) {
        line += strspn(line, " \t\r\n");
        if (strncasecmp(line, "then", 4) == 0 && strchr(" \t\r\n#", line[4])) {
            *line = '\0';
            return line + 4;
        }
    }
    return NULL;
}

bool afz_calls_parse(afz_calls *calls, char *text, afz_error *error) {
    for (calls->count = 0; text; calls->count++) {
        char *rest = cut_at_then(text);
        afz_key_set typed = 0;
        if (calls->count == AFZ_MAX_CALLS)
            return afz_fail(error, "a file holds at most %d calls", AFZ_MAX_CALLS);
        if (!afz_case_parse(&calls->of[calls->count], &typed, text, error)) return false;
        if (!typed) return afz_fail(error, "there is no case in it");
        text = rest;
    }
    return true;
}

bool afz_calls_load(afz_calls *calls, const char *path, afz_error *error) {
    char *text = afz_text_load(path, error);
    const bool read = text && (afz_calls_parse(calls, text, error) ||
                               afz_fail(error, "%s: %s", path, error->text));
    free(text);
    return read;
}

bool afz_calls_save(const char *path, const afz_case *calls, int count, const char *comment,
                    afz_error *error) {
    char partial[PATH_MAX];
    snprintf(partial, sizeof partial, "%s.%d.partial", path, (int)getpid());
    FILE *file = fopen(partial, "we");
    if (!file) return afz_fail(error, "cannot write %s: %s", path, strerror(errno));
    fprintf(file, "# %.*s\n", (int)strcspn(comment, "\r\n"), comment);
    for (int i = 0; i < count; i++) {
        char text[AFZ_CASE_TEXT];
        afz_case_format(text, &calls[i]);
        fprintf(file, "%s%s\n", i ? "then\n" : "", text);
    }
    const bool written = !ferror(file);
    if (fclose(file) == 0 && written && rename(partial, path) == 0) return true;
    afz_error_set(error, "cannot write %s: %s", path, strerror(errno));
    remove(partial);
    return false;
}
