#include <criterion/criterion.h>

#include "runner/probe/probe.h"

static afz_probed probed;
static afz_error error;

static void expect_recovered(const afz_profile *profile) {
    char text[AFZ_PROBE_TEXT] = "";
    cr_assert(afz_probe(&probed, profile, &error), "%s", error.text);
    cr_expect(afz_probed_fits(&probed));
    cr_expect_eq(afz_probed_compare(text, &probed, profile), 0, "%s:\n%s", profile->name, text);
    cr_expect_arr_eq(probed.profile.adders, profile->adders, sizeof profile->adders);
    for (int f = 0; f < AFZ_FUNCTIONS; f++)
        cr_expect_gt(probed.profile.errors[f], 0.8 * profile->errors[f], "%s",
                     afz_function_names[f]);
}

Test(probe, recovers_every_shipped_profile_and_names_it) {
    for (int i = 0; afz_profile_shipped(i); i++) {
        expect_recovered(afz_profile_shipped(i));
        cr_expect_eq(afz_probed_nearest(&probed), afz_profile_shipped(i));
    }
}

Test(probe, recovers_invented_profiles) {
    static const char *const texts[] = {
        "f16/mma.sync products=2 aligned=30 kept=23 rounding=nearest\n"
        "f16/wgmma products=64 aligned=18 kept=15 aligning=down subnormals=flushed\n"
        "bf16/wgmma products=32 aligned=22 kept=20 aligning=nearest rounding=down floor=-140\n"
        "tf32/wgmma products=1 aligned=26 kept=23 subnormals=flushed\n"
        "ex2 error=1e-4\ntanh error=2^-8\n",
        "e4m3/wgmma products=8 aligned=10 kept=10 aligning=nearest rounding=nearest\n"
        "e4m3/mma.sync products=4 aligned=21 kept=21 via=f16\n"
        "e5m2/wgmma products=64 aligned=40 kept=23 rounding=down\n"
        "bf16/wgmma products=32 aligned=8 kept=14 aligning=down\n" /* only underflow shows 14 */
        "bf16/mma.sync products=16 aligned=6 kept=4\n"
        "lg2 error=1e-5\nrcp error=2^-12\n",
    };
    for (int i = 0; i < AFZ_COUNT(texts); i++) {
        afz_profile profile;
        cr_assert(afz_profile_parse(&profile, "invented", texts[i], &error), "%s", error.text);
        expect_recovered(&profile);
    }
}

static const char *add_in_float32(const afz_target *target, afz_dots *batches, int count,
                                  int instruction, int dtype) {
    (void)target, (void)instruction, (void)dtype;
    for (afz_dots *dots = batches; dots < batches + count; dots++)
        for (int l = 0; l < AFZ_LANES; l++) {
            float pairs = 0;
            for (int t = 0; t < AFZ_DEPTH; t += 2)
                pairs += dots->a[t][l] * dots->b[t][l] + dots->a[t + 1][l] * dots->b[t + 1][l];
            dots->d[l] = dots->c[l] + pairs;
        }
    return NULL;
}

Test(probe, says_so_if_no_adder_fits) {
    const afz_target target = {.multiply = add_in_float32};
    afz_fit *fit = &probed.fits[AFZ_WGMMA][AFZ_F16];
    cr_assert(afz_probe_adder(fit, &target, AFZ_WGMMA, AFZ_F16, 1024, &error));
    cr_expect(!fit->fits && !afz_probed_fits(&probed));
    cr_expect_neq(fit->got, fit->expected);
}

/* Hopper's, but one result in a batch with no zero factor has a bit stuck. */
static const char *add_with_a_fault(const afz_target *target, afz_dots *batches, int count,
                                    int instruction, int dtype) {
    afz_target sound;
    afz_target_of_model(&sound, target->profile);
    sound.multiply(&sound, batches, count, instruction, dtype);
    for (afz_dots *dots = batches; dots < batches + count; dots++) {
        bool dense = true;
        for (int t = 0; t < AFZ_DEPTH; t++) dense &= dots->a[t][5] != 0 && dots->b[t][5] < 0.001F;
        if (dense) dots->d[5] = afz_bits_float_(afz_float_bits_(dots->d[5]) | 1);
    }
    return NULL;
}

Test(probe, random_products_refute_an_adder_that_fits_the_crafted_ones) {
    const afz_target target = {.profile = afz_profile_of_card(90), .multiply = add_with_a_fault};
    afz_fit fit;
    cr_assert(afz_probe_adder(&fit, &target, AFZ_WGMMA, AFZ_F16, 0, &error));
    cr_expect(fit.fits);
    cr_assert(afz_probe_adder(&fit, &target, AFZ_WGMMA, AFZ_F16, 1 << 14, &error));
    cr_expect(!fit.fits && fit.adder.aligned == 25);
}

static const char *understate(const afz_target *target, afz_worst worst[AFZ_BINADES],
                              afz_function function) {
    (void)target, (void)function;
    for (int i = 0; i < AFZ_BINADES; i++) worst[i] = (afz_worst){3, i == 7 ? 8.001F : 8, 0};
    return NULL;
}

Test(probe, mpfr_does_not_take_the_targets_word_for_an_error) {
    const afz_target target = {.sweep = understate};
    afz_worst worst;
    cr_assert(!afz_probe_function(&worst, &target, AFZ_EX2, &error));
    cr_expect(strstr(error.text, "MPFR"), "%s", error.text);
}
