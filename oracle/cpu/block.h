/* The float64 tier's unit of work: a block of rows that read one key head. */
#ifndef AFZ_ORACLE_CPU_BLOCK_H
#define AFZ_ORACLE_CPU_BLOCK_H

#include "oracle/cpu/loops.h"

enum { AFZ_BLOCK_ROWS = 64 };

typedef struct afz_block_plan {
    const afz_loops *loops;
    int rows;       /* in a full block. A group's heads come before its next query. */
    int64_t blocks; /* for each key head of each entry */
    int kept_tiles; /* whose scores are kept for the second pass; later ones are scored again */
} afz_block_plan;

size_t afz_block_scratch_size(const afz_block_plan *plan, const afz_problem *problem);

/* The tile's rows of one head of an input, with zeros up to whole strips each way. */
void afz_tile_load(float *out, const afz_tensor *t, int64_t b, int64_t h, const afz_tile *tile);

/* An afz_sweep's scan_unit, whose context is the plan. */
void afz_block_scan(afz_scan *scan, const afz_sweep *sweep, int64_t unit, void *scratch);

#endif
