/* Each kernel: what was covered, and its errors in each format. */
#include "core/keys.h"
#include "reports/html/histogram.h"
#include "reports/html/page.h"
#include "reports/html/plot.h"

enum { OPEN_KERNELS = 3, REASONS = 6 };

static void put_reach(FILE *file, const afz_reach *reach, const char *what) {
    fprintf(file, "<span class=\"chip\">%s <b>%s", what, afz_html_count(reach->least).text);
    if (reach->most > reach->least) fprintf(file, " to %s", afz_html_count(reach->most).text);
    fputs("</b></span> ", file);
}

static void put_covered(FILE *file, const afz_kernel_summary *kernel) {
    const afz_covered *covered = &kernel->covered;
    fprintf(file, "<dt>judged<dd>%s passed and %s failed, with ",
            afz_html_count(kernel->total.all.verdicts[AFZ_PASS]).text,
            afz_html_count(kernel->total.all.verdicts[AFZ_FAIL]).text);
    put_reach(file, &covered->nq, "queries");
    put_reach(file, &covered->nk, "keys");
    put_reach(file, &covered->d, "head size");
    fputs("<dt>features<dd>", file);
    bool any = false;
    for (int bit = 0; afz_feature_names[bit]; bit++) {
        if (!covered->features[bit]) continue;
        fprintf(file, "<span class=\"chip\">%s <b>%s</b></span> ", afz_feature_names[bit],
                afz_html_count(covered->features[bit]).text);
        any = true;
    }
    if (!any) fputs("none was used", file);
}

static void put_declined(FILE *file, const afz_kernel_summary *kernel) {
    fputs("<dt>declined<dd>", file);
    int64_t left = kernel->total.all.verdicts[AFZ_DECLINED];
    for (int at = -1, shown = 0;
         shown++ < REASONS &&
         (at = afz_html_next(&kernel->declines, at, afz_html_count_rank)) >= 0;) {
        const afz_reason *reason = kernel->declines.items[at];
        fprintf(file, "<div><b>%s</b> ", afz_html_count(reason->counted.count).text);
        afz_html_between(file, "", reason->first,
                         reason->varies ? " <small>and the like</small></div>" : "</div>");
        left -= reason->counted.count;
    }
    if (left) fprintf(file, "<div><b>%s</b> for other reasons</div>", afz_html_count(left).text);
}

static void put_coverage(FILE *file, const afz_kernel_summary *kernel) {
    const afz_tally *all = &kernel->total.all;
    fputs("<dl>", file);
    if (kernel->contract)
        afz_html_between(file, "<dt>contract<dd><code>", kernel->contract, "</code>");
    if (afz_tally_judged(all)) put_covered(file, kernel);
    if (all->verdicts[AFZ_INCONCLUSIVE])
        fprintf(file,
                "<dt>inconclusive<dd><b>%s</b> had no fault, but limits too wide to mean much",
                afz_html_count(all->verdicts[AFZ_INCONCLUSIVE]).text);
    if (all->verdicts[AFZ_DECLINED]) put_declined(file, kernel);
    fputs("</dl>\n", file);
}

static void put_families(FILE *file, const afz_list *families) {
    if (!families->count) return;
    fputs("<h4>By input family</h4>", file);
    afz_html_table(
        file, "legend",
        "values|cases|failed|inconcl.|worst/limit||p99 ulps|bias|RMS|rel. RMS|<on a log scale|");
    for (int at = -1; (at = afz_html_next(families, at, afz_html_family_rank)) >= 0;) {
        const afz_tally *family = families->items[at];
        const double relative = afz_tally_median(family, AFZ_RELATIVE);
        afz_html_between(file, "<tr><th>", family->name, "");
        afz_html_cell(file, afz_html_count(afz_tally_cases(family)));
        afz_html_cell(file, afz_html_count(family->verdicts[AFZ_FAIL]));
        afz_html_cell(file, afz_html_count(family->verdicts[AFZ_INCONCLUSIVE]));
        afz_html_worst(file, family);
        afz_html_cell(
            file, afz_bin_bound(afz_bins_quantile(family->errors.ulps, 0.99), AFZ_ULP_BIN_OF_ONE));
        afz_html_cell(file, afz_bias_words(afz_tally_median(family, AFZ_BIAS_ULPS)));
        afz_html_cell(file, afz_error_words(afz_tally_median(family, AFZ_RMS)));
        afz_html_cell(file, afz_error_words(relative));
        afz_html_gauge(file, 1 + log10(relative) / 8, false);
        putc('\n', file);
    }
    afz_html_table_end(file);
}

static void put_summary_line(FILE *file, const afz_tally *tally) {
    fprintf(file, " <span>%s · worst/limit ", afz_plural(afz_tally_cases(tally), "case").text);
    afz_html_figure(file, afz_verdict_cells(tally).at[AFZ_WORST_CELL]);
    fputs(" · bias ", file);
    afz_html_figure(file, afz_bias_words(afz_tally_median(tally, AFZ_BIAS_ULPS)));
    fputs(" ulp · rel. RMS ", file);
    afz_html_figure(file, afz_error_words(afz_tally_median(tally, AFZ_RELATIVE)));
    fputs("</span>", file);
}

static void put_format(FILE *file, const afz_kernel_summary *kernel, const afz_account *format,
                       const afz_histogram_axes *axes) {
    fputs("<div class=\"charts\">", file);
    afz_histograms_write(file, axes, &format->all.errors);
    afz_plot_accounts(file, &kernel, &format, 1);
    fputs("</div>", file);
    put_families(file, &format->groups[AFZ_BY_FAMILY]);
    if (!afz_tally_cases(&format->gradients)) return;
    fputs("<h4>Gradients", file);
    put_summary_line(file, &format->gradients);
    fprintf(file, " <span>(%s)</span></h4><div class=\"charts\">", afz_gradient_words(format).text);
    afz_histograms_write(file, axes, &format->gradients.errors);
    fputs("</div>", file);
}

static double by_cases(const void *format) {
    return (double)afz_tally_cases(format);
}

/* Past the kernel's share of the page, a format gets its line of figures alone. */
static void put_formats(FILE *file, const afz_kernel_summary *kernel,
                        const afz_histogram_axes *axes, long end) {
    for (int at = -1, shown = 0; (at = afz_html_next(&kernel->formats, at, by_cases)) >= 0;
         shown++) {
        const afz_account *format = kernel->formats.items[at];
        afz_html_between(file, shown ? "<details><summary>" : "<details open><summary>",
                         format->all.name, "");
        put_summary_line(file, &format->all);
        fputs("</summary>", file);
        if (!shown || afz_html_has_room(file, end))
            put_format(file, kernel, format, axes);
        else
            fputs("<p>There is no room for its charts in a report of so many kernels.</p>", file);
        fputs("</details>\n", file);
    }
}

static void put_closest(void *file, const afz_kernel_summary *kernel, const afz_remark *remark) {
    afz_html_remark(file, kernel, remark);
}

void afz_html_kernels(FILE *file, const afz_summary *summary, long end) {
    const afz_histogram_axes axes = afz_histogram_axes_of(summary);
    const int count = summary->kernels.count;
    AFZ_EACH (afz_kernel_summary, kernel, summary->kernels) {
        if (!afz_html_has_room(file, end)) return;
        const long share = (end - ftell(file)) / (count - kernel_at);
        afz_html_between(file,
                         count <= OPEN_KERNELS ? "<details class=\"kernel\" open><summary>"
                                               : "<details class=\"kernel\"><summary>",
                         afz_kernel_name(kernel), " ");
        afz_html_badge(file, kernel);
        fprintf(file, "</summary><div id=\"kernel-%d\">", kernel_at);
        put_coverage(file, kernel);
        put_formats(file, kernel, &axes, ftell(file) + share);
        if (!kernel->findings.count) afz_closest_write(file, kernel, put_closest);
        fputs("</div></details>\n", file);
    }
}
