/* What the probe measures: a GPU's instructions, or the model of a profile. */
#ifndef AFZ_KERNELS_PROBE_TARGET_H
#define AFZ_KERNELS_PROBE_TARGET_H

#include <math.h>

#include "kernels/model/adder.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The float32 values of one sign and exponent. */
enum { AFZ_BINADES = 512, AFZ_BINADE_SIZE = 1 << 23 };

typedef struct afz_worst {
    float x, y;
    double error;
} afz_worst;

/* A function that returns a string returns NULL, or why it failed. */
typedef struct afz_target {
    const afz_profile *profile; /* of a model */
    bool has[AFZ_INSTRUCTIONS][AFZ_ADDER_FORMATS];
    int stride; /* `sweep` tries one in so many inputs */

    /* Sets `d` in each of `count` batches. */
    const char *(*multiply)(const struct afz_target *target, afz_dots *batches, int count,
                            int instruction, int dtype);
    /* Finds the input of each binade at which the function's error is largest. */
    const char *(*sweep)(const struct afz_target *target, afz_worst worst[AFZ_BINADES],
                         afz_function function);
} afz_target;

void afz_target_of_model(afz_target *target, const afz_profile *profile);
const char *afz_target_of_gpu(afz_target *target);

/* The instructions take a subnormal input as zero, so those are tried as zero. */
AFZ_INLINE float afz_swept_input(uint32_t bits) {
    return afz_bits_float_(bits & 0x7F800000U ? bits : bits & 0x80000000U);
}

AFZ_INLINE double afz_function_value(afz_function function, double x) {
    if (function == AFZ_EX2) return exp2(x);
    if (function == AFZ_LG2) return log2(x);
    return function == AFZ_RCP ? 1 / x : tanh(x);
}

/* The error that a profile states; never NaN. A result that is subnormal may be flushed. */
AFZ_INLINE double afz_function_error(afz_function function, float y, double exact) {
    const double size = function == AFZ_LG2 ? fmax(fabs(exact), 1.0) : fabs(exact);
    if (exact != exact || y != y) return exact != exact && y != y ? 0 : INFINITY;
    if (fabs(exact) >= 0x1p128) return y == copysign((double)INFINITY, exact) ? 0 : INFINITY;
    if (size < 0x1p-126) return fabsf(y) <= 0x1p-126F ? 0 : INFINITY;
    return fabs(y - exact) / size;
}

#ifdef __cplusplus
}
#endif

#endif
