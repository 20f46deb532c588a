/* The probe: finds the profile of a GPU, or of a model, from its results alone. */
#ifndef AFZ_RUNNER_PROBE_PROBE_H
#define AFZ_RUNNER_PROBE_PROBE_H

#include "core/profile.h"
#include "kernels/probe/target.h"

/* What was found of one instruction in one format. */
typedef struct afz_fit {
    int64_t tried; /* dot products; 0 if the target has no such instruction */
    bool fits;
    afz_adder adder;     /* the one that fits; else the one that explained most */
    float got, expected; /* a result that it does not explain, and its own */
} afz_fit;

/* Plain data, so that it can cross a pipe. */
typedef struct afz_probed {
    afz_profile profile; /* the adders that fit, and the errors, rounded up to three digits */
    afz_fit fits[AFZ_INSTRUCTIONS][AFZ_ADDER_FORMATS];
    afz_worst worst[AFZ_FUNCTIONS]; /* with the error as MPFR has it */
    int stride;
} afz_probed;

/* Measures the model of `profile`, or the GPU if that is NULL, so only a worker calls it. Fails if
 * it could not measure: that nothing fits is a result. */
bool afz_probe(afz_probed *probed, const afz_profile *profile, afz_error *error);

/* Its parts. The adder is confirmed on `random` dot products, and a quarter as many crafted. */
bool afz_probe_adder(afz_fit *fit, const afz_target *target, int instruction, int dtype,
                     int64_t random, afz_error *error);
bool afz_probe_function(afz_worst *worst, const afz_target *target, afz_function function,
                        afz_error *error);

/* Whether another adder gives every result that was tried too. Some settings cannot show, such as
 * how a sum is rounded that never has more bits than are kept. */
bool afz_fit_admits(const afz_fit *fit, const afz_adder *adder, int dtype);

enum { AFZ_PROBE_TEXT = 8192 };

/* Whether a profile can state all that was measured. */
bool afz_probed_fits(const afz_probed *probed);

/* The shipped profile that differs least, and among those the card's own. */
const afz_profile *afz_probed_nearest(const afz_probed *probed);

/* Appends a comment for each way in which the measurements differ from `other`, and returns how
 * many there are. A function differs if its error is larger. */
int afz_probed_compare(char text[AFZ_PROBE_TEXT], const afz_probed *probed,
                       const afz_profile *other);

/* Appends the profile, with the evidence in comments. */
void afz_probed_append(char text[AFZ_PROBE_TEXT], const afz_probed *probed);

#endif
