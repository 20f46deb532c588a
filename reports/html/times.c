/* Each timed case: its kernels from the fastest on, and their error against their time. */
#include <stdlib.h>

#include "reports/html/page.h"
#include "reports/html/plot.h"

static int by_time(const void *left, const void *right) {
    const afz_timed *a = left;
    const afz_timed *b = right;
    const int faster =
        (a->timing.median_us > b->timing.median_us) - (a->timing.median_us < b->timing.median_us);
    return faster ? faster : a->kernel->place - b->kernel->place;
}

static void put_table(FILE *file, const afz_timed *rows, const afz_point *points, int count) {
    double best = INFINITY;
    for (int i = 0; i < count; i++)
        if (!afz_kernel_is_wrong(rows[i].kernel)) best = fmin(best, rows[i].timing.median_us);
    afz_html_table(file, "legend", "kernel|<speed|median|noise|samples|TFLOP/s|TB/s|error|<|");
    for (int i = 0; i < count; i++) {
        const afz_cells cells = afz_timing_cells(&rows[i].timing);
        const bool wrong = afz_kernel_is_wrong(rows[i].kernel);
        afz_html_kernel_head(file, rows[i].kernel);
        afz_html_gauge(file, best / rows[i].timing.median_us, wrong);
        for (int cell = 0; cell < AFZ_CELLS; cell++) afz_html_cell(file, cells.at[cell]);
        afz_html_cell(file, afz_error_words(rows[i].relative));
        fprintf(file, "<td class=\"left notes\">%s<small>%s</small>\n",
                count > 1 && afz_plot_is_unbeaten(points, i) ? "<b class=\"best\">best trade</b> "
                                                             : "",
                afz_timing_marks(&rows[i]).text);
    }
    afz_html_table_end(file);
}

static void put_pass(FILE *file, const afz_timed_case *c, bool backward, bool charted,
                     afz_timed *rows, afz_point *points) {
    int count = 0;
    for (int i = 0; i < c->count; i++)
        if (c->rows[i].backward == backward) rows[count++] = c->rows[i];
    if (!count) return;
    qsort(rows, (size_t)count, sizeof *rows, by_time);
    for (int i = 0; i < count; i++)
        points[i] = (afz_point){rows[i].kernel, rows[i].timing.median_us, rows[i].relative, 0, 0};
    afz_html_between(file, "<article><h3 class=\"case\">", afz_case_words(c->case_text),
                     backward ? " <span>backward pass</span>" : "");
    fputs("</h3><div class=\"beside trade\">", file);
    if (charted)
        afz_plot_write(file, (afz_plot){"Error against time: lower left is better",
                                        AFZ_TRADE,
                                        {"median time", .scale = AFZ_SCALE_TIME},
                                        {"relative RMS error", .scale = AFZ_SCALE_ERROR},
                                        points,
                                        count});
    put_table(file, rows, points, count);
    fputs("</div></article>\n", file);
}

static void put_case(FILE *file, const afz_timed_case *c, bool charted) {
    afz_timed *rows = calloc((size_t)c->count, sizeof *rows);
    afz_point *points = calloc((size_t)c->count, sizeof *points);
    for (int backward = 0; rows && points && backward < 2; backward++)
        put_pass(file, c, backward, charted, rows, points);
    free(rows);
    free(points);
}

/* A sweep is shown by its longest case, and the others are folded away. */
void afz_html_times(FILE *file, const afz_summary *summary, long end) {
    int folded = 0;
    AFZ_EACH (afz_timed_case, c, summary->timed)
        if (afz_sweeps_pass_through(&summary->sweeps, c->case_text))
            folded++;
        else if (afz_html_has_room(file, end))
            put_case(file, c, true);
    if (folded)
        fprintf(file, "<details><summary>%s of the sweeps</summary>",
                afz_plural(folded, "shorter case").text);
    AFZ_EACH (afz_timed_case, c, summary->timed)
        if (afz_html_has_room(file, end) && afz_sweeps_pass_through(&summary->sweeps, c->case_text))
            put_case(file, c, false);
    if (folded) fputs("</details>\n", file);
    if (summary->timings_left_out)
        fprintf(file, "<p>%s more are in results.jsonl.</p>\n",
                afz_html_count(summary->timings_left_out).text);
}
