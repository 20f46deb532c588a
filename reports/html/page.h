/* report.html: one file, with no script and nothing to fetch. These are its sections, and the
 * pieces that they share. */
#ifndef AFZ_REPORTS_HTML_PAGE_H
#define AFZ_REPORTS_HTML_PAGE_H

#include "reports/writers.h"

extern const char afz_page_style[], afz_page_patterns[], afz_page_guide[];

/* Each writes the body of a section, or nothing if it has nothing to show. It starts no further
 * item once the file is `end` bytes long. */
void afz_html_findings(FILE *file, const afz_summary *summary, long end);
void afz_html_overview(FILE *file, const afz_summary *summary, long end);
void afz_html_sweeps(FILE *file, const afz_summary *summary, long end);
void afz_html_times(FILE *file, const afz_summary *summary, long end);
void afz_html_formats(FILE *file, const afz_summary *summary, long end);
void afz_html_kernels(FILE *file, const afz_summary *summary, long end);

static inline bool afz_html_has_room(FILE *file, long end) {
    return ftell(file) < end;
}

/* `text` is escaped, and the markup around it is not. */
void afz_html_between(FILE *file, const char *before, const char *text, const char *after);

/* A table's cell for one of our own figures, with its signs and powers typeset. */
void afz_html_cell(FILE *file, afz_phrase figure);
void afz_html_figure(FILE *file, afz_phrase figure);

/* Opens a table that scrolls sideways. `heads` has a bar after each; one that starts with '<' is
 * set to the left. */
void afz_html_table(FILE *file, const char *style, const char *heads);
void afz_html_table_end(FILE *file);

/* A cell with a bar that is full at 1; and two cells, with the worst error over limit and its bar.
 */
void afz_html_gauge(FILE *file, double share, bool wrong);
void afz_html_worst(FILE *file, const afz_tally *tally);

const char *afz_html_tone(afz_standing standing);
void afz_html_badge(FILE *file, const afz_kernel_summary *kernel);

/* A row's head: the kernel's mark in the charts, its name, and whether it is wrong. */
void afz_html_kernel_head(FILE *file, const afz_kernel_summary *kernel);

void afz_html_remark(FILE *file, const afz_kernel_summary *kernel, const afz_remark *remark);
void afz_html_map(FILE *file, const afz_result *result);

/* With commas between the thousands. */
afz_phrase afz_html_count(int64_t count);

/* The place in the list of the item that comes after `previous` (at first -1) when they are ranked
 * by `key`, highest first; -1 after the last. */
int afz_html_next(const afz_list *list, int previous, double (*key)(const void *item));

/* Keys for that: an input family's place in the manual; an afz_counted's count. */
double afz_html_family_rank(const void *named);
double afz_html_count_rank(const void *counted);

#endif
