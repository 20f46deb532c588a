/* Rows cut into parts. The workspace holds a count of arrivals for each block, if the recipe counts
 * them, and then the partial results of one block. */
#include "kernels/cpu/loop.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct partial {
    float max, sum; /* a part that is merged by its LSE leaves that, and a sum of 1 */
    float out[];
} partial;

typedef struct workspace_layout {
    size_t counts_size, row_size, part_size;
} workspace_layout;

static workspace_layout layout_of(const afz_problem *p) {
    const afz_loop_recipe *recipe = p->context;
    const size_t counts =
        recipe->arrival == AFZ_IN_ORDER ? 0 : (size_t)afz_block_count(p, AFZ_LOOP_ROWS);
    const size_t rows = (size_t)p->nq * (size_t)(p->hq / p->hkv);
    const size_t row_size = sizeof(partial) + (size_t)p->dv * sizeof(float);
    return (workspace_layout){counts * sizeof(int32_t), row_size,
                              (rows < AFZ_LOOP_ROWS ? rows : AFZ_LOOP_ROWS) * row_size};
}

size_t afz_loop_workspace_size(const afz_problem *problem) {
    const afz_loop_recipe *recipe = problem->context;
    const workspace_layout layout = layout_of(problem);
    return layout.counts_size + (size_t)recipe->splits * layout.part_size;
}

static partial *partial_at(const afz_loop *loop, int part, int r) {
    const workspace_layout layout = layout_of(&loop->problem);
    return (partial *)((char *)loop->problem.workspace + layout.counts_size +
                       (size_t)part * layout.part_size + (size_t)r * layout.row_size);
}

/* The plan is each entry's number of parts: one for every 100 keys, as far as the recipe allows. */
int afz_loop_plan(void **state, const afz_problem *problem, void *stream) {
    (void)stream;
    const afz_loop_recipe *recipe = problem->context;
    int *parts = malloc((size_t)problem->b * sizeof *parts);
    if (!parts) return ENOMEM;
    for (int entry = 0; entry < problem->b; entry++) {
        const int wanted = problem->host_k_lengths[entry] / 100 + 1;
        parts[entry] = wanted < recipe->splits ? wanted : recipe->splits;
    }
    *state = parts;
    return 0;
}

int afz_loop_count_parts(const afz_loop *loop, int64_t tiles) {
    const int *plan = loop->problem.state;
    int parts = plan ? plan[loop->block.entry] : loop->recipe->splits;
    if (afz_loop_has(loop, FAULT_SPLITS_BY_BATCH)) parts /= loop->problem.b;
    return tiles < parts ? (int)tiles : parts;
}

afz_tiles afz_loop_part_tiles(const afz_loop *loop, int64_t tiles, int part, int parts) {
    if (afz_loop_has(loop, FAULT_SPLIT_REMAINDER)) tiles -= tiles % parts;
    return (afz_tiles){tiles * part / parts, tiles * (part + 1) / parts};
}

static void normalise_part(afz_loop *loop, int r) {
    afz_block *block = &loop->block;
    afz_query *row = &block->row[r];
    row->max = afz_query_normalise(block, r, 1);
    row->sum = 1;
    if (afz_loop_has(loop, FAULT_MERGE_BASE2)) row->max *= AFZ_LOG2E;
    afz_vector_round(afz_matrix_row(block->out, r), (int)block->out.pitch,
                     (int)loop->recipe->partials);
}

void afz_loop_leave_part(afz_loop *loop, int part, bool empty) {
    const afz_block *block = &loop->block;
    if (afz_loop_has(loop, FAULT_SINK_IN_EACH_PART)) afz_loop_add_sinks(loop);
    for (int r = 0; r < block->rows; r++) {
        if (loop->recipe->merge_by_lse) normalise_part(loop, r);
        partial *left = partial_at(loop, part, r);
        left->max = block->row[r].max;
        left->sum = block->row[r].sum;
        if (empty && afz_loop_has(loop, FAULT_DIRTY_WORKSPACE)) continue;
        memcpy(left->out, afz_matrix_row(block->out, r), (size_t)loop->problem.dv * sizeof(float));
    }
}

bool afz_loop_arrives_last(afz_loop *loop, int part, int parts, bool empty) {
    if (loop->recipe->arrival == AFZ_IN_ORDER) return part == parts - 1;
    volatile int32_t *arrived = (int32_t *)loop->problem.workspace + loop->block_index;
    if (afz_loop_has(loop, FAULT_HANG) && part == parts - 1) {
        while (*arrived != part) usleep(1000);
    } else if (afz_loop_has(loop, FAULT_HANG) && empty && loop->problem.window_left >= 0) {
        return false;
    }
    if (++*arrived != parts) return false;
    if (loop->recipe->arrival == AFZ_COUNTED_AND_RESET) *arrived = 0;
    return true;
}

static void merge_part(afz_loop *loop, int part, int r) {
    afz_block *block = &loop->block;
    afz_query *row = &block->row[r];
    const partial *left = partial_at(loop, part, r);
    if (left->max > row->max && !(afz_loop_has(loop, FAULT_FIRST_PART_MAX) && part > 0))
        afz_query_rescale(block, r, left->max, expf(row->max - left->max));
    if (row->max == -INFINITY && !(afz_loop_has(loop, FAULT_EMPTY_PARTS) && part > 0)) return;
    const float weight = expf(left->max - row->max);
    float *out = afz_matrix_row(block->out, r);
    row->sum += weight * left->sum;
    for (int c = 0; c < loop->problem.dv; c++) out[c] += weight * left->out[c];
}

/* Stands in for the order in which concurrent parts happen to finish. */
static int first_to_finish(int parts) {
    static uint64_t state;
    state = state * 6364136223846793005U + 1;
    return (int)((state >> 33) % (uint64_t)parts);
}

void afz_loop_merge(afz_loop *loop, int parts) {
    const int first = afz_loop_has(loop, FAULT_MERGE_ORDER) ? first_to_finish(parts) : 0;
    afz_block_clear(&loop->block);
    for (int step = 0; step < parts; step++)
        for (int r = 0; r < loop->block.rows; r++) merge_part(loop, (first + step) % parts, r);
    if (!afz_loop_has(loop, FAULT_SINK_IN_EACH_PART)) afz_loop_add_sinks(loop);
}
