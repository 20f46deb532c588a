/* A chart's axis: its range, where a value lies on it, and its ticks. */
#ifndef AFZ_REPORTS_HTML_AXIS_H
#define AFZ_REPORTS_HTML_AXIS_H

#include "reports/words.h"

/* The first three are logarithmic. The others take in zero, and a signed one that reaches far is
 * logarithmic away from it. */
typedef enum afz_scale {
    AFZ_SCALE_LENGTH,
    AFZ_SCALE_ERROR,
    AFZ_SCALE_TIME,
    AFZ_SCALE_RATE,
    AFZ_SCALE_SIGNED
} afz_scale;

enum { AFZ_MAX_TICKS = 12 };

/* With a title and a scale, and the rest zero, it is empty. */
typedef struct afz_axis {
    const char *title;
    afz_scale scale;
    double least, most; /* of the values */
    bool filled;

    /* Set by afz_axis_settle. */
    double from, to;
    double ticks[AFZ_MAX_TICKS];
    int tick_count;
} afz_axis;

bool afz_axis_can_show(const afz_axis *axis, double value);

/* Widens it to hold the value, if it can show it. */
void afz_axis_take(afz_axis *axis, double value);

/* Requires a value. Leaves some room at the ends, and chooses the ticks. */
void afz_axis_settle(afz_axis *axis);

/* 0 at one end and 1 at the other. */
double afz_axis_place(const afz_axis *axis, double value);

afz_phrase afz_axis_label(const afz_axis *axis, double tick);

#endif
