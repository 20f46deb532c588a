/* A run's folder, as it is written. Each result is on disk, whole, before the next trial's. */
#ifndef AFZ_RUNNER_FOLDER_H
#define AFZ_RUNNER_FOLDER_H

#include <limits.h>

#include "core/record.h"

typedef struct afz_folder {
    char path[PATH_MAX / 2];
    int results;
    int64_t bytes;
    uint64_t seed; /* in the run's first line */
} afz_folder;

/* A folder that holds a run is refused, unless `resume` is set: then it is added to. */
bool afz_folder_open(afz_folder *folder, const char *path, bool resume, const afz_run_record *run,
                     afz_error *error);
bool afz_folder_add(afz_folder *folder, const afz_trial_record *trial, afz_error *error);
/* Takes back the lines since `folder->bytes` was `bytes`. */
bool afz_folder_rewind(afz_folder *folder, int64_t bytes, afz_error *error);
void afz_folder_close(afz_folder *folder);

/* Appends a space and `word`, quoted if a shell would not take it as it is. */
void afz_append_quoted(char *text, size_t size, const char *word);

#endif
