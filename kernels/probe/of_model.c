#include "kernels/model/functions.h"
#include "kernels/probe/target.h"

/* Odd, so that every bit of the inputs varies. */
enum { STRIDE = 16385, SAMPLES = AFZ_BINADE_SIZE / STRIDE + 1 };

static const char *multiply(const afz_target *target, afz_dots *batches, int count, int instruction,
                            int dtype) {
    const afz_adder *adder = &target->profile->adders[instruction][dtype];
#pragma omp parallel for
    for (int i = 0; i < count; i++) afz_adder_dots(batches[i].d, adder, dtype, &batches[i]);
    return NULL;
}

static const char *sweep(const afz_target *target, afz_worst worst[AFZ_BINADES],
                         afz_function function) {
#pragma omp parallel for
    for (uint32_t binade = 0; binade < AFZ_BINADES; binade++) {
        worst[binade].error = -1;
        for (uint32_t i = 0; i < SAMPLES; i++) {
            const float x = afz_swept_input(binade * AFZ_BINADE_SIZE + i * STRIDE);
            const float y = afz_approximation(x, target->profile, function);
            const double error = afz_function_error(function, y, afz_function_value(function, x));
            if (error > worst[binade].error) worst[binade] = (afz_worst){x, y, error};
        }
    }
    return NULL;
}

void afz_target_of_model(afz_target *target, const afz_profile *profile) {
    *target =
        (afz_target){.profile = profile, .stride = STRIDE, .multiply = multiply, .sweep = sweep};
    for (int i = 0; i < AFZ_INSTRUCTIONS; i++)
        for (int dtype = 0; dtype < AFZ_ADDER_FORMATS; dtype++)
            target->has[i][dtype] = profile->adders[i][dtype].products > 0;
}

#ifndef AFZ_HAVE_CUDA
const char *afz_target_of_gpu(afz_target *target) {
    (void)target;
    return "this build has no CUDA";
}
#endif
