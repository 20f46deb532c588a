#include "core/shipped.h"

#include <stdio.h>
#include <unistd.h>

bool afz_shipped_find(char path[PATH_MAX], const char *name) {
    static const char *const places[] = {"../share/attnfuzz", ".."};
    char folder[PATH_MAX] = "";
    if (readlink("/proc/self/exe", folder, sizeof folder - 1) > 0) *strrchr(folder, '/') = '\0';
    for (int i = 0; i < AFZ_COUNT(places); i++) {
        *path = '\0';
        afz_append(path, PATH_MAX, "%s/%s/%s", folder, places[i], name);
        if (access(path, R_OK) == 0) return true;
    }
    return false;
}
