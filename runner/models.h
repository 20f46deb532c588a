/* The kernels model/NAME and model/FILE. They are made here, since kernels/ reads no profiles. */
#ifndef AFZ_RUNNER_MODELS_H
#define AFZ_RUNNER_MODELS_H

#include "core/base.h"

/* The built-in kernels, then `model`, which is Hopper's, and the model of each shipped profile. */
const afz_kernel *afz_shipped_kernel(int index);

/* The FILE of a selector model/FILE; NULL for any other selector. */
const char *afz_model_path(const char *selector);

/* The model of a profile's file, until the next call; NULL if it cannot be read. */
const afz_kernel *afz_model_load(const char *path, afz_error *error);

#endif
