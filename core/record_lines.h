/* The lines of a results file, parsed a batch at a time. */
#ifndef AFZ_CORE_RECORD_LINES_H
#define AFZ_CORE_RECORD_LINES_H

#include <jansson.h>

#include "core/record.h"

enum { AFZ_BATCH_LINES = 512 };

/* It lasts until the next batch is read. Its tree belongs to the batch, and must not be changed. */
typedef struct afz_parsed_line {
    char *text;   /* NULL if memory ran out */
    bool is_last; /* the file ends with it, so it needs no newline */
    const json_t *json;
    json_error_t why; /* there is no tree */
    struct afz_line_block *blocks;
} afz_parsed_line;

/* All zero is empty. */
typedef struct afz_line_batch {
    afz_parsed_line lines[AFZ_BATCH_LINES];
    char text[AFZ_RECORD_LINE];
} afz_line_batch;

/* Returns how many lines there are. Parsing takes most of a reader's time, so threads share it. */
int afz_line_batch_read(afz_line_batch *batch, FILE *file);
void afz_line_batch_free(afz_line_batch *batch);

#endif
