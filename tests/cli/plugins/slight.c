/* The example kernel, with variants that are slightly worse and still within the limit. The bare
 * name runs variant number CHOSEN. */
#include "example.h"

#include <math.h>
#include <stdlib.h>

#ifndef CHOSEN
#define CHOSEN 0
#endif

/* Noise and shift are in thousandths of an ulp, and come before the output's rounding. That has a
 * variance of 1/12, so noise of width sqrt(1.1^2 - 1) adds a tenth to the RMS error, or less in a
 * case whose outputs are exact. */
enum { NOISE_WIDTH, SHIFT, FROM_KEYS };
static const afz_variant variants[] = {{"plain", {0}},
                                       {"noisy", {458}},
                                       {"biased", {0, -100}},
                                       {"noisy_if_long", {950, 0, 257}},
                                       {NULL, {0}}};

static int choose(const afz_problem *problem) {
    (void)problem;
    return CHOSEN;
}

static float disturbed(float x, const afz_problem *p, unsigned short random[3]) {
    const int is_f16 = p->out.dtype == AFZ_F16;
    if (p->nk < p->params[FROM_KEYS] || fabsf(x) < (is_f16 ? 0x1p-14F : 0x1p-126F)) return x;
    const double ulp = copysign(ldexp(1, ilogbf(x) - (is_f16 ? 10 : 7)), x);
    const double noise = (double)p->params[NOISE_WIDTH] * (erand48(random) - 0.5);
    return (float)(x + ulp * (noise + (double)p->params[SHIFT]) / 1000);
}

/* With no feature declared, the output is contiguous. */
static int launch(const afz_problem *p, void *stream) {
    const int64_t count = (int64_t)p->b * p->hq * p->nq * p->dv;
    float *wide = malloc((size_t)count * sizeof *wide);
    if (!wide) return 1;
    afz_problem in_f32 = *p;
    in_f32.out.data = wide;
    in_f32.out.dtype = AFZ_F32;
    const int status = example_kernel(0)->launch(&in_f32, stream);
    unsigned short random[3] = {1, (unsigned short)p->nq, (unsigned short)p->nk};
    for (int64_t i = 0; i < count; i++)
        afz_value_store(p->out.data, (int)p->out.dtype, i, disturbed(wide[i], p, random));
    free(wide);
    return status;
}

const afz_kernel *afz_plugin_kernel(int index) {
    static afz_kernel kernel;
    kernel = *example_kernel(0);
    kernel.name = "slight";
    kernel.formats = "f16 bf16";
    kernel.conventions = "deterministic";
    kernel.contract = "flash";
    kernel.variants = variants;
    kernel.choose = choose;
    kernel.launch = launch;
    return index == 0 ? &kernel : NULL;
}
