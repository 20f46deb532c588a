/* Running text for a terminal. */
#ifndef AFZ_REPORTS_FLOW_H
#define AFZ_REPORTS_FLOW_H

#include "reports/escape.h"

enum { AFZ_COLUMNS = 80 };

/* In characters. */
int afz_width_of(const char *text, size_t length);

/* Goes on from `column`, and breaks lines between words. */
void afz_flow(FILE *file, const char *text, int column, int indent);

/* One line. */
void afz_warning_write(FILE *file, const char *text);

#endif
