/* Folders, and the files in them. */
#ifndef AFZ_CORE_PATHS_H
#define AFZ_CORE_PATHS_H

#include "core/base.h"

/* Whether the name has an ending such as ".case", in any letter case. */
bool afz_path_ends(const char *path, const char *ending);

/* Hands over the path of each file with that ending in a folder and those under it, in the order
 * of their names, until `take` fails. */
bool afz_files_visit(const char *folder, const char *ending,
                     bool (*take)(void *state, const char *path, afz_error *error), void *state,
                     afz_error *error);

/* Makes a folder, and those above it. */
bool afz_folder_make(const char *path, afz_error *error);

#endif
