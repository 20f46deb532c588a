#include "runner/models.h"

#include <stdio.h>
#include <unistd.h>

#include "core/profile.h"
#include "kernels/builtin.h"
#include "kernels/model/model.h"

#define FAMILY "model"

enum { MOST_MODELS = 32 };

const afz_kernel *afz_shipped_kernel(int index) {
    static afz_model models[MOST_MODELS];
    int built_in = 0;
    while (built_in <= index && afz_builtin_kernel(built_in)) built_in++;
    if (index < built_in) return afz_builtin_kernel(index);
    const int number = index - built_in;
    const afz_profile *profile = number ? afz_profile_shipped(number - 1) : afz_profile_of_card(90);
    if (!profile || number >= MOST_MODELS) return NULL;
    char name[sizeof models->name] = FAMILY;
    if (number) afz_append(name, sizeof name, "/%s", profile->name);
    afz_model_make(&models[number], profile, name);
    return &models[number].kernel;
}

/* A plugin in a folder of that name is still a plugin. */
const char *afz_model_path(const char *selector) {
    if (strncmp(selector, FAMILY "/", strlen(FAMILY "/")) != 0) return NULL;
    const char *path = selector + strlen(FAMILY "/");
    afz_error unknown;
    const afz_profile *named = afz_profile_named(path, &unknown);
    if (named) return strcmp(path, named->name) == 0 ? NULL : path;
    char plugin[4096];
    snprintf(plugin, sizeof plugin, "%.*s", (int)strcspn(selector, ":"), selector);
    if (access(plugin, F_OK) == 0) return NULL;
    return strpbrk(path, "./") || access(path, F_OK) == 0 ? path : NULL;
}

const afz_kernel *afz_model_load(const char *path, afz_error *error) {
    static afz_model model;
    afz_profile profile;
    if (!afz_profile_load(&profile, path, error)) return NULL;
    afz_model_make(&model, &profile, FAMILY);
    return &model.kernel;
}
