/* Adds rows whose exact values and limits are known to a scan. */
#ifndef AFZ_ORACLE_TALLY_H
#define AFZ_ORACLE_TALLY_H

#include "oracle/query.h"

/* The afz_bound of each channel of a row, field by field. */
typedef struct afz_row_bounds {
    double exact[AFZ_MAX_HEAD_SIZE], limit[AFZ_MAX_HEAD_SIZE];
    double own[AFZ_MAX_HEAD_SIZE], sigma[AFZ_MAX_HEAD_SIZE];
    afz_bound lse;
} afz_row_bounds;

static inline void afz_row_bounds_set(afz_row_bounds *bounds, int c, afz_bound b) {
    bounds->exact[c] = b.exact;
    bounds->limit[c] = b.limit;
    bounds->own[c] = b.own;
    bounds->sigma[c] = b.sigma;
}

/* Adds `count` elements, whose indices start at `first`, to the scan's worst and sample; and if
 * `binned`, to its errors. */
void afz_tally_values(afz_scan *scan, const afz_terms *terms, const afz_row_bounds *bounds,
                      const float *got, int count, int64_t first, int64_t sample, bool binned);

/* Also writes the row to the exam's optional arrays. */
void afz_tally_row(afz_scan *scan, const afz_exam *exam, const afz_query *q,
                   const afz_row_bounds *bounds, int64_t sample);

/* A tier's work, in units that can be done in any order. */
typedef struct afz_sweep {
    const afz_exam *exam;
    int64_t sample, units;
    bool threaded;       /* must follow from the case alone */
    size_t scratch_size; /* for each thread; it is handed over dirty, at a multiple of 64 bytes */
    void (*scan_unit)(afz_scan *scan, const struct afz_sweep *sweep, int64_t unit, void *scratch);
    const void *context;
} afz_sweep;

/* Scans every unit. The result has the same bits with any number of threads. */
bool afz_sweep_run(afz_scan *scan, const afz_sweep *sweep, afz_error *error);

#endif
