/* Takes a finding's files into another run's folder. */
#ifndef AFZ_FUZZ_MERGE_MOVE_H
#define AFZ_FUZZ_MERGE_MOVE_H

#include "runner/folder.h"

/* Adds the line to `to`, with copies of its files from the folder `from`, and with their new paths.
 * If its case's file has gone, the line alone is added, as it is. */
bool afz_finding_move(afz_folder *to, const afz_trial_record *trial, const char *from,
                      afz_error *error);

#endif
