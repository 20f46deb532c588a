/* Results as people read them. A report is made from results.jsonl and nothing else. */
#ifndef AFZ_REPORTS_REPORT_H
#define AFZ_REPORTS_REPORT_H

#include <stdio.h>

#include "core/base.h"

typedef enum afz_report_format {
    AFZ_REPORT_TEXT,
    AFZ_REPORT_HTML,
    AFZ_REPORT_MD,
    AFZ_REPORT_CSV,
    AFZ_REPORT_JUNIT,
    AFZ_REPORT_FORMATS
} afz_report_format;

extern const char *const afz_report_format_names[AFZ_REPORT_FORMATS];

typedef struct afz_summary afz_summary;

/* Each of `runs` is a run's folder or its results.jsonl. Memory does not grow with the trials.
 * NULL, with a message, if one cannot be read. */
afz_summary *afz_summary_read(const char *const *runs, int count, afz_error *error);
void afz_summary_free(afz_summary *summary);

/* Adds the results that an open file holds; `name` is for messages. With no file, it is the run. */
bool afz_summary_add(afz_summary *summary, FILE *file, const char *name, afz_error *error);

/* A line for each thing that a user should know of the files that were read. */
void afz_summary_warn(FILE *file, const afz_summary *summary);

/* Trials that got a pass or a fail; and findings that are not known ones. */
int64_t afz_summary_judged(const afz_summary *summary);
int64_t afz_summary_findings(const afz_summary *summary);

/* Flushes `file`, and fails if it could not be written. */
bool afz_report_write(FILE *file, const afz_summary *summary, afz_report_format format,
                      afz_error *error);

#endif
