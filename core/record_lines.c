#include "core/record_lines.h"

#include <pthread.h>
#include <stdlib.h>

enum { BATCH_BYTES = 1 << 22, BLOCK_BYTES = 1 << 13 };

/* A tree is a hundred small pieces. Cutting them from a block that the next batch uses again saves
 * a quarter of a report's time. */
typedef struct afz_line_block {
    struct afz_line_block *older;
    size_t size, used;
    _Alignas(max_align_t) char room[];
} block;

/* While it is NULL, Jansson gets its memory as it always does. */
static _Thread_local afz_parsed_line *parsing;

static void *cut(afz_parsed_line *line, size_t size) {
    size = (size_t)afz_round_up((int64_t)size, _Alignof(max_align_t));
    block *last = line->blocks;
    if (!last || last->size - last->used < size) {
        const size_t room = size > BLOCK_BYTES ? size : BLOCK_BYTES;
        last = malloc(sizeof *last + room);
        if (!last) return NULL;
        *last = (block){line->blocks, room, 0};
        line->blocks = last;
    }
    last->used += size;
    return last->room + last->used - size;
}

static void *allocate(size_t size) {
    return parsing ? cut(parsing, size) : malloc(size);
}

static void release(void *memory) {
    if (!parsing) free(memory);
}

static void lend_to_jansson(void) {
    json_set_alloc_funcs(allocate, release);
}

/* Keeps at most one block, of the usual size. */
static void clear(afz_parsed_line *line) {
    while (line->blocks && (line->blocks->older || line->blocks->size > BLOCK_BYTES)) {
        block *older = line->blocks->older;
        free(line->blocks);
        line->blocks = older;
    }
    if (line->blocks) line->blocks->used = 0;
}

/* An editor may have put a byte-order mark first, and runs may since have been joined end to end.
 * As blanks, its bytes still count toward the offsets of lines. */
static void blank_mark(char *text) {
    if (strncmp(text, "\xEF\xBB\xBF", 3) == 0) memset(text, ' ', 3);
}

int afz_line_batch_read(afz_line_batch *batch, FILE *file) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, lend_to_jansson);
    for (int i = 0; i < AFZ_BATCH_LINES; i++) clear(&batch->lines[i]);
    int count = 0;
    for (size_t bytes = 0; count < AFZ_BATCH_LINES && bytes < BATCH_BYTES &&
                           fgets(batch->text, AFZ_RECORD_LINE, file);
         count++) {
        afz_parsed_line *line = &batch->lines[count];
        blank_mark(batch->text);
        const size_t size = strlen(batch->text) + 1;
        line->text = cut(line, size);
        line->is_last = feof(file);
        if (line->text) memcpy(line->text, batch->text, size);
        bytes += size;
    }
#pragma omp parallel for schedule(dynamic, 16) if (count == AFZ_BATCH_LINES)
    for (int i = 0; i < count; i++) {
        parsing = &batch->lines[i];
        parsing->json = json_loads(parsing->text, 0, &parsing->why);
        parsing = NULL;
    }
    return count;
}

void afz_line_batch_free(afz_line_batch *batch) {
    for (int i = 0; batch && i < AFZ_BATCH_LINES; i++) {
        clear(&batch->lines[i]);
        free(batch->lines[i].blocks);
    }
    free(batch);
}
