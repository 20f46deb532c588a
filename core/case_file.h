/* Cases in files. A file holds one case, after any earlier calls that it needs, each of which ends
 * with a line that says `then`. */
#ifndef AFZ_CORE_CASE_FILE_H
#define AFZ_CORE_CASE_FILE_H

#include "core/case.h"
#include "core/paths.h"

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

#define afz_case_files(folder, ...) afz_files_visit(folder, ".case", __VA_ARGS__)

#endif
