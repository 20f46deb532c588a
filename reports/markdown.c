/* The report for a pull request or a CI job's summary, in GitHub's Markdown. */
#include <inttypes.h>

#include "reports/writers.h"

static void put_cells(FILE *file, const afz_cells *cells, const char *tail) {
    for (int i = 0; i < AFZ_CELLS; i++) fprintf(file, " | %s", cells->at[i].text);
    fprintf(file, " | %s |\n", tail);
}

static void put_row(FILE *file, const char *name, const afz_cells *cells, const char *tail) {
    fputs("| ", file);
    afz_put_markdown_cell(file, name);
    put_cells(file, cells, tail);
}

static void put_heads(FILE *file, const afz_cells *heads, const char *tail) {
    fputs("| kernel", file);
    put_cells(file, heads, tail);
    fputs("|---|--:|--:|--:|--:|--:|---|\n", file);
}

static void put_timings(FILE *file, const afz_summary *summary) {
    if (summary->timings) fputs("\n## Time\n", file);
    AFZ_EACH (afz_timed_case, c, summary->timed) {
        fputs("\nCase: ", file);
        afz_put_markdown(file, afz_case_words(c->case_text));
        fputs("\n\n", file);
        put_heads(file, &afz_timing_heads, "note");
        for (const afz_timed *row = c->rows; row < c->rows + c->count; row++) {
            const afz_cells cells = afz_timing_cells(&row->timing);
            put_row(file, afz_kernel_name(row->kernel), &cells, afz_timing_marks(row).text);
        }
    }
    if (summary->timings_left_out)
        fprintf(file, "\nAnd %" PRId64 " more in results.jsonl.\n", summary->timings_left_out);
}

static void put_errors_row(FILE *file, const afz_kernel_summary *kernel, const char *format,
                           const char *part, const afz_tally *tally) {
    if (afz_bins_total(tally->errors.ulps) == 0) return;
    fputs("| ", file);
    afz_put_markdown_cell(file, afz_kernel_name(kernel));
    fputs(" | ", file);
    afz_put_markdown_cell(file, format);
    fprintf(file, "%s | %" PRId64 " | ", part, afz_tally_cases(tally));
    for (int i = 0; i < AFZ_PERCENTILES; i++) {
        const int bin = afz_bins_quantile(tally->errors.ulps, afz_percentiles[i].share);
        fprintf(file, "%s | ", afz_bin_bound(bin, AFZ_ULP_BIN_OF_ONE).text);
    }
    fprintf(file, "%s | %s |\n", afz_bias_words(afz_tally_median(tally, AFZ_BIAS_ULPS)).text,
            afz_error_words(afz_tally_median(tally, AFZ_RELATIVE)).text);
}

static void put_errors(FILE *file, const afz_summary *summary) {
    if (!summary->formats.count) return;
    fputs("\n## Error in ulps\n\nPercentiles are rounded up to a power of two.\n\n"
          "| kernel | format | cases |",
          file);
    for (int i = 0; i < AFZ_PERCENTILES; i++) fprintf(file, " %s |", afz_percentiles[i].name);
    fputs(" bias | rel. RMS |\n|---|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|\n", file);
    AFZ_EACH (afz_kernel_summary, kernel, summary->kernels)
        AFZ_EACH (afz_account, format, kernel->formats) {
            put_errors_row(file, kernel, format->all.name, "", &format->all);
            put_errors_row(file, kernel, format->all.name, ", gradients", &format->gradients);
        }
}

/* An indented block has no fence that the text could close. */
static void put_remark(void *file, const afz_kernel_summary *kernel, const afz_remark *remark) {
    fprintf(file, "\n## %s ", remark->tag);
    afz_put_markdown(file, afz_kernel_name(kernel));
    fprintf(file, ": %s\n\n", remark->title.text);
    for (const afz_note *note = remark->notes; note < remark->notes + remark->count; note++) {
        fprintf(file, "    %-10s", note->label);
        afz_note_write(file, note, 14, afz_put_plain);
        putc('\n', file);
    }
}

void afz_markdown_write(FILE *file, const afz_summary *summary) {
    fprintf(file, "# %s\n\n", afz_summary_headline(summary).text);
    AFZ_EACH (afz_counted, run, summary->runs) {
        afz_put_markdown(file, run->name);
        fputs("\n\n", file);
    }
    AFZ_EACH (afz_counted, warning, summary->warnings) {
        fputs("Warning: ", file);
        afz_put_markdown(file, warning->name);
        fputs("\n\n", file);
    }
    put_heads(file, &afz_verdict_heads, "verdict");
    AFZ_EACH (afz_kernel_summary, kernel, summary->kernels) {
        const afz_cells cells = afz_verdict_cells(&kernel->total.all);
        put_row(file, afz_kernel_name(kernel), &cells, afz_kernel_verdict(kernel).text);
    }
    AFZ_EACH (afz_kernel_summary, kernel, summary->kernels) {
        afz_remarks_write(file, kernel, put_remark);
        if (summary->trials == 1) afz_closest_write(file, kernel, put_remark);
    }
    AFZ_EACH (afz_probe_summary, probe, summary->probes) {
        fprintf(file, "\n## %s\n\n    ", afz_probe_title(probe));
        afz_probe_write(file, probe, 4, afz_put_plain);
        putc('\n', file);
    }
    put_errors(file, summary);
    put_timings(file, summary);
}
