/* The tensors of one call of attention, in a safetensors file or a folder of .npy files. */
#ifndef AFZ_CORE_FILES_SAVED_H
#define AFZ_CORE_FILES_SAVED_H

#include "core/case.h"
#include "core/files/array.h"

enum { AFZ_SAVED_CASE, AFZ_SAVED_CONTRACT, AFZ_SAVED_CONVENTIONS, AFZ_SAVED_TEXTS };

/* The keys of the metadata that a file of golden vectors has. */
extern const char *const afz_saved_text_names[AFZ_SAVED_TEXTS + 1];

typedef struct afz_saved {
    afz_array arrays[AFZ_ROLES];
    char *texts[AFZ_SAVED_TEXTS]; /* NULL where the file has none */
    char names[200];              /* of all its tensors, for messages */
    struct afz_mapping {
        void *start;
        size_t size;
    } mappings[AFZ_ROLES + 1];
    int mapped;
} afz_saved;

/* Maps the files. Close it whether or not this succeeds. Messages leave the path to the caller. */
bool afz_saved_open(afz_saved *saved, const char *path, afz_error *error);

/* Borrows one more array, under a role's name. An afz_saved of all zeros holds none. */
bool afz_saved_add(afz_saved *saved, const char *name, const afz_array *array, afz_error *error);

/* Requires the roles from q to `last`. */
bool afz_saved_require(const afz_saved *saved, afz_role last, afz_error *error);

void afz_saved_close(afz_saved *saved);

#endif
