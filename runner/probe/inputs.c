#include "runner/probe/inputs.h"

#include <math.h>

#include "core/dtype.h"
#include "core/profile.h"

enum { ACCUMULATOR = -1, WIDEST_GAP = AFZ_MOST_ALIGNED + 4 };

/* One lane as it is filled. */
typedef struct drawing {
    afz_dots *dots;
    int lane, dtype;
    int fraction, least, most; /* the format's fraction bits, and its normal exponents */
    int first, span;           /* terms go to these places, which small blocks share too */
    bool subnormal;
    uint64_t state;
} drawing;

static uint64_t draw(drawing *d) {
    return afz_mix(d->state += 0x9E3779B97F4A7C15U);
}

static int between(drawing *d, int low, int high) {
    return low + (int)((draw(d) >> 32) * (uint64_t)(high - low + 1) >> 32);
}

static float any_sign(drawing *d) {
    return draw(d) & 1 ? -1 : 1;
}

/* In [1, 2): a power of two, two bits, all bits, or random ones. */
static float mantissa(drawing *d, int fraction) {
    const uint32_t all = (1U << fraction) - 1;
    const uint32_t kinds[] = {0, 0, 1U << between(d, 0, fraction - 1), all,
                              (uint32_t)draw(d) & all};
    return 1 + ldexpf((float)kinds[between(d, 0, AFZ_COUNT(kinds) - 1)], -fraction);
}

static float factor(drawing *d, int exponent) {
    return afz_value_round(ldexpf(mantissa(d, d->fraction), exponent), d->dtype);
}

static int any_place(drawing *d) {
    return between(d, 0, 3) ? d->first + between(d, 0, d->span - 1) : ACCUMULATOR;
}

/* Puts a term of this exponent in a place, if the place's format can hold it. */
static void put(drawing *d, int place, int exponent, float sign) {
    if (place == ACCUMULATOR) {
        if (exponent < 128) d->dots->c[d->lane] = sign * ldexpf(mantissa(d, 23), exponent);
        return;
    }
    const int lowest = d->least - (d->subnormal ? d->fraction : 0);
    const int low = (int)afz_imax(lowest, exponent - d->most);
    const int high = (int)afz_imin(d->subnormal ? d->least : d->most, exponent - lowest);
    if (low > high) return;
    const int left = between(d, low, high);
    const float x = sign * factor(d, left);
    const float y = factor(d, exponent - left);
    const bool swapped = draw(d) & 1;
    d->dots->a[place][d->lane] = swapped ? y : x;
    d->dots->b[place][d->lane] = swapped ? x : y;
}

static void put_cancelling(drawing *d, int exponent) {
    const int place = d->first + between(d, 0, d->span - 1);
    const int other = any_place(d);
    put(d, place, exponent, any_sign(d));
    const float a = d->dots->a[place][d->lane];
    const float b = d->dots->b[place][d->lane];
    if (other == ACCUMULATOR || other == place) {
        d->dots->c[d->lane] = -afz_tf32_of(a) * afz_tf32_of(b);
    } else {
        d->dots->a[other][d->lane] = -a;
        d->dots->b[other][d->lane] = b;
    }
}

/* The exponent of the large terms. Plain ones lie high, so that small products can lie far below.
 */
static int top_for(drawing *d, afz_craft craft) {
    const int high = (int)afz_imin(2 * d->most - 2, 40);
    if (craft == AFZ_SUBNORMAL_FACTORS) return d->least + between(d, -d->fraction - 6, d->most);
    if (craft == AFZ_UNDERFLOWING) return between(d, -152, -122);
    return craft == AFZ_OVERFLOWING ? between(d, 122, 130) : high - between(d, 0, 3);
}

static void fill_crafted(drawing *d, afz_craft craft) {
    const int top = top_for(d, craft);
    const int gap = between(d, 0, WIDEST_GAP);
    const float small_sign = any_sign(d);
    const int smalls = between(d, 0, 1) ? 1 : between(d, 1, d->span);
    for (int i = 0; i < smalls; i++)
        put(d, any_place(d), top - gap - (i ? between(d, 0, 2) : 0), small_sign);
    const float sign = any_sign(d);
    const int shape = (int)craft < AFZ_PLAIN_CRAFTS ? (int)craft : between(d, 0, AFZ_CARRYING);
    if (shape == AFZ_CANCELLING) put_cancelling(d, top);
    if (shape == AFZ_ROUNDED) put(d, any_place(d), top, sign);
    for (int i = shape == AFZ_CARRYING ? between(d, 2, d->span) : 0; i > 0; i--)
        put(d, any_place(d), top, sign);
    if (craft == AFZ_LARGE_ACCUMULATOR) put(d, ACCUMULATOR, top + between(d, 0, 30), any_sign(d));
}

static void spoil(drawing *d) {
    static const float specials[] = {INFINITY, -INFINITY, NAN, -0.0F, -0.0F};
    for (int i = between(d, 1, 2); i > 0; i--) {
        const float x = specials[between(d, 0, AFZ_COUNT(specials) - 1)];
        const int place = any_place(d);
        if (place == ACCUMULATOR)
            d->dots->c[d->lane] = x;
        else
            d->dots->a[place][d->lane] = isinf(x) && d->dtype == AFZ_E4M3 ? NAN : x;
    }
}

/* From 32 random bits. The exponent is one of `count` from `low` up. */
static float random_factor(const drawing *d, uint32_t bits, int low, int count) {
    const int exponent = low + (int)((bits >> 23 & 0xFF) * (uint32_t)count >> 8);
    const uint32_t kept = bits & 0x807FFFFFU & ~0U << (23 - d->fraction);
    const uint32_t field = (uint32_t)afz_imax(exponent + 127, 0) << 23;
    return afz_value_round(afz_bits_float_(kept | field), d->dtype);
}

static void fill_random(drawing *d, int depth) {
    const int lowest = d->least - (int)afz_imin(d->fraction, 4);
    const int count = (int)afz_imin(1 << between(d, 0, 7), d->most - lowest + 1);
    const int highest = d->most > 15 && between(d, 0, 7) ? 60 : d->most;
    const int low = between(d, (int)afz_imin(afz_imax(lowest, -highest - 10), highest - count + 1),
                            highest - count + 1);
    for (int t = 0; t < depth; t++) {
        const uint64_t bits = draw(d);
        d->dots->a[t][d->lane] = random_factor(d, (uint32_t)bits, low, count);
        d->dots->b[t][d->lane] = random_factor(d, (uint32_t)(bits >> 32), low, count);
    }
    if (between(d, 0, 7)) put(d, ACCUMULATOR, 2 * (low + count) + between(d, -12, 12), any_sign(d));
}

void afz_dots_draw(afz_dots *dots, int dtype, afz_craft craft, int depth, uint64_t seed) {
    const afz_format *format = &afz_formats[dtype];
    drawing d = {.dots = dots,
                 .dtype = dtype,
                 .fraction = -ilogb(format->unit) - 1,
                 .least = ilogb(format->min_normal),
                 .most = ilogb(format->max),
                 .subnormal = craft == AFZ_SUBNORMAL_FACTORS,
                 .state = afz_mix(seed)};
    memset(dots, 0, sizeof *dots);
    for (; d.lane < AFZ_LANES; d.lane++) {
        d.span = 1 << between(&d, 1, ilogb(depth));
        d.first = d.span * between(&d, 0, depth / d.span - 1);
        if (craft == AFZ_RANDOM)
            fill_random(&d, depth);
        else
            fill_crafted(&d, craft);
        if (craft == AFZ_NOT_FINITE) spoil(&d);
    }
}
