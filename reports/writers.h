/* One writer for each afz_report_format. */
#ifndef AFZ_REPORTS_WRITERS_H
#define AFZ_REPORTS_WRITERS_H

#include "reports/escape.h"
#include "reports/probes.h"
#include "reports/remarks.h"

void afz_text_write(FILE *file, const afz_summary *summary);
void afz_html_write(FILE *file, const afz_summary *summary);
void afz_markdown_write(FILE *file, const afz_summary *summary);
void afz_csv_write(FILE *file, const afz_summary *summary);
void afz_junit_write(FILE *file, const afz_summary *summary);

#endif
