#include "runner/probe/probe.h"

#include <mpfr.h>

enum { RANDOM_ON_GPU = 1 << 20, RANDOM_ON_MODEL = 1 << 13, PRECISION = 128 };

static double exact_value(afz_function function, float x) {
    MPFR_DECL_INIT(y, PRECISION);
    mpfr_set_flt(y, x, MPFR_RNDN);
    switch (function) {
    case AFZ_EX2: mpfr_exp2(y, y, MPFR_RNDN); break;
    case AFZ_LG2: mpfr_log2(y, y, MPFR_RNDN); break;
    case AFZ_RCP: mpfr_ui_div(y, 1, y, MPFR_RNDN); break;
    case AFZ_TANH: mpfr_tanh(y, y, MPFR_RNDN); break;
    }
    return mpfr_get_d(y, MPFR_RNDN);
}

/* The sweep's reference is the target's own float64, which may be what is wrong. So MPFR judges the
 * worst input of every binade again, and the two may differ only by float64's error. */
bool afz_probe_function(afz_worst *worst, const afz_target *target, afz_function function,
                        afz_error *error) {
    afz_worst found[AFZ_BINADES] = {{0}};
    const char *name = afz_function_names[function];
    const char *trouble = target->sweep(target, found, function);
    if (trouble) return afz_fail(error, "the probe of %s failed: %s", name, trouble);
    worst->error = -1;
    for (const afz_worst *w = found; w < found + AFZ_BINADES; w++) {
        const double exact = afz_function_error(function, w->y, exact_value(function, w->x));
        if (exact != w->error && !(fabs(exact - w->error) <= 0x1p-45 * fmax(exact, 1)))
            return afz_fail(error, "%s(%a) is %a, off by %g in float64 and by %g in MPFR", name,
                            w->x, w->y, w->error, exact);
        if (exact > worst->error) *worst = (afz_worst){w->x, w->y, exact};
    }
    return true;
}

/* Up to three digits. */
static double stated(double error) {
    const double bounded = fmin(fmax(error, AFZ_LEAST_FUNCTION_ERROR), AFZ_MOST_FUNCTION_ERROR);
    const double scale = pow(10, 2 - floor(log10(bounded)));
    return fmin(ceil(bounded * scale) / scale, AFZ_MOST_FUNCTION_ERROR);
}

bool afz_probe(afz_probed *probed, const afz_profile *profile, afz_error *error) {
    afz_target target;
    const char *trouble = profile ? NULL : afz_target_of_gpu(&target);
    if (trouble) return afz_fail(error, "the probe cannot run: %s", trouble);
    if (profile) afz_target_of_model(&target, profile);
    *probed = (afz_probed){.stride = target.stride};
    afz_profile_init(&probed->profile, "measured");
    for (int i = 0; i < AFZ_INSTRUCTIONS; i++)
        for (int dtype = 0; dtype < AFZ_ADDER_FORMATS; dtype++) {
            afz_fit *fit = &probed->fits[i][dtype];
            if (target.has[i][dtype] &&
                !afz_probe_adder(fit, &target, i, dtype, profile ? RANDOM_ON_MODEL : RANDOM_ON_GPU,
                                 error))
                return false;
            if (fit->fits) probed->profile.adders[i][dtype] = fit->adder;
        }
    for (int f = 0; f < AFZ_FUNCTIONS; f++) {
        if (!afz_probe_function(&probed->worst[f], &target, f, error)) return false;
        probed->profile.errors[f] = stated(probed->worst[f].error);
    }
    return true;
}
