/* What the probe found, in words. All but the profile is comments, so the whole is a profile. */
#include "runner/probe/probe.h"

enum { UNITS = AFZ_INSTRUCTIONS * AFZ_ADDER_FORMATS };

#define SAY(...) afz_append(text, AFZ_PROBE_TEXT, __VA_ARGS__)

/* Units are numbered by format, and then by instruction. */
static const afz_fit *fit_of(const afz_probed *probed, int unit) {
    return &probed->fits[unit % AFZ_INSTRUCTIONS][unit / AFZ_INSTRUCTIONS];
}

static void say_unit(char *text, int unit) {
    char name[32] = "";
    afz_adder_name_append(name, sizeof name, unit % AFZ_INSTRUCTIONS, unit / AFZ_INSTRUCTIONS);
    SAY("#   %-15s", name);
}

static void say_adder(char *text, const char *before, const afz_adder *adder) {
    SAY("%s%s", before, adder->products ? "" : " none");
    afz_adder_append(text, AFZ_PROBE_TEXT, adder);
    SAY("\n");
}

bool afz_probed_fits(const afz_probed *probed) {
    for (int unit = 0; unit < UNITS; unit++)
        if (fit_of(probed, unit)->tried && !fit_of(probed, unit)->fits) return false;
    for (int f = 0; f < AFZ_FUNCTIONS; f++)
        if (probed->worst[f].error > AFZ_MOST_FUNCTION_ERROR) return false;
    return true;
}

/* An instruction that could not be tried is no difference, unless its whole format is missing. */
static bool compare_unit(char *text, const afz_probed *probed, const afz_profile *other, int unit) {
    const int instruction = unit % AFZ_INSTRUCTIONS;
    const int dtype = unit / AFZ_INSTRUCTIONS;
    const afz_fit *fit = fit_of(probed, unit);
    const afz_adder *theirs = &other->adders[instruction][dtype];
    if (fit->tried ? afz_fit_admits(fit, theirs, dtype)
                   : !theirs->products || fit_of(probed, unit ^ 1)->tried)
        return false;
    say_unit(text, unit);
    if (fit->tried && !fit->fits)
        SAY("found    no adder that fits\n");
    else
        say_adder(text, "found   ", &fit->adder);
    say_adder(text, "#                  expected", theirs);
    return true;
}

int afz_probed_compare(char text[AFZ_PROBE_TEXT], const afz_probed *probed,
                       const afz_profile *other) {
    int count = 0;
    for (int unit = 0; unit < UNITS; unit++) count += compare_unit(text, probed, other, unit);
    for (int f = 0; f < AFZ_FUNCTIONS; f++) {
        if (probed->worst[f].error <= other->errors[f]) continue;
        SAY("#   %-15sfound an error of %.4g, expected at most %.4g\n", afz_function_names[f],
            probed->worst[f].error, other->errors[f]);
        count++;
    }
    return count;
}

const afz_profile *afz_probed_nearest(const afz_probed *probed) {
    const afz_profile *own = afz_profile_of_card(probed->profile.cards[0]);
    const afz_profile *nearest = NULL;
    int least = INT32_MAX;
    for (int i = 0; afz_profile_shipped(i); i++) {
        char text[AFZ_PROBE_TEXT] = "";
        const afz_profile *other = afz_profile_shipped(i);
        const int distance = 2 * afz_probed_compare(text, probed, other) + (other != own);
        if (distance < least) least = distance, nearest = other;
    }
    return nearest;
}

static void say_fit(char *text, const afz_fit *fit) {
    if (!fit->tried) {
        SAY("not tried: the target, or this build, lacks it\n");
    } else if (fit->fits) {
        SAY("%lld dot products, all the same bit for bit\n", (long long)fit->tried);
    } else {
        say_adder(text, "NO ADDER FITS. The nearest is", &fit->adder);
        SAY("#                  and gives %a where the target gave %a\n", fit->expected, fit->got);
    }
}

void afz_probed_append(char text[AFZ_PROBE_TEXT], const afz_probed *probed) {
    char profile[AFZ_PROFILE_TEXT];
    afz_profile_format(profile, &probed->profile);
    SAY("%s\n# The model of this profile against the target:\n", profile);
    for (int unit = 0; unit < UNITS; unit++) {
        say_unit(text, unit);
        say_fit(text, fit_of(probed, unit));
    }
    if (probed->stride == 1)
        SAY("# The worst of all float32 inputs, confirmed by MPFR:\n");
    else
        SAY("# The worst of one float32 input in %d, confirmed by MPFR:\n", probed->stride);
    for (int f = 0; f < AFZ_FUNCTIONS; f++) {
        const afz_worst *w = &probed->worst[f];
        SAY("#   %s(%.9g) gave %.9g, an error of 2^%.2f\n", afz_function_names[f], w->x, w->y,
            log2(w->error));
    }
}
