/* One attention loop, which a recipe turns into each of the sound and the planted kernels. */
#ifndef AFZ_KERNELS_CPU_LOOP_H
#define AFZ_KERNELS_CPU_LOOP_H

#include "kernels/cpu/block.h"
#include "kernels/cpu/faults.h"

#define AFZ_LOG2E 0x1.715476p0F

enum { AFZ_LOOP_ROWS = 32, AFZ_MAX_FAULTS = 3 };

typedef enum afz_tile_order { AFZ_FORWARD, AFZ_BACKWARD, AFZ_SHUFFLED } afz_tile_order;
typedef enum afz_p_format { AFZ_P_AS_Q, AFZ_P_F32, AFZ_P_BF16 } afz_p_format;

/* How the last part of a split knows to merge: by its number, or by a count of arrivals in the
 * workspace, which it then leaves or puts back to zero. */
typedef enum afz_arrival { AFZ_IN_ORDER, AFZ_COUNTED, AFZ_COUNTED_AND_RESET } afz_arrival;

/* A kernel's `context`. All zeros is FlashAttention's forward pass, in tiles of 64 keys. */
typedef struct afz_loop_recipe {
    int tile; /* at most AFZ_MAX_TILE; a variant's first parameter comes before it */
    afz_tile_order order;
    bool two_pass; /* finds the maximum and the sum before it touches V */
    int splits;    /* the most parts in a row */
    bool merge_by_lse;
    afz_arrival arrival;

    /* Conventions that the problem does not carry. */
    bool exclusive_window, lse_base2, empty_lse_positive, empty_rows_nan, reads_tail;

    /* Roundings, named as in docs/contracts.md. Formats are AFZ_F32 by default. */
    afz_product *product; /* afz_product_f32 by default */
    afz_p_format p;
    float p_scale;
    afz_dtype v, partials, accumulator;
    bool scaled_q, rounded_scores, rounded_sum, normalised_p, alibi_by_key, fused_rescale;
    bool poly_exp, tanh_approx, flush;

    afz_fault faults[AFZ_MAX_FAULTS];
} afz_loop_recipe;

typedef struct afz_loop {
    const afz_loop_recipe *recipe;
    afz_problem problem; /* as this kernel reads it */
    afz_block block;
    int64_t block_index;
    int tile;
    bool sum_known; /* in the second of two passes */
} afz_loop;

typedef struct afz_tiles {
    int64_t begin, end;
} afz_tiles;

static inline bool afz_loop_has(const afz_loop *loop, afz_fault fault) {
    const afz_fault *faults = loop->recipe->faults;
    return faults[0] == fault || faults[1] == fault || faults[2] == fault;
}

/* The start and the end of a table's row for a kernel that is this loop. */
#define AFZ_LOOP_KERNEL(NAME, SUMMARY)                                                             \
    .version = AFZ_INTERFACE_VERSION, .size = sizeof(afz_kernel), .name = (NAME),                  \
    .summary = (SUMMARY), .workspace_size = afz_loop_workspace_size, .launch = afz_loop_launch
#define AFZ_RECIPE(...) .context = (&(const afz_loop_recipe){__VA_ARGS__})

/* loop.c */
int afz_loop_launch(const afz_problem *problem, void *stream);

/* loop_read.c */
void afz_loop_read(afz_loop *loop, const afz_problem *problem);
bool afz_loop_place(afz_loop *loop, int64_t block_index);

/* loop_load.c */
void afz_loop_load_queries(afz_loop *loop);
void afz_loop_load_tile(afz_loop *loop, int64_t first_key);
void afz_flush_subnormals(float *x, int n, int dtype);

/* loop_scores.c: from the products of row r to its scores */
void afz_loop_form_scores(afz_loop *loop, int r);

/* loop_softmax.c: from its scores to its weights, which carry a factor, the gain */
void afz_loop_absorb(afz_loop *loop, int r);
float afz_loop_gain(const afz_loop *loop, int r);

/* loop_splits.c */
size_t afz_loop_workspace_size(const afz_problem *problem);
int afz_loop_plan(void **state, const afz_problem *problem, void *stream); /* freed by free() */
int afz_loop_count_parts(const afz_loop *loop, int64_t tiles);
afz_tiles afz_loop_part_tiles(const afz_loop *loop, int64_t tiles, int part, int parts);
void afz_loop_leave_part(afz_loop *loop, int part, bool empty);
bool afz_loop_arrives_last(afz_loop *loop, int part, int parts, bool empty);
void afz_loop_merge(afz_loop *loop, int parts);

/* loop_store.c */
void afz_loop_add_sinks(afz_loop *loop);
void afz_loop_store(afz_loop *loop);

/* tensor_cores.c */
afz_product afz_product_tf32, afz_product_tf32x3, afz_product_hopper8;

#endif
