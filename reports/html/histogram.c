#include "reports/html/histogram.h"

#include <stdlib.h>

#include "reports/html/page.h"
#include "reports/html/plot.h"

enum { WIDTH = 380, HEIGHT = 250, LEFT = 62, RIGHT = 368, TOP = 16, BOTTOM = 210 };

static const struct kind {
    const char *title, *axis;
    int bin_of_one, first_bin, least_last_bin; /* bins below the first are drawn with it */
} kinds[] = {
    {"Error in ulps", "|error| in ulps", AFZ_ULP_BIN_OF_ONE, 0, AFZ_ULP_BIN_OF_ONE + 6},
    {"Error over limit", "|error| / limit", AFZ_RATIO_BIN_OF_ONE, AFZ_RATIO_BIN_OF_ONE - 12,
     AFZ_RATIO_BIN_OF_ONE + 2},
};

typedef struct histogram {
    const struct kind *kind;
    const uint64_t *bins;
    int last_bin, decades;
} histogram;

static const uint64_t *bins_of(const afz_errors *errors, int kind) {
    return kind ? errors->ratios : errors->ulps;
}

afz_histogram_axes afz_histogram_axes_of(const afz_summary *summary) {
    afz_histogram_axes axes = {{kinds[0].least_last_bin, kinds[1].least_last_bin}, 3};
    AFZ_EACH (afz_kernel_summary, kernel, summary->kernels) {
        afz_errors both = kernel->total.all.errors;
        afz_errors_merge(&both, &kernel->total.gradients.errors);
        for (int kind = 0; kind < AFZ_COUNT(kinds); kind++) {
            const uint64_t *bins = bins_of(&both, kind);
            axes.last_bins[kind] = (int)afz_imax(axes.last_bins[kind], afz_bins_quantile(bins, 1));
            axes.decades = (int)fmax(axes.decades, ceil(log10(afz_bins_total(bins)) + 0.25));
        }
    }
    return axes;
}

/* The left edge of a bin. */
static double x_of(const histogram *h, int bin) {
    const int first = h->kind->first_bin;
    return LEFT + (double)(RIGHT - LEFT) * (bin - first) / (h->last_bin + 1 - first);
}

static double y_of(const histogram *h, double share) {
    return TOP - (BOTTOM - TOP) * log10(share) / h->decades;
}

static void put_grid(FILE *file, const histogram *h) {
    for (int decade = 0; decade <= h->decades; decade += (int)afz_ceil_div(h->decades, 5)) {
        const double y = y_of(h, pow(10, -decade));
        fprintf(file,
                "<path class=\"grid\" d=\"M%d %.0fH%d\"/><text class=\"end\" x=\"%d\" y=\"%.0f\">",
                LEFT, y, RIGHT, LEFT - 5, y + 4);
        if (decade <= 4)
            fprintf(file, "%g%%</text>", pow(10, 2 - decade));
        else
            fprintf(file, "1e−%d</text>", decade);
    }
}

/* A tick stands at the right edge of a bin, which is a power of two. The last bin has no edge. */
static void put_ticks(FILE *file, const histogram *h) {
    const int step = h->last_bin - h->kind->first_bin > 14 ? 4 : 2;
    fprintf(file, "<path class=\"axis\" d=\"M%d %dH%d\"/>", LEFT, BOTTOM, RIGHT);
    for (int bin = h->kind->first_bin; bin <= h->last_bin && bin < AFZ_BINS - 1; bin++) {
        const int power = bin - h->kind->bin_of_one;
        if (power % step) continue;
        const double x = x_of(h, bin + 1);
        fprintf(file, "<path class=\"axis\" d=\"M%.0f %dv4\"/><text x=\"%.0f\" y=\"%d\">", x,
                BOTTOM, x, BOTTOM + 17);
        if (abs(power) > 8)
            fprintf(file, "2<tspan dy=\"-4\">%s%d</tspan></text>", power < 0 ? "−" : "",
                    abs(power));
        else
            fprintf(file, "%s%d</text>", power < 0 ? "1/" : "", 1 << abs(power));
    }
}

static void put_bars(FILE *file, const histogram *h, bool over) {
    const double total = afz_bins_total(h->bins);
    const int edge = h->kind == kinds ? AFZ_BINS : h->kind->bin_of_one;
    double count = 0;
    fprintf(file, "<path class=\"%s\" d=\"", over ? "shade2" : "bars");
    for (int bin = 0; bin <= h->last_bin; bin++) {
        count = (bin <= h->kind->first_bin ? count : 0) + (double)h->bins[bin];
        if (bin < h->kind->first_bin || count == 0 || (bin > edge) != over) continue;
        fprintf(file, "M%.1f %dV%.0fH%.1fV%dz", x_of(h, bin) + 0.6, BOTTOM, y_of(h, count / total),
                x_of(h, bin + 1) - 0.6, BOTTOM);
    }
    fputs("\"/>", file);
}

static void put_histogram(FILE *file, const histogram *h) {
    afz_plot_open(file, h->kind->title, WIDTH, HEIGHT);
    put_grid(file, h);
    put_bars(file, h, false);
    put_ticks(file, h);
    if (h->kind != kinds) {
        const double x = x_of(h, h->kind->bin_of_one + 1);
        put_bars(file, h, true);
        fprintf(file,
                "<path class=\"limit\" d=\"M%.1f %dV%d\"/><text class=\"limit\" x=\"%.0f\" "
                "y=\"%d\">limit</text>",
                x, TOP - 2, BOTTOM, x, TOP - 6);
    }
    afz_plot_titles(file, h->kind->axis, "share of elements", (LEFT + RIGHT) / 2,
                    (TOP + BOTTOM) / 2, HEIGHT);
    fputs("</svg></figure>\n", file);
}

static void put_percentiles(FILE *file, const afz_errors *errors) {
    fprintf(file, "<figure><figcaption>Percentiles <span>of %s elements</span></figcaption>",
            afz_html_count((int64_t)fmin(afz_bins_total(errors->ulps), 0x1p62)).text);
    afz_html_table(file, "", "|in ulps|error / limit|");
    for (const afz_percentile *p = afz_percentiles; p < afz_percentiles + AFZ_PERCENTILES; p++) {
        fprintf(file, "<tr><th>%s", p->name);
        for (int kind = 0; kind < AFZ_COUNT(kinds); kind++)
            afz_html_cell(file, afz_bin_bound(afz_bins_quantile(bins_of(errors, kind), p->share),
                                              kinds[kind].bin_of_one));
    }
    afz_html_table_end(file);
    fputs("<small>Rounded up to a power of two. A dash: too few elements.</small></figure>\n",
          file);
}

void afz_histograms_write(FILE *file, const afz_histogram_axes *axes, const afz_errors *errors) {
    if (afz_bins_total(errors->ulps) == 0 || afz_bins_total(errors->ratios) == 0) return;
    for (int kind = 0; kind < AFZ_COUNT(kinds); kind++)
        put_histogram(file, &(histogram){&kinds[kind], bins_of(errors, kind), axes->last_bins[kind],
                                         axes->decades});
    put_percentiles(file, errors);
}
