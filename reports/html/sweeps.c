/* Error, bias and time against length, with every kernel of a sweep in one chart. */
#include <stdlib.h>

#include "reports/html/page.h"
#include "reports/html/plot.h"

static const struct chart {
    const char *title, *axis;
    afz_scale scale;
    afz_sweep_value value;
} charts[] = {
    {"Time", "median time", AFZ_SCALE_TIME, AFZ_SWEPT_US},
    {"Throughput", "TFLOP/s", AFZ_SCALE_RATE, AFZ_SWEPT_TFLOPS},
    {"Time of the backward pass", "median time", AFZ_SCALE_TIME, AFZ_SWEPT_BACKWARD_US},
    {"Error", "relative RMS error", AFZ_SCALE_ERROR, AFZ_SWEPT_RELATIVE},
    {"Bias", "mean error away from zero, ulps", AFZ_SCALE_SIGNED, AFZ_SWEPT_BIAS},
};

static int by_kernel_then_length(const void *left, const void *right) {
    const afz_sweep_point *a = left;
    const afz_sweep_point *b = right;
    return a->kernel != b->kernel ? a->kernel - b->kernel
                                  : (a->length > b->length) - (a->length < b->length);
}

/* Sorts the points, and puts their mean in place of those of one kernel and length. */
static int merge_seeds(afz_sweep_point *points, int count) {
    qsort(points, (size_t)count, sizeof *points, by_kernel_then_length);
    int kept = 0;
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && by_kernel_then_length(&points[first], &points[end]) == 0) end++;
        afz_sweep_point mean = points[first];
        for (int value = 0; value < AFZ_SWEPT_VALUES; value++) {
            double sum = 0;
            double n = 0;
            for (int i = first; i < end; i++) {
                n += !isnan(points[i].of[value]);
                sum += isnan(points[i].of[value]) ? 0 : points[i].of[value];
            }
            mean.of[value] = sum / n;
        }
        points[kept++] = mean;
    }
    return kept;
}

/* It gives each kernel's figures at the greatest length that it ran. */
static void put_legend(FILE *file, const afz_summary *summary, const afz_sweep_point *points,
                       int count) {
    bool timed = false;
    for (int i = 0; i < count; i++) timed |= !isnan(points[i].of[AFZ_SWEPT_US]);
    afz_html_table(file, "legend",
                   timed ? "kernel|at N|time|error|bias|" : "kernel|at N|error|bias|");
    for (const afz_sweep_point *p = points; p < points + count; p++) {
        if (p + 1 < points + count && p[1].kernel == p->kernel) continue;
        afz_html_kernel_head(file, summary->kernels.items[p->kernel]);
        afz_html_cell(file, afz_axis_label(&(afz_axis){.scale = AFZ_SCALE_LENGTH}, p->length));
        if (timed) afz_html_cell(file, afz_time_words(p->of[AFZ_SWEPT_US]));
        afz_html_cell(file, afz_error_words(p->of[AFZ_SWEPT_RELATIVE]));
        afz_html_cell(file, afz_bias_words(p->of[AFZ_SWEPT_BIAS]));
    }
    afz_html_table_end(file);
}

static void put_sweep(FILE *file, const afz_summary *summary, const afz_length_sweep *sweep,
                      afz_sweep_point *merged, afz_point *points) {
    memcpy(merged, sweep->points, (size_t)sweep->count * sizeof *merged);
    const int count = merge_seeds(merged, sweep->count);
    const afz_phrase across = afz_phrase_of("%s, N", sweep->axis);
    afz_html_between(file, "<article><h3 class=\"case\">", sweep->name,
                     "</h3><div class=\"beside\"><div class=\"charts\">");
    for (const struct chart *chart = charts; chart < charts + AFZ_COUNT(charts); chart++) {
        for (int i = 0; i < count; i++)
            points[i] = (afz_point){summary->kernels.items[merged[i].kernel], merged[i].length,
                                    merged[i].of[chart->value], 0, 0};
        afz_plot_write(file, (afz_plot){chart->title,
                                        AFZ_LINES,
                                        {across.text, .scale = AFZ_SCALE_LENGTH},
                                        {chart->axis, .scale = chart->scale},
                                        points,
                                        count});
    }
    fputs("</div>", file);
    put_legend(file, summary, merged, count);
    fputs("</div></article>\n", file);
}

void afz_html_sweeps(FILE *file, const afz_summary *summary, long end) {
    AFZ_EACH (afz_length_sweep, sweep, summary->sweeps.all) {
        if (!sweep->is_curve || !afz_html_has_room(file, end)) continue;
        afz_sweep_point *merged = calloc((size_t)sweep->count, sizeof *merged);
        afz_point *points = calloc((size_t)sweep->count, sizeof *points);
        if (merged && points) put_sweep(file, summary, sweep, merged, points);
        free(merged);
        free(points);
    }
}
