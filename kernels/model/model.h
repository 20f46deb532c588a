/* model: flash attention on the CPU, in a profile's arithmetic. */
#ifndef AFZ_KERNELS_MODEL_MODEL_H
#define AFZ_KERNELS_MODEL_MODEL_H

#include "attnfuzz/attnfuzz.h"

/* A kernel, and what it points to. It must not be moved. */
typedef struct afz_model {
    afz_kernel kernel;
    afz_profile profile;
    char name[48], formats[32];
} afz_model;

/* The kernel takes the formats that the profile has adders for. */
void afz_model_make(afz_model *model, const afz_profile *profile, const char *name);

/* The profile whose arithmetic a kernel has; NULL if it is not a model. */
const afz_profile *afz_model_profile(const afz_kernel *kernel);

#endif
