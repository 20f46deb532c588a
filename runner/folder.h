/* A run's folder, as it is written. Each result is on disk, whole, before the next trial's. */
#ifndef AFZ_RUNNER_FOLDER_H
#define AFZ_RUNNER_FOLDER_H

#include <limits.h>

#include "core/record.h"

typedef struct afz_folder {
    char path[PATH_MAX / 2];
    int results;
    int64_t bytes;
    uint64_t seed;  /* in the last line that describes the run */
    bool has_moved; /* that line is of another release, GPU, driver or profile */
    bool is_marked; /* as unfinished */
} afz_folder;

/* A folder that holds a run is refused, unless `resume` is set: then it is added to, if it is
 * the same shard. */
bool afz_folder_open(afz_folder *folder, const char *path, bool resume, const afz_run_record *run,
                     afz_error *error);
/* Starts a part of the run that has another machine, command or seed. */
bool afz_folder_add_run(afz_folder *folder, const afz_run_record *run, afz_error *error);
bool afz_folder_add(afz_folder *folder, const afz_trial_record *trial, afz_error *error);
/* Takes back the lines since `folder->bytes` was `bytes`. */
bool afz_folder_rewind(afz_folder *folder, int64_t bytes, afz_error *error);
/* Takes back the one line that starts at `offset`. */
bool afz_folder_withdraw(afz_folder *folder, int64_t offset, afz_error *error);
/* Removes the file of a line's `finding`. */
void afz_folder_forget(const afz_folder *folder, const char *finding);
void afz_folder_close(afz_folder *folder);

/* A folder of shards has a mark from when it is opened until its command has come to its end. */
void afz_folder_mark_finished(const afz_folder *folder);
bool afz_folder_is_finished(const char *path);

#endif
