/* A block of query rows that share one key head, and the steps that take it through a tile of keys.
 * Nothing in a block depends on the other entries of the batch. */
#ifndef AFZ_KERNELS_CPU_BLOCK_H
#define AFZ_KERNELS_CPU_BLOCK_H

#include "kernels/cpu/vectors.h"

enum { AFZ_MAX_ROWS = 128, AFZ_MAX_TILE = 128 };

/* No power of two, so that rows spread over the cache. */
enum { AFZ_TILE_PITCH = AFZ_MAX_TILE + AFZ_LANES };

/* The keys in [begin, end) but not in [gap_begin, gap_end), which lies between the first keys and
 * the window. */
typedef struct afz_span {
    int64_t begin, end, gap_begin, gap_end;
} afz_span;

typedef struct afz_query {
    int head, index;
    int64_t position;
    afz_span span;
    float max, sum; /* of the scores so far, and of exp(score - max) */
} afz_query;

typedef struct afz_block {
    const afz_problem *problem;
    int height; /* the most rows in a block */

    int entry, kv_head, nq, nk, rows; /* nq and nk are the entry's own */
    afz_query row[AFZ_MAX_ROWS];
    afz_span span; /* covers the span of every row */
    float scale;   /* with the descales of Q and K */
    afz_matrix q, out;

    int64_t first_key; /* of the tile */
    int keys, width;   /* `width` is `keys` padded to whole lanes */
    afz_matrix k, k_transposed, v, scores;
} afz_block;

/* How many blocks of at most `height` rows a problem has. */
int64_t afz_block_count(const afz_problem *problem, int height);

/* Allocates a block's matrices, or returns false. */
bool afz_block_init(afz_block *block, const afz_problem *problem, int height);
void afz_block_free(afz_block *block);

/* Makes this the problem's block number `index`. Returns false if its entry is too short for it. */
bool afz_block_place(afz_block *block, int64_t index);

afz_span afz_span_of(const afz_problem *problem, int64_t position, int64_t nk);
bool afz_span_meets(afz_span span, int64_t first_key, int keys);

/* Offsets, in elements: of a row of Q, the output or the LSE; of a row's part of the tile in the
 * mask or the bias; and of some rows of K or V. */
int64_t afz_block_query_offset(const afz_block *block, const afz_tensor *tensor, int r);
int64_t afz_block_pair_offset(const afz_block *block, const afz_tensor *tensor, int r);
void afz_block_key_offsets(int64_t *offsets, const afz_block *block, const afz_tensor *tensor,
                           int64_t first_key, int keys);

/* The block's descale, and a head's sink or slope. An absent descale is 1. */
float afz_block_descale(const afz_block *block, const afz_tensor *descale);
float afz_head_value(const afz_tensor *tensor, int head);

void afz_block_load_queries(afz_block *block);
void afz_block_clear(afz_block *block); /* back to having seen no key */
void afz_block_set_tile(afz_block *block, int64_t first_key, int keys);
void afz_block_multiply_keys(afz_block *block, afz_product *product);
void afz_block_multiply_values(afz_block *block, afz_product *product);

/* Steps on the scores of row r. */
void afz_scores_add_bias(afz_block *block, int r, int64_t offset);
void afz_scores_add_alibi(afz_block *block, int r, float slope);
void afz_scores_apply_mask(afz_block *block, int r, int64_t offset, float hidden);
void afz_scores_apply_span(afz_block *block, int r, float hidden);

/* Moves row r to a new maximum, multiplying what it has gathered by `factor`. */
void afz_query_rescale(afz_block *block, int r, float max, float factor);
void afz_query_add_sink(afz_block *block, int r, float sink);

/* Divides row r's output by its sum, and returns its LSE. A row with no key keeps its zeros. */
float afz_query_normalise(afz_block *block, int r, float descale);

#endif
