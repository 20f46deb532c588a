/* Makes one run of several, with each cause once. */
#ifndef AFZ_FUZZ_MERGE_MERGE_H
#define AFZ_FUZZ_MERGE_MERGE_H

#include "runner/folder.h"

typedef struct afz_merge afz_merge;

/* Reads each of `runs`, which is a folder or its results.jsonl, and writes nothing. NULL, with a
 * message, if one cannot be read or is given twice. */
afz_merge *afz_merge_read(const char *const *runs, int count, afz_error *error);

/* The merged run's first line. Its `missing` names any shard that is, or that is unfinished. */
const afz_run_record *afz_merge_header(const afz_merge *merge);

/* Adds every trial to a folder that was opened with that line. */
bool afz_merge_write(afz_merge *merge, afz_folder *folder, afz_error *error);
void afz_merge_free(afz_merge *merge);

#endif
