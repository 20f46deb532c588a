#include "core/case_file.h"

#include <errno.h>
#include <fts.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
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

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

bool afz_path_ends(const char *path, const char *ending) {
    const char *last = strrchr(path, '.');
    return last && strcasecmp(last, ending) == 0;
}

bool afz_files_visit(const char *folder, const char *ending,
                     bool (*take)(void *state, const char *path, afz_error *error), void *state,
                     afz_error *error) {
    char *const roots[] = {(char *)folder, NULL};
    FTS *tree = fts_open(roots, FTS_LOGICAL, by_name);
    if (!tree) return afz_fail(error, "%s: %s", folder, strerror(errno));
    bool fine = true;
    for (const FTSENT *entry = fts_read(tree); fine && entry; entry = fts_read(tree)) {
        /* Another run may have renamed it since the folder was listed. */
        if (entry->fts_info == FTS_NS && entry->fts_errno == ENOENT && entry->fts_level > 0)
            continue;
        if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_NS || entry->fts_info == FTS_ERR)
            fine = afz_fail(error, "%s: %s", entry->fts_path, strerror(entry->fts_errno));
        else if (entry->fts_info == FTS_F && entry->fts_name[0] != '.' &&
                 afz_path_ends(entry->fts_name, ending))
            fine = take(state, entry->fts_path, error);
    }
    fts_close(tree);
    return fine;
}

bool afz_folder_make(const char *path, afz_error *error) {
    char part[PATH_MAX];
    for (size_t end = 1; end <= strlen(path); end++) {
        if (path[end] && path[end] != '/') continue;
        snprintf(part, sizeof part, "%.*s", (int)end, path);
        if (mkdir(part, 0777) != 0 && errno != EEXIST)
            return afz_fail(error, "cannot make the folder %s: %s", part, strerror(errno));
    }
    struct stat made;
    return (stat(path, &made) == 0 && S_ISDIR(made.st_mode)) ||
           afz_fail(error, "'%s' is not a folder", path);
}
