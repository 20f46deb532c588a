#include "core/profile.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "core/words.h"

enum { VIA_DEPTH = 32 };

static const struct {
    const char *name, *text;
} files[] = {
#include "profiles.inc"
};

static afz_profile shipped[AFZ_COUNT(files)];

/* A test holds that they parse. */
static void parse_shipped(void) {
    afz_error error;
    for (int i = 0; i < AFZ_COUNT(files); i++)
        afz_profile_parse(&shipped[i], files[i].name, files[i].text, &error);
}

const afz_profile *afz_profile_shipped(int index) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, parse_shipped);
    return index < AFZ_COUNT(files) ? &shipped[index] : NULL;
}

static bool has_card(const afz_profile *profile, long capability) {
    for (int c = 0; c < AFZ_COUNT(profile->cards) && profile->cards[c]; c++)
        if (profile->cards[c] == capability) return true;
    return false;
}

/* The number in a name such as nvcc's sm_90 or sm_90a; else 0. */
static long capability_in(const char *name) {
    if (strncasecmp(name, "sm_", 3) != 0) return 0;
    char *rest = NULL;
    const long capability = strtol(name + 3, &rest, 10);
    return rest[strspn(rest, "af")] ? 0 : capability;
}

const afz_profile *afz_profile_named(const char *name, afz_error *error) {
    const char *names[AFZ_COUNT(files) + 1] = {NULL};
    for (int i = 0; i < AFZ_COUNT(files); i++) {
        const afz_profile *profile = afz_profile_shipped(i);
        if (strcasecmp(name, files[i].name) == 0 || has_card(profile, capability_in(name)))
            return profile;
        names[i] = files[i].name;
    }
    afz_name_require(names, name, "architecture", error);
    return NULL;
}

const afz_profile *afz_profile_of_card(int capability) {
    for (int i = 0; afz_profile_shipped(i); i++)
        if (has_card(&shipped[i], capability)) return &shipped[i];
    return afz_profile_named("any", &(afz_error){""});
}

bool afz_profile_load(afz_profile *profile, const char *name, afz_error *error) {
    const afz_profile *named = afz_profile_named(name, error);
    if (named) *profile = *named;
    if (named || (!strpbrk(name, "./") && access(name, F_OK) != 0)) return named;
    char *text = afz_text_load(name, error);
    const bool parsed = text && afz_profile_parse(profile, name, text, error);
    free(text);
    return parsed;
}

/* A block errs no more than the smaller ones that it can be cut into. */
afz_adder afz_adder_rougher(afz_adder a, afz_adder b) {
    a.flushes |= b.flushes;
    if (b.aligning != AFZ_TO_NEAREST) a.aligning = b.aligning;
    if (b.rounding != AFZ_TO_NEAREST) a.rounding = b.rounding;
    a.products = (int)afz_imin(a.products, b.products);
    a.aligned = (int)afz_imin(a.aligned, b.aligned);
    a.kept = (int)afz_imin(a.kept, b.kept);
    return a;
}

/* The blocks of mma.sync on the f16 adder start from 0 at each VIA_DEPTH products, so their
 * errors do not grow with the sum's length. Limits allow a sum one block more than it has, and so
 * two at least. If those two cover them, they do not count. */
static bool covers_via_f16(const afz_adder *wide, const afz_adder *via) {
    return via->aligned >= wide->aligned && via->kept >= wide->kept &&
           VIA_DEPTH * afz_adder_error(via) <= 2 * via->products * afz_adder_error(wide);
}

afz_adder afz_profile_roughest(const afz_profile *profile, int dtype) {
    const afz_adder *sync = &profile->adders[AFZ_MMA_SYNC][dtype];
    afz_adder a = profile->adders[AFZ_WGMMA][dtype];
    if (!a.products && sync->products && !sync->via_f16) return *sync;
    if (!a.products) a = afz_profile_of_card(0)->adders[AFZ_WGMMA][dtype];
    if (!sync->products) return a;
    afz_adder b = *sync;
    if (b.via_f16 && covers_via_f16(&a, &b)) b.products = a.products;
    return afz_adder_rougher(a, b);
}

static double rounding_error(int bits, int rounding) {
    return ldexp(rounding == AFZ_TO_NEAREST ? 0.5 : 1, -bits);
}

double afz_adder_error(const afz_adder *adder) {
    return (adder->products + 1) * rounding_error(adder->aligned, adder->aligning) +
           rounding_error(adder->kept, adder->rounding);
}
