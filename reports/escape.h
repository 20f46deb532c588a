/* Users' text, written so that it stays text. Control characters become spaces in every format. */
#ifndef AFZ_REPORTS_ESCAPE_H
#define AFZ_REPORTS_ESCAPE_H

#include <stdio.h>

void afz_put_plain(FILE *file, const char *text, size_t length);

/* For HTML and XML, in an element or a quoted attribute. */
void afz_put_markup(FILE *file, const char *text);
void afz_put_markup_part(FILE *file, const char *text, size_t length);

/* As a code span: in running text, and in a table's cell. */
void afz_put_markdown(FILE *file, const char *text);
void afz_put_markdown_cell(FILE *file, const char *text);

/* One quoted field, which a spreadsheet will not take for a formula. */
void afz_put_csv(FILE *file, const char *text);

#endif
