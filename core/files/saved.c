#include "core/files/saved.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/files/npy.h"
#include "core/files/safetensors.h"
#include "core/paths.h"
#include "core/words.h"

const char *const afz_saved_text_names[AFZ_SAVED_TEXTS + 1] = {"case", "contract", "conventions"};

/* PyTorch's attn_mask is a mask or a bias, by its type. */
enum { MASK_OR_BIAS = AFZ_ROLES };

static const char *const spellings[] = {
    [AFZ_Q] = "q query",
    [AFZ_K] = "k key",
    [AFZ_V] = "v value",
    [AFZ_OUT] = "out output o",
    [AFZ_MASK] = "mask",
    [AFZ_BIAS] = "bias attn_bias",
    [AFZ_LSE] = "lse softmax_lse logsumexp",
    [AFZ_SINKS] = "sinks sink",
    [AFZ_SLOPES] = "alibi_slopes",
    [AFZ_Q_DESCALE] = "q_descale",
    [AFZ_K_DESCALE] = "k_descale",
    [AFZ_V_DESCALE] = "v_descale",
    [AFZ_GRAD_OUT] = "dout do grad_out grad_output",
    [AFZ_GRAD_Q] = "dq grad_q grad_query",
    [AFZ_GRAD_K] = "dk grad_k grad_key",
    [AFZ_GRAD_V] = "dv grad_v grad_value",
    [AFZ_GRAD_BIAS] = "dbias grad_bias",
    [AFZ_GRAD_SINKS] = "dsinks dsink grad_sinks",
    [MASK_OR_BIAS] = "attn_mask attention_mask",
    NULL,
};

/* Notes the name, and returns its index in `spellings` or -1. */
static int meet(afz_saved *saved, const char *name, size_t length) {
    char lower[32] = "";
    const int shown = (int)afz_imin((int64_t)length, sizeof lower - 1);
    afz_append(saved->names, sizeof saved->names, "%s%.*s", *saved->names ? ", " : "", shown, name);
    for (int i = 0; i < shown; i++) lower[i] = (char)tolower((unsigned char)name[i]);
    return afz_name_find(spellings, lower);
}

static bool keep(afz_saved *saved, int role, const afz_array *array, afz_error *error) {
    const bool whole =
        array->type == AFZ_BOOL || array->type == AFZ_SIGNED || array->type == AFZ_UNSIGNED;
    if (role == MASK_OR_BIAS) role = whole ? AFZ_MASK : AFZ_BIAS;
    const char *name = afz_role_names[role];
    if (saved->arrays[role].data)
        return afz_fail(error, "two tensors stand for %s, among %s", name, saved->names);
    if (array->type == AFZ_FOREIGN)
        return afz_fail(error, "%s has the type %s, which attnfuzz does not read", name,
                        array->type_name);
    saved->arrays[role] = *array;
    return true;
}

static bool on_array(void *state, const char *name, const afz_array *array, afz_error *error) {
    const int role = meet(state, name, strlen(name));
    return role < 0 || keep(state, role, array, error);
}

bool afz_saved_add(afz_saved *saved, const char *name, const afz_array *array, afz_error *error) {
    return afz_name_require(spellings, name, "tensor", error) >= 0 &&
           on_array(saved, name, array, error);
}

static bool on_metadata(void *state, const char *key, const char *value, afz_error *error) {
    const int text = afz_name_find(afz_saved_text_names, key);
    if (text < 0) return true;
    char **kept = &((afz_saved *)state)->texts[text];
    free(*kept);
    *kept = strdup(value);
    return *kept || afz_fail(error, "out of memory");
}

/* NULL on failure. Opening a pipe must not wait for a writer. */
static const struct afz_mapping *map(afz_saved *saved, int folder, const char *name,
                                     afz_error *error) {
    const int file = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status = {0};
    void *start = MAP_FAILED;
    const bool opened = file >= 0 && fstat(file, &status) == 0;
    if (opened && !S_ISREG(status.st_mode))
        afz_error_set(error, "it is not a regular file");
    else if (opened && status.st_size == 0)
        afz_error_set(error, "it is empty");
    else if (!opened || (start = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file,
                                      0)) == MAP_FAILED)
        afz_error_set(error, "cannot read it: %s", strerror(errno));
    if (file >= 0) close(file);
    if (start == MAP_FAILED) return NULL;
    saved->mappings[saved->mapped] = (struct afz_mapping){start, (size_t)status.st_size};
    return &saved->mappings[saved->mapped++];
}

static bool read_npy(afz_saved *saved, int folder, const char *name, afz_error *error) {
    if (!afz_path_ends(name, ".npy")) return true;
    const int role = meet(saved, name, strlen(name) - strlen(".npy"));
    if (role < 0) return true;
    afz_array array;
    const struct afz_mapping *file = map(saved, folder, name, error);
    if (!file || !afz_npy_read(&array, file->start, file->size, error))
        return afz_fail(error, "%s: %s", name, error->text);
    return keep(saved, role, &array, error);
}

static bool read_folder(afz_saved *saved, DIR *folder, afz_error *error) {
    bool ok = true;
    for (const struct dirent *entry = NULL; ok && (entry = readdir(folder));)
        ok = read_npy(saved, dirfd(folder), entry->d_name, error);
    closedir(folder);
    return ok;
}

static bool read_file(afz_saved *saved, const char *path, afz_error *error) {
    const afz_safetensors_reader reader = {on_array, on_metadata, saved};
    const struct afz_mapping *file = map(saved, AT_FDCWD, path, error);
    return file && afz_safetensors_read(&reader, file->start, file->size, error);
}

bool afz_saved_open(afz_saved *saved, const char *path, afz_error *error) {
    *saved = (afz_saved){0};
    DIR *folder = opendir(path);
    return folder ? read_folder(saved, folder, error) : read_file(saved, path, error);
}

bool afz_saved_require(const afz_saved *saved, afz_role last, afz_error *error) {
    for (afz_role role = AFZ_Q; role <= last; role++)
        if (!saved->arrays[role].data)
            return afz_fail(error, "the tensor %s is missing; found %s", afz_role_names[role],
                            *saved->names ? saved->names : "none");
    return true;
}

void afz_saved_close(afz_saved *saved) {
    for (int i = 0; i < saved->mapped; i++)
        munmap(saved->mappings[i].start, saved->mappings[i].size);
    for (int i = 0; i < AFZ_SAVED_TEXTS; i++) free(saved->texts[i]);
}
