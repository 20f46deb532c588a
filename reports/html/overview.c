/* The table of kernels, with one line for each. */
#include "reports/html/page.h"

void afz_html_overview(FILE *file, const afz_summary *summary, long end) {
    if (!summary->trials) return;
    afz_html_table(file, "",
                   "kernel|<verdict|cases|declined|inconcl.|worst/limit||spread|median ulps|p99 "
                   "ulps|bias|rel. RMS|");
    AFZ_EACH (afz_kernel_summary, kernel, summary->kernels) {
        if (!afz_html_has_room(file, end)) continue;
        const afz_tally *all = &kernel->total.all;
        const afz_cells errors = afz_error_cells(all);
        fprintf(file, "<tr><th><a href=\"#kernel-%d\">", kernel_at);
        afz_html_between(file, "", all->name, "</a><td class=\"left\">");
        afz_html_badge(file, kernel);
        afz_html_cell(file, afz_html_count(afz_tally_cases(all)));
        afz_html_cell(file, afz_html_count(all->verdicts[AFZ_DECLINED]));
        afz_html_cell(file, afz_html_count(all->verdicts[AFZ_INCONCLUSIVE]));
        afz_html_worst(file, all);
        afz_html_cell(file, afz_ratio_words(all->spread, false));
        for (int i = 0; i < AFZ_CELLS; i++)
            if (i != AFZ_LARGEST_CELL) afz_html_cell(file, errors.at[i]);
        putc('\n', file);
    }
    afz_html_table_end(file);
}
