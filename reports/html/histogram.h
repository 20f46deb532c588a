/* The histograms of a set of errors, in ulps and over the limit, with their percentiles. */
#ifndef AFZ_REPORTS_HTML_HISTOGRAM_H
#define AFZ_REPORTS_HTML_HISTOGRAM_H

#include "reports/words.h"

/* Every kernel of a report is drawn on the same axes, so that they can be compared by eye. */
typedef struct afz_histogram_axes {
    int last_bins[2]; /* in ulps, and over the limit */
    int decades;      /* of the share of elements */
} afz_histogram_axes;

afz_histogram_axes afz_histogram_axes_of(const afz_summary *summary);

/* Writes nothing if there is no element. */
void afz_histograms_write(FILE *file, const afz_histogram_axes *axes, const afz_errors *errors);

#endif
