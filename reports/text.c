/* The terminal's report, in 80 columns. Only a command, a path or one long word passes them. */
#include <inttypes.h>

#include "reports/flow.h"
#include "reports/writers.h"

enum { LABEL = 12, SHORT_NAME = 16 };

/* A name, five figures and a tail. The widths are found by measuring every row first. */
typedef struct table {
    int indent, name, cells[AFZ_CELLS], tail, gap;
} table;

static void measure(table *t, const char *name, const afz_cells *cells, const char *tail) {
    t->name = (int)afz_imax(t->name, afz_width_of(name, strlen(name)));
    t->tail = (int)afz_imax(t->tail, (int64_t)strlen(tail));
    for (int i = 0; i < AFZ_CELLS; i++)
        t->cells[i] = (int)afz_imax(t->cells[i], (int64_t)strlen(cells->at[i].text));
}

/* A name that is left too little room gets a line of its own, and so does a tail. */
static void print_row(FILE *file, const table *t, const char *name, const afz_cells *cells,
                      const char *tail) {
    const int width = afz_width_of(name, strlen(name));
    fprintf(file, "%*s", t->indent, "");
    afz_put_plain(file, name, strlen(name));
    if (width > t->name) putc('\n', file);
    int column = t->indent + t->name;
    fprintf(file, "%*s", width > t->name ? column : t->name - width, "");
    for (int i = 0; i < AFZ_CELLS; i++)
        column += fprintf(file, "%*s", t->gap + t->cells[i], cells->at[i].text);
    const int length = (int)strlen(tail);
    if (length && column + 2 + length > AFZ_COLUMNS)
        fprintf(file, "\n%*s", column, tail);
    else if (length)
        fprintf(file, "  %s", tail);
    putc('\n', file);
}

static void print_heads(FILE *file, table *t, const char *name, const afz_cells *heads,
                        const char *tail) {
    measure(t, name, heads, tail);
    int room = AFZ_COLUMNS - t->indent - (t->tail ? t->tail + 2 : 0);
    for (int i = 0; i < AFZ_CELLS; i++) room -= t->cells[i];
    t->gap = t->name + 2 * AFZ_CELLS <= room ? 2 : 1;
    t->name = (int)afz_imax(afz_imin(t->name, room - t->gap * AFZ_CELLS), (int64_t)strlen(name));
    table flush = *t;
    flush.name += flush.indent;
    flush.indent = 0;
    putc('\n', file);
    print_row(file, &flush, name, heads, tail);
}

static void print_verdicts(FILE *file, const afz_summary *summary) {
    table t = {0};
    AFZ_EACH (afz_kernel_summary, kernel, summary->kernels) {
        const afz_cells cells = afz_verdict_cells(&kernel->total.all);
        measure(&t, afz_kernel_name(kernel), &cells, afz_kernel_verdict(kernel).text);
    }
    afz_cells heads = afz_verdict_heads;
    if (t.name > SHORT_NAME) {
        heads.at[1] = (afz_phrase){"decl."};
        heads.at[2] = (afz_phrase){"inc."};
    }
    print_heads(file, &t, "kernel", &heads, "verdict");
    AFZ_EACH (afz_kernel_summary, kernel, summary->kernels) {
        const afz_cells cells = afz_verdict_cells(&kernel->total.all);
        print_row(file, &t, afz_kernel_name(kernel), &cells, afz_kernel_verdict(kernel).text);
    }
}

/* Measures the rows, if there is no file. */
static void error_rows(FILE *file, table *t, const afz_summary *summary) {
    AFZ_EACH (afz_kernel_summary, kernel, summary->kernels) {
        for (int i = 0; i < 2; i++) {
            const afz_tally *tally = i ? &kernel->total.gradients : &kernel->total.all;
            const afz_cells cells = afz_error_cells(tally);
            const char *name = i ? "  gradients" : afz_kernel_name(kernel);
            if (afz_bins_total(tally->errors.ulps) == 0) continue;
            if (file)
                print_row(file, t, name, &cells, "");
            else
                measure(t, name, &cells, "");
        }
        const afz_phrase worst = afz_gradient_words(&kernel->total);
        if (file && *worst.text) fprintf(file, "    worst/limit: %s\n", worst.text);
    }
}

static void print_errors(FILE *file, const afz_summary *summary) {
    table t = {0};
    error_rows(NULL, &t, summary);
    if (!t.cells[0]) return;
    print_heads(file, &t, "error in ulps", &afz_error_heads, "");
    error_rows(file, &t, summary);
}

static void print_timings(FILE *file, const afz_summary *summary) {
    if (!summary->timings) return;
    table t = {.indent = 2};
    AFZ_EACH (afz_timed_case, c, summary->timed)
        for (const afz_timed *row = c->rows; row < c->rows + c->count; row++) {
            const afz_cells cells = afz_timing_cells(&row->timing);
            measure(&t, afz_kernel_name(row->kernel), &cells, "");
        }
    t.tail = (int)strlen("warm, no graph");
    print_heads(file, &t, "time", &afz_timing_heads, "");
    AFZ_EACH (afz_timed_case, c, summary->timed) {
        afz_flow(file, afz_case_words(c->case_text), 0, 0);
        putc('\n', file);
        for (const afz_timed *row = c->rows; row < c->rows + c->count; row++) {
            const afz_cells cells = afz_timing_cells(&row->timing);
            print_row(file, &t, afz_kernel_name(row->kernel), &cells, afz_timing_marks(row).text);
        }
    }
    if (summary->timings_left_out)
        fprintf(file, "and %" PRId64 " more in results.jsonl\n", summary->timings_left_out);
}

static void print_remark(void *file, const afz_kernel_summary *kernel, const afz_remark *remark) {
    const char *name = afz_kernel_name(kernel);
    int column = fprintf(file, "\n%s ", remark->tag) - 1;
    afz_put_plain(file, name, strlen(name));
    column += afz_width_of(name, strlen(name)) + fprintf(file, ":");
    afz_flow(file, afz_phrase_of(" %s:", remark->title.text).text, column, 4);
    for (const afz_note *note = remark->notes; note < remark->notes + remark->count; note++) {
        fprintf(file, "\n  %-*s", LABEL - 2, note->label);
        if (note->style != AFZ_PROSE)
            afz_note_write(file, note, LABEL, afz_put_plain);
        else
            afz_flow(file, note->text, LABEL, LABEL);
    }
    putc('\n', file);
}

void afz_text_write(FILE *file, const afz_summary *summary) {
    AFZ_EACH (afz_counted, run, summary->runs) {
        afz_flow(file, run->name, 0, 0);
        putc('\n', file);
    }
    AFZ_EACH (afz_probe_summary, probe, summary->probes) {
        fprintf(file, "\n%s\n  ", afz_probe_title(probe));
        afz_probe_write(file, probe, 2, afz_put_plain);
        putc('\n', file);
    }
    if (!summary->trials) {
        fputs("\nnothing judged: the run holds no trial\n", file);
        return;
    }
    print_verdicts(file, summary);
    print_errors(file, summary);
    print_timings(file, summary);
    AFZ_EACH (afz_kernel_summary, kernel, summary->kernels) {
        afz_remarks_write(file, kernel, print_remark);
        if (summary->trials == 1) afz_closest_write(file, kernel, print_remark);
    }
}

void afz_summary_warn(FILE *file, const afz_summary *summary) {
    AFZ_EACH (afz_counted, warning, summary->warnings) afz_warning_write(file, warning->name);
}
