#include "reports/html/axis.h"

enum { WANTED_TICKS = 6 };
#define ROOM_AT_ENDS 0.05
#define FAR_FROM_ZERO 40.0
#define LEAST_SIGNED 0.1 /* so that noise is not drawn as a trend; a factor of 2 does the same */
#define WIDEST 1e60

static bool is_logarithmic(const afz_axis *axis) {
    return axis->scale <= AFZ_SCALE_TIME;
}

static bool reaches_far(const afz_axis *axis) {
    return axis->scale == AFZ_SCALE_SIGNED && fmax(-axis->least, axis->most) > FAR_FROM_ZERO;
}

static double warp(const afz_axis *axis, double value) {
    return is_logarithmic(axis) ? log2(value) : reaches_far(axis) ? asinh(2 * value) : value;
}

bool afz_axis_can_show(const afz_axis *axis, double value) {
    return fabs(value) < WIDEST && (!is_logarithmic(axis) || value > 1 / WIDEST);
}

void afz_axis_take(afz_axis *axis, double value) {
    if (!afz_axis_can_show(axis, value)) return;
    axis->least = axis->filled ? fmin(axis->least, value) : value;
    axis->most = axis->filled ? fmax(axis->most, value) : value;
    axis->filled = true;
}

double afz_axis_place(const afz_axis *axis, double value) {
    return (warp(axis, value) - axis->from) / (axis->to - axis->from);
}

static void tick(afz_axis *axis, double value) {
    const double place = afz_axis_place(axis, value);
    if (place >= 0 && place <= 1 && axis->tick_count < AFZ_MAX_TICKS)
        axis->ticks[axis->tick_count++] = value;
}

static void even_ticks(afz_axis *axis, double low, double high) {
    const double rough = (high - low) / WANTED_TICKS;
    const double decade = pow(10, floor(log10(rough)));
    double step = decade * (rough > 5 * decade ? 10 : rough > 2 * decade ? 5 : 2);
    if (axis->scale == AFZ_SCALE_LENGTH) step = fmax(exp2(ceil(log2(rough))), 1);
    for (int i = 0; i < AFZ_MAX_TICKS; i++) tick(axis, (floor(low / step) + i) * step);
}

/* At powers of `base`, from the power `low` to `high`, with `sign`. */
static void power_ticks(afz_axis *axis, double base, double low, double high, int wanted,
                        int sign) {
    const int step = (int)fmax(ceil((high - low) / wanted), 1);
    for (int power = (int)ceil(low / step) * step; power <= high; power += step)
        tick(axis, sign * pow(base, power));
}

static void logarithmic_ticks(afz_axis *axis) {
    const double octaves = axis->to - axis->from;
    const double low = axis->from * log10(2);
    const double high = axis->to * log10(2);
    if (octaves < 2.5) {
        even_ticks(axis, exp2(axis->from), exp2(axis->to));
    } else if (axis->scale == AFZ_SCALE_LENGTH) {
        power_ticks(axis, 2, fmax(axis->from, 0), axis->to, WANTED_TICKS + 1, 1);
    } else if (high - low > 2.1) {
        power_ticks(axis, 10, low, high, WANTED_TICKS, 1);
    } else {
        static const double steps[] = {1, 2, 5};
        for (int i = 0; i < AFZ_MAX_TICKS; i++)
            tick(axis, steps[i % 3] * pow(10, floor(low) + floor(i / 3.0)));
    }
}

void afz_axis_settle(afz_axis *axis) {
    if (!is_logarithmic(axis)) {
        const double least = axis->scale == AFZ_SCALE_SIGNED ? LEAST_SIGNED : 0;
        axis->least = fmin(axis->least, -least);
        axis->most = fmax(axis->most, fmax(least, 1 / WIDEST));
    }
    const double span = warp(axis, axis->most) - warp(axis, axis->least);
    const double room = fmax(span * ROOM_AT_ENDS, is_logarithmic(axis) ? (1 - span) / 2 : 0);
    axis->from = axis->scale == AFZ_SCALE_RATE ? 0 : warp(axis, axis->least) - room;
    axis->to = warp(axis, axis->most) + room;
    if (is_logarithmic(axis)) {
        logarithmic_ticks(axis);
    } else if (reaches_far(axis)) {
        tick(axis, 0);
        const double decades = log10(fmax(-axis->least, axis->most));
        for (int sign = -1; sign <= 1; sign += 2)
            power_ticks(axis, 10, decades > 3 ? 1 : 0, decades, 3, sign);
    } else {
        even_ticks(axis, axis->from, axis->to);
    }
}

afz_phrase afz_axis_label(const afz_axis *axis, double tick) {
    const int64_t whole = axis->scale == AFZ_SCALE_LENGTH ? (int64_t)tick : 0;
    if (whole && whole % (1 << 20) == 0) return afz_phrase_of("%gM", tick / (1 << 20));
    if (whole && whole % (1 << 10) == 0) return afz_phrase_of("%gK", tick / (1 << 10));
    if (axis->scale == AFZ_SCALE_TIME) return afz_time_words(tick);
    if (axis->scale != AFZ_SCALE_ERROR) return afz_phrase_of(whole ? "%.0f" : "%.4g", tick + 0.0);
    const int power = (int)floor(log10(tick) + 1e-9);
    return afz_phrase_of("%.3ge%+03d", tick / pow(10, power), power);
}
