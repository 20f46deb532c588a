/* What a sign-off's probe found: a profile, with the evidence and the differences in comments. */
#ifndef AFZ_REPORTS_PROBES_H
#define AFZ_REPORTS_PROBES_H

#include "core/record.h"
#include "reports/summary.h"

/* Its name is its text. */
typedef struct afz_probe_summary {
    char *name;
    bool failed;
} afz_probe_summary;

/* Fails if memory ran out. */
bool afz_probes_add(afz_summary *summary, const afz_run_record *run);
int afz_probes_failed(const afz_summary *summary);

const char *afz_probe_title(const afz_probe_summary *probe);

/* Every line but the first is indented. */
void afz_probe_write(FILE *file, const afz_probe_summary *probe, int indent,
                     void (*put)(FILE *file, const char *text, size_t length));

#endif
