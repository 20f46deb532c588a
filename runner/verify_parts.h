/* The steps of afz_verify: read the typed keys, fit the shapes, choose the formats, copy. */
#ifndef AFZ_RUNNER_VERIFY_PARTS_H
#define AFZ_RUNNER_VERIFY_PARTS_H

#include "core/files/saved.h"
#include "core/keys.h"
#include "runner/verify.h"

/* A saved array along the problem's four axes. An axis that is broadcast has length 1. */
typedef struct afz_view {
    int64_t shape[4], stride[4];
    int file_axis[4]; /* -1 if the array does not have it */
} afz_view;

typedef struct afz_verifying {
    afz_saved saved;
    char *values[AFZ_MAX_KEYS]; /* of each key, typed or kept in the file; or NULL */
    afz_key_set typed;
    afz_view views[AFZ_ROLES];
    char notes[160]; /* what was done that the file did not say */
} afz_verifying;

/* afz_verify, on the arrays that `v` holds already; and its first two steps. */
bool afz_verify_arrays(afz_result *result, afz_case *c, afz_verifying *v, const char *words,
                       const afz_verify_options *options, afz_error *error);
bool afz_verify_describe(afz_case *c, afz_verifying *v, const char *words,
                         const char *convention_words, afz_error *error);
bool afz_verify_load_all(afz_problem *p, afz_verifying *v, const afz_case *c, afz_error *error);

void afz_verify_close(afz_verifying *v);

/* Takes the file's own keys and then the typed ones. Refuses those that mean nothing here. */
bool afz_verify_read_keys(afz_verifying *v, const char *words, afz_error *error);

/* The value of a key that has one number or name; `absent` if it was not given. */
int64_t afz_verify_key(const afz_verifying *v, const afz_key *key, int64_t absent);

/* Sets the views, and requires that they agree with each other. */
bool afz_verify_fit_shapes(afz_verifying *v, afz_error *error);

/* The case of the views and the keys, but for its formats. Refuses keys that contradict them. */
bool afz_verify_make_case(afz_case *c, const afz_verifying *v, afz_error *error);

/* Sets the case's formats, and names those of opaque arrays. */
bool afz_verify_choose_formats(afz_case *c, afz_verifying *v, afz_error *error);

/* Sets the case's `grad`, and the views of dout and the gradients. Forgets those that it leaves
 * out. */
bool afz_verify_fit_gradients(afz_case *c, afz_verifying *v, afz_error *error);

/* Gives a gradient of afz_case_problem's the format of its array. A wide one keeps its tensor's, if
 * that holds all its values. */
bool afz_verify_gradient_format(afz_tensor *tensor, afz_verifying *v, const afz_case *c, int role,
                                afz_error *error);

/* Such an array may hold the values of a narrower format. */
static inline bool afz_array_is_wide(const afz_array *array) {
    return array->type == AFZ_F32 || array->type == AFZ_F64;
}

/* Whether `dtype` holds every used value of the array. */
bool afz_verify_holds(const afz_verifying *v, const afz_case *c, afz_role role, int dtype);

/* Copies the used values into a tensor of afz_case_problem's, which it allocates. */
bool afz_verify_load(afz_tensor *tensor, afz_verifying *v, const afz_case *c, afz_role role,
                     afz_error *error);

AFZ_PRINTF(2) void afz_verify_note(afz_verifying *v, const char *format, ...);

#endif
