/* Cases in files. A file holds one case, after any earlier calls that it needs, each of which ends
 * with a line that says `then`. */
#ifndef AFZ_CORE_CASE_FILE_H
#define AFZ_CORE_CASE_FILE_H

#include "core/case.h"

enum { AFZ_MAX_CALLS = 32 };

typedef struct afz_calls {
    int count;
    afz_case of[AFZ_MAX_CALLS];
} afz_calls;

static inline afz_case *afz_calls_last(const afz_calls *calls) {
    return (afz_case *)&calls->of[calls->count - 1];
}

/* Changes `text`. */
bool afz_calls_parse(afz_calls *calls, char *text, afz_error *error);
bool afz_calls_load(afz_calls *calls, const char *path, afz_error *error);

/* The file appears whole or not at all. `comment` is one line. */
bool afz_calls_save(const char *path, const afz_case *calls, int count, const char *comment,
                    afz_error *error);

/* Whether the name has an ending such as ".case", in any letter case. */
bool afz_path_ends(const char *path, const char *ending);

/* Hands over the path of each file with that ending in a folder and those under it, in the order
 * of their names, until `take` fails. */
bool afz_files_visit(const char *folder, const char *ending,
                     bool (*take)(void *state, const char *path, afz_error *error), void *state,
                     afz_error *error);
#define afz_case_files(folder, ...) afz_files_visit(folder, ".case", __VA_ARGS__)

/* Makes a folder, and those above it. */
bool afz_folder_make(const char *path, afz_error *error);

#endif
