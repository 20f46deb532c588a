/* The parts into which a comparison cuts its cases: by format, input family, size and feature. */
#ifndef AFZ_REPORTS_COMPARE_PARTS_H
#define AFZ_REPORTS_COMPARE_PARTS_H

#include "reports/compare/side.h"

/* The same case on both sides. */
typedef struct afz_match {
    const afz_outcome *before, *after;
} afz_match;

typedef struct afz_part {
    char *name; /* empty for the first part, which is the whole */
    bool is_format;
    afz_match *matches;
    int64_t count;
} afz_part;

/* Adds a match to each afz_part that it belongs to. Fails if memory ran out. */
bool afz_parts_add(afz_list *parts, afz_match match);
void afz_parts_free(afz_list *parts);

#endif
