/* A profile's approximate functions. A profile gives only their largest errors, so each is the
 * exact function, rounded to the coarsest grid that keeps within that error. As on the hardware, a
 * result that is a power of two is exact. */
#ifndef AFZ_KERNELS_MODEL_FUNCTIONS_H
#define AFZ_KERNELS_MODEL_FUNCTIONS_H

#include "attnfuzz/attnfuzz.h"

/* x = function(x), for `n` values. */
void afz_approximate(float *x, int n, const afz_profile *profile, afz_function function);

static inline float afz_approximation(float x, const afz_profile *profile, afz_function function) {
    afz_approximate(&x, 1, profile, function);
    return x;
}

#endif
