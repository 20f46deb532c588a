#include "reports/html/plot.h"

#include "reports/html/page.h"

enum { WIDTH = 380, HEIGHT = 250, LEFT = 62, RIGHT = 368, TOP = 8, BOTTOM = 210 };
enum { SHAPES = 7, MARKS = 8 * SHAPES, MOST_MARKED = 24, NAME_HEIGHT = 12 };
#define SAME_ERROR 1.02 /* errors within this factor differ by the luck of the draw */

void afz_plot_define_marks(FILE *file, int kernels) {
    static const char *const shapes[SHAPES] = {"M-3.2 0a3.2 3.2 0 1 0 6.4 0a3.2 3.2 0 1 0-6.4 0",
                                               "M-3-3h6v6h-6z",
                                               "M0-4 4 3H-4z",
                                               "M0-4.2 4.2 0 0 4.2-4.2 0z",
                                               "M0 4 4-3H-4z",
                                               "M-1.3-4h2.6v2.7H4v2.6H1.3V4h-2.6V1.3H-4v-2.6h2.7z",
                                               "M4.2 0-3 4V-4z"};
    static const char *const dashes[] = {"none", "6 3", "1.5 2.5", "8 3 2 3"};
    const int count = (int)afz_imin(kernels, MARKS);
    fputs("<style>", file);
    for (int i = 0; i < count; i++)
        fprintf(file, ".k%d{color:var(--c%d);--mark:url(#m%d);--dash:%s}", i, i % SHAPES, i,
                dashes[i / SHAPES / 2]);
    fputs("</style><svg class=\"defs\" aria-hidden=\"true\"><defs>", file);
    for (int i = 0; i < count; i++)
        fprintf(file,
                "<marker id=\"m%d\" class=\"k%d%s\" markerUnits=\"userSpaceOnUse\"><path "
                "d=\"%s\"/></marker>",
                i, i, i / SHAPES % 2 ? " hollow" : "", shapes[(i + i / SHAPES) % SHAPES]);
    fprintf(file, "%s</defs></svg>\n", afz_page_patterns);
}

void afz_plot_key(FILE *file, const afz_kernel_summary *kernel) {
    fprintf(file, "<svg class=\"key k%d\"><path d=\"M0 6h13h13\"/></svg>", kernel->place % MARKS);
}

static double x_of(const afz_plot *plot, double x) {
    return LEFT + (RIGHT - LEFT) * afz_axis_place(&plot->x, x);
}

static double y_of(const afz_plot *plot, double y) {
    return BOTTOM - (BOTTOM - TOP) * afz_axis_place(&plot->y, y);
}

static bool shows(const afz_plot *plot, const afz_point *p) {
    return afz_axis_can_show(&plot->x, p->x) && afz_axis_can_show(&plot->y, p->y);
}

static void put_axes(FILE *file, const afz_plot *plot) {
    const afz_axis *x = &plot->x;
    const afz_axis *y = &plot->y;
    fputs("<path class=\"grid\" d=\"", file);
    for (int i = 0; i < y->tick_count; i++)
        fprintf(file, "M%d %.0fH%d", LEFT, y_of(plot, y->ticks[i]), RIGHT);
    fprintf(file, "\"/><path class=\"axis\" d=\"M%d %dH%d", LEFT, BOTTOM, RIGHT);
    for (int i = 0; i < x->tick_count; i++)
        fprintf(file, "M%.0f %dv4", x_of(plot, x->ticks[i]), BOTTOM);
    if (y->scale == AFZ_SCALE_SIGNED) fprintf(file, "M%d %.0fH%d", LEFT, y_of(plot, 0), RIGHT);
    fputs("\"/><g class=\"end\">", file);
    for (int i = 0; i < y->tick_count; i++) {
        fprintf(file, "<text x=\"%d\" y=\"%.0f\">", LEFT - 5, y_of(plot, y->ticks[i]) + 4);
        afz_html_figure(file, afz_axis_label(y, y->ticks[i]));
        fputs("</text>", file);
    }
    fputs("</g>", file);
    for (int i = 0; i < x->tick_count; i++) {
        fprintf(file, "<text x=\"%.0f\" y=\"%d\">", x_of(plot, x->ticks[i]), BOTTOM + 17);
        afz_html_figure(file, afz_axis_label(x, x->ticks[i]));
        fputs("</text>", file);
    }
    afz_plot_titles(file, x->title, y->title, (LEFT + RIGHT) / 2, (TOP + BOTTOM) / 2, HEIGHT);
}

/* An edge that the axis cannot show, such as no error, is drawn at the axis. */
static void put_band(FILE *file, const afz_plot *plot, const afz_point *first,
                     const afz_point *end) {
    fprintf(file, "<polygon class=\"band k%d\" points=\"", first->kernel->place % MARKS);
    for (int64_t i = 0, n = end - first; i < 2 * n; i++) {
        const afz_point *p = i < n ? first + i : end - 1 - (i - n);
        const double y = y_of(plot, i < n ? p->high : p->low);
        if (shows(plot, p))
            fprintf(file, "%.0f %.0f ", x_of(plot, p->x), fmax(fmin(y, BOTTOM), TOP));
    }
    fputs("\"/>", file);
}

static void put_line(FILE *file, const afz_plot *plot, const afz_point *first,
                     const afz_point *end) {
    if (plot->kind == AFZ_BANDED) put_band(file, plot, first, end);
    fprintf(file, "<path class=\"line k%d%s\" d=\"", first->kernel->place % MARKS,
            end - first > MOST_MARKED ? " dense" : "");
    for (const afz_point *p = first; p < end; p++) {
        if (!shows(plot, p)) continue;
        const bool joined = p > first && shows(plot, p - 1);
        fprintf(file, joined ? "L%.1f %.1f" : "M%.1f %.1fh0", x_of(plot, p->x), y_of(plot, p->y));
    }
    afz_html_between(file, "\"><title>", afz_kernel_name(first->kernel),
                     afz_kernel_is_wrong(first->kernel) ? " (wrong)</title></path>"
                                                        : "</title></path>");
}

bool afz_plot_is_unbeaten(const afz_point *points, int index) {
    const afz_point *p = &points[index];
    for (const afz_point *other = points; other < p; other++)
        if (!afz_kernel_is_wrong(other->kernel) && other->y <= p->y * SAME_ERROR) return false;
    return !afz_kernel_is_wrong(p->kernel) && !isnan(p->y);
}

/* Steps join the points that are unbeaten, and a wrong kernel's point is crossed out. Names go
 * under the steps, where no sound point can be. */
static void put_trade(FILE *file, const afz_plot *plot) {
    double step = TOP;
    double last_name = -INFINITY;
    for (int i = 0; i < plot->count; i++) {
        const afz_point *p = &plot->points[i];
        if (!shows(plot, p)) continue;
        const double x = x_of(plot, p->x);
        const double y = y_of(plot, p->y);
        if (afz_kernel_is_wrong(p->kernel))
            fprintf(file, "<path class=\"limit cross\" d=\"M%.0f %.0fl16 16m0-16l-16 16\"/>", x - 8,
                    y - 8);
        if (!afz_plot_is_unbeaten(plot->points, i)) continue;
        fprintf(file, "<path class=\"front\" d=\"M%.1f %.1fV%.1fH", x, step, y);
        int next = i + 1;
        while (next < plot->count &&
               !(shows(plot, &plot->points[next]) && afz_plot_is_unbeaten(plot->points, next)))
            next++;
        fprintf(file, "%.1f\"/>", next < plot->count ? x_of(plot, plot->points[next].x) : RIGHT);
        step = y;
        last_name = fmax(y + NAME_HEIGHT + 4, last_name + NAME_HEIGHT);
        if (last_name > BOTTOM - 2) continue;
        const bool on_left = 2 * x > LEFT + RIGHT;
        fprintf(file, "<text class=\"name %s\" x=\"%.0f\" y=\"%.0f\">", on_left ? "end" : "start",
                x + (on_left ? 4 : -4), last_name);
        afz_html_between(file, "", afz_kernel_name(p->kernel), "</text>");
    }
}

static int fit(afz_plot *plot) {
    int shown = 0;
    for (const afz_point *p = plot->points; p < plot->points + plot->count; p++) {
        if (!shows(plot, p)) continue;
        shown++;
        afz_axis_take(&plot->x, p->x);
        afz_axis_take(&plot->y, p->y);
        if (plot->kind != AFZ_BANDED) continue;
        afz_axis_take(&plot->y, p->low);
        afz_axis_take(&plot->y, p->high);
    }
    if (shown && plot->kind == AFZ_TRADE) /* room for names */
        afz_axis_take(&plot->y, plot->y.least / pow(fmax(plot->y.most / plot->y.least, 2), 0.2));
    return shown;
}

void afz_plot_write(FILE *file, afz_plot plot) {
    if (fit(&plot) < 2 || (plot.kind != AFZ_TRADE && plot.x.least == plot.x.most)) return;
    afz_axis_settle(&plot.x);
    afz_axis_settle(&plot.y);
    afz_plot_open(file, plot.title, WIDTH, HEIGHT);
    put_axes(file, &plot);
    if (plot.kind == AFZ_TRADE) put_trade(file, &plot);
    const afz_point *last = plot.points + plot.count;
    for (const afz_point *first = plot.points, *end = NULL; first < last; first = end) {
        end = first + 1;
        while (plot.kind != AFZ_TRADE && end < last && end->kernel == first->kernel) end++;
        put_line(file, &plot, first, end);
    }
    fputs("</svg></figure>\n", file);
}

void afz_plot_open(FILE *file, const char *title, int width, int height) {
    fprintf(file,
            "<figure><figcaption>%s</figcaption><svg viewBox=\"0 0 %d %d\" role=\"img\" "
            "aria-label=\"%s\">",
            title, width, height, title);
}

void afz_plot_titles(FILE *file, const char *across, const char *up, int x, int y, int height) {
    fprintf(file, "<text class=\"title\" x=\"%d\" y=\"%d\">%s</text>", x, height - 4, across);
    fprintf(file, "<text class=\"title\" transform=\"rotate(-90)\" x=\"%d\" y=\"10\">%s</text>", -y,
            up);
}
