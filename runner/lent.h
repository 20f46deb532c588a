/* What the Python package asks of the library about tensors that it holds. */
#ifndef AFZ_RUNNER_LENT_H
#define AFZ_RUNNER_LENT_H

#include "core/base.h"

/* A list of these ends with one whose name is NULL. The names are those of a saved file. */
typedef struct afz_lent {
    const char *name;
    const void *dl_tensor;
} afz_lent;

/* What `verify` does with a file. Returns the trial's line of results.jsonl, to be freed, or NULL.
 * The last three texts may be NULL. */
AFZ_EXPORT char *afz_python_verify(const afz_lent *tensors, const char *words, const char *contract,
                                   const char *conventions, const char *arch, afz_error *error);

/* Writes contiguous tensors of floats or booleans, with the case's words as metadata. */
AFZ_EXPORT bool afz_python_save(const afz_lent *tensors, const char *path, const char *words,
                                afz_error *error);

#endif
