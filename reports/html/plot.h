/* Line and scatter charts as inline SVG. A kernel has one colour, shape and dash in all of them. */
#ifndef AFZ_REPORTS_HTML_PLOT_H
#define AFZ_REPORTS_HTML_PLOT_H

#include "reports/html/axis.h"

/* `low` and `high` are the edges of a band, if the plot has bands. */
typedef struct afz_point {
    const afz_kernel_summary *kernel;
    double x, y, low, high;
} afz_point;

typedef enum afz_plot_kind {
    AFZ_LINES,  /* a kernel's points follow one another, in the order of x */
    AFZ_BANDED, /* likewise, with a band */
    AFZ_TRADE   /* single points in the order of x; those that no sound one beats are named */
} afz_plot_kind;

typedef struct afz_plot {
    const char *title;
    afz_plot_kind kind;
    afz_axis x, y;
    const afz_point *points;
    int count;
} afz_plot;

/* Leaves out points that the axes cannot show, and writes nothing if fewer than two are left. */
void afz_plot_write(FILE *file, afz_plot plot);

/* Whether a point of an AFZ_TRADE plot is sound, and clearly lower than all sound ones before it.
 */
bool afz_plot_is_unbeaten(const afz_point *points, int index);

/* The marks of so many kernels. A page needs them once. */
void afz_plot_define_marks(FILE *file, int kernels);

/* A sample of the kernel's line, for a legend. */
void afz_plot_key(FILE *file, const afz_kernel_summary *kernel);

/* Error and bias against key count, and error against head size, of each kernel's account. One
 * alone gets a band. */
void afz_plot_accounts(FILE *file, const afz_kernel_summary *const *kernels,
                       const afz_account *const *accounts, int count);

/* For a chart of any kind: opens its figure; and writes its axes' titles, centred on x and y. */
void afz_plot_open(FILE *file, const char *title, int width, int height);
void afz_plot_titles(FILE *file, const char *across, const char *up, int x, int y, int height);

#endif
