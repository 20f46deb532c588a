#include "core/paths.h"

#include <errno.h>
#include <fts.h>
#include <limits.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>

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
