#include "oracle/cpu/block.h"

#include "oracle/arena.h"

typedef struct block {
    const afz_exam *exam;
    const afz_block_plan *plan;
    afz_source source;
    int rows;
    bool q_is_zero;
    int32_t stretch[2][2];       /* the keys that some row's sight holds */
    int64_t q_stride, dv_stride; /* of the rows of `q` and of `sums` */

    /* In the scratch memory. */
    afz_query *queries;
    afz_row_bounds *bounds;
    double *q, *q_size;
    float *loaded;           /* a tile of K or V */
    float (*bias)[AFZ_TILE]; /* for each row */
    afz_columns packed;      /* a tile of V; or of K, in `value`, with its sizes in `worst` */
    afz_tile *tiles;         /* those that are kept, and one for all the rest */
    afz_tile_scores *scores; /* for each of those, for each row */
    afz_tile_weights *weights;
    afz_columns sums;
} block;

static size_t lay_out(block *k, const afz_problem *p, afz_arena arena) {
    const size_t rows = k->plan->rows, tiles = k->plan->kept_tiles + 1;
    const size_t width = afz_imin(afz_round_up(p->nk, AFZ_STRIP), AFZ_TILE);
    const size_t tile = width * afz_round_up(afz_imax(p->d, p->dv), AFZ_STRIP);
    /* Rows a power of two apart would share a few sets of the cache. */
    k->q_stride = afz_round_up(p->d, AFZ_STRIP) + AFZ_STRIP / 2;
    k->dv_stride = afz_round_up(p->dv, AFZ_STRIP);
    AFZ_TAKE(&arena, k->queries, rows);
    AFZ_TAKE(&arena, k->bounds, 1);
    AFZ_TAKE(&arena, k->q, rows * k->q_stride);
    AFZ_TAKE(&arena, k->q_size, rows * k->q_stride);
    AFZ_TAKE(&arena, k->loaded, tile);
    AFZ_TAKE(&arena, k->bias, rows);
    AFZ_TAKE(&arena, k->packed.value, tile);
    AFZ_TAKE(&arena, k->packed.worst, tile);
    AFZ_TAKE(&arena, k->packed.square, tile);
    AFZ_TAKE(&arena, k->weights, rows);
    AFZ_TAKE(&arena, k->sums.value, rows * k->dv_stride);
    AFZ_TAKE(&arena, k->sums.worst, rows * k->dv_stride);
    AFZ_TAKE(&arena, k->sums.square, rows * k->dv_stride);
    AFZ_TAKE(&arena, k->tiles, tiles);
    AFZ_TAKE(&arena, k->scores, tiles * rows);
    return arena.used;
}

size_t afz_block_scratch_size(const afz_block_plan *plan, const afz_problem *problem) {
    return lay_out(&(block){.plan = plan}, problem, (afz_arena){0});
}

static void widen(int32_t stretch[2], int32_t lo, int32_t hi) {
    if (lo == hi) return;
    stretch[0] = stretch[0] == stretch[1] ? lo : (int32_t)afz_imin(stretch[0], lo);
    stretch[1] = (int32_t)afz_imax(stretch[1], hi);
}

static void begin_row(block *k, int r, int64_t number) {
    const afz_problem *p = &k->exam->problem;
    afz_query *q = &k->queries[r];
    float row[AFZ_MAX_HEAD_SIZE];
    afz_query_begin(q, p, &k->source, number);
    afz_query_read(row, k->q_size + r * k->q_stride, q, k->exam, &k->source);
    for (int c = 0; c < p->d; c++) k->q[r * k->q_stride + c] = row[c];
    k->q_is_zero &= q->top_q == 0;
    widen(k->stretch[0], q->sight.first_lo, q->sight.first_hi);
    widen(k->stretch[1], q->sight.lo, q->sight.hi);
}

/* Returns false if the block lies past its entry's length. */
static bool begin_block(block *k, int64_t unit) {
    const afz_problem *p = &k->exam->problem;
    const int64_t group = p->hq / p->hkv, head = unit / k->plan->blocks, b = head / p->hkv;
    const int64_t first = unit % k->plan->blocks * k->plan->rows;
    k->rows = (int)afz_imin(p->host_q_lengths[b] * group - first, k->plan->rows);
    if (k->rows <= 0) return false;
    for (int r = 0; r < k->rows; r++)
        begin_row(k, r, (head * group + (first + r) % group) * p->nq + (first + r) / group);
    if (k->stretch[0][1] > k->stretch[1][0]) {
        widen(k->stretch[1], k->stretch[0][0], k->stretch[0][1]);
        k->stretch[0][1] = k->stretch[0][0];
    }
    const size_t bytes = k->rows * k->dv_stride * sizeof(double);
    memset(k->sums.value, 0, bytes);
    memset(k->sums.worst, 0, bytes);
    memset(k->sums.square, 0, bytes);
    return true;
}

void afz_tile_load(float *out, const afz_tensor *t, int64_t b, int64_t h, const afz_tile *tile) {
    const int64_t first = afz_tensor_row(t, b, h, tile->first), channels = t->shape[3];
    const int64_t stride = afz_round_up(channels, AFZ_STRIP);
    const int64_t filled = stride == channels ? tile->keys : 0;
    memset(out + filled * stride, 0, (tile->width - filled) * stride * sizeof(float));
    if (t->stride[2] == stride && stride == channels) {
        afz_values_load(out, t->data, (int)t->dtype, first, tile->keys * stride);
        return;
    }
    for (int j = 0; j < tile->keys; j++)
        afz_values_load(out + j * stride, t->data, (int)t->dtype, first + j * t->stride[2],
                        channels);
}

/* Sets each row's bias, and the tile's rows. */
static void find_rows(const block *k, afz_tile *tile) {
    float spare[AFZ_TILE];
    tile->row_lo = tile->row_hi = 0;
    for (int r = 0; r < k->rows; r++) {
        for (int j = tile->keys; j < tile->width; j++) k->bias[r][j] = -INFINITY;
        if (!afz_query_bias(k->bias[r], spare, &k->queries[r], &k->exam->problem, &k->source,
                            tile->first, tile->keys))
            continue;
        if (!tile->row_hi) tile->row_lo = r;
        tile->row_hi = r + 1;
    }
}

static void multiply_keys(const block *k, afz_tile_scores *scores, const afz_tile *tile) {
    const afz_loops *loops = k->plan->loops;
    const int d = k->exam->problem.d, lo = tile->row_lo;
    afz_tile_load(k->loaded, &k->exam->problem.k, k->queries->b, k->queries->kv_head, tile);
    loops->pack_keys(k->packed.value, k->packed.worst, k->loaded, tile->width, d, k->exam->terms.k);
    afz_product product = {.c = scores[lo].value,
                           .a = k->q + lo * k->q_stride,
                           .b = k->packed.value,
                           .c_stride = sizeof *scores / sizeof(double),
                           .a_stride = k->q_stride,
                           .rows = tile->row_hi - lo,
                           .columns = tile->width,
                           .depth = d};
    loops->multiply(&product);
    product.c = scores[lo].slack;
    product.a = k->q_size + lo * k->q_stride;
    product.b = k->packed.worst;
    loops->multiply(&product);
}

static void score_tile(const block *k, afz_tile_scores *scores, afz_tile *tile) {
    find_rows(k, tile);
    if (!tile->row_hi) return;
    if (k->q_is_zero) {
        memset(scores + tile->row_lo, 0, (tile->row_hi - tile->row_lo) * sizeof *scores);
    } else {
        multiply_keys(k, scores, tile);
    }
    for (int r = tile->row_lo; r < tile->row_hi; r++)
        k->plan->loops->score(&scores[r], &k->queries[r], k->exam, tile, k->bias[r]);
}

static void add_product(const block *k, double *sums, const double *weights, const double *v,
                        const afz_tile *tile) {
    k->plan->loops->multiply(&(afz_product){.c = sums + tile->row_lo * k->dv_stride,
                                            .a = weights,
                                            .b = v,
                                            .c_stride = k->dv_stride,
                                            .a_stride = sizeof *k->weights / sizeof(double),
                                            .rows = tile->row_hi - tile->row_lo,
                                            .columns = (int)k->dv_stride,
                                            .depth = tile->keys,
                                            .add = true});
}

static void sum_tile(const block *k, const afz_tile_scores *scores, const afz_tile *tile) {
    if (!tile->row_hi) return;
    const afz_loops *loops = k->plan->loops;
    const afz_terms *t = &k->exam->terms;
    double top[AFZ_TILE] = {0};
    afz_tile_load(k->loaded, &k->exam->problem.v, k->queries->b, k->queries->kv_head, tile);
    loops->pack_values(k->packed, top, k->loaded, tile->keys, k->exam->problem.dv, t->v);
    for (int r = tile->row_lo; r < tile->row_hi; r++)
        loops->weigh(&k->weights[r], &k->queries[r], t, &scores[r], top, tile->width);
    const afz_tile_weights *w = &k->weights[tile->row_lo];
    add_product(k, k->sums.value, w->p, k->packed.value, tile);
    add_product(k, k->sums.worst, w->worst, k->packed.worst, tile);
    if (t->facts.fair_columns > 0)
        add_product(k, k->sums.square, w->square, k->packed.square, tile);
}

static void pass_over_keys(const block *k, bool second) {
    int64_t slot = 0;
    for (int s = 0; s < 2; s++) {
        for (int32_t first = k->stretch[s][0]; first < k->stretch[s][1]; first += AFZ_TILE) {
            const bool kept = slot < k->plan->kept_tiles;
            afz_tile *tile = &k->tiles[slot];
            afz_tile_scores *scores = k->scores + slot * k->plan->rows;
            slot += kept;
            if (!second || !kept) {
                const int32_t keys = (int32_t)afz_imin(AFZ_TILE, k->stretch[s][1] - first);
                *tile = (afz_tile){first, keys, (int32_t)afz_round_up(keys, AFZ_STRIP), 0, 0};
                score_tile(k, scores, tile);
            }
            if (second) sum_tile(k, scores, tile);
            for (int r = tile->row_lo; !second && r < tile->row_hi; r++)
                k->plan->loops->extend(&k->queries[r], &k->exam->terms, tile, &scores[r]);
        }
    }
}

static void bound_row(const block *k, int r) {
    const afz_terms *t = &k->exam->terms;
    const afz_query *q = &k->queries[r];
    const int dv = k->exam->problem.dv;
    const afz_scaling scaling = afz_query_scaling(q, t);
    k->bounds->lse = afz_query_lse(q, t, &scaling);
    if (q->extent.keys == 0) {
        for (int c = 0; c < dv; c++) afz_row_bounds_set(k->bounds, c, afz_bound_of_empty_row(t));
        return;
    }
    const int64_t at = r * k->dv_stride;
    const afz_columns sums = {k->sums.value + at, k->sums.worst + at, k->sums.square + at};
    k->plan->loops->bound(k->bounds, t, &q->row, &scaling, sums, dv);
}

void afz_block_scan(afz_scan *scan, const afz_sweep *sweep, int64_t unit, void *scratch) {
    const afz_exam *exam = sweep->exam;
    block k = {.exam = exam, .plan = sweep->context, .source = {&exam->problem}, .q_is_zero = true};
    lay_out(&k, &exam->problem, (afz_arena){.base = scratch});
    if (!begin_block(&k, unit)) return;
    pass_over_keys(&k, false);
    for (int r = 0; r < k.rows; r++) afz_query_turn(&k.queries[r], &exam->terms);
    pass_over_keys(&k, true);
    for (int r = 0; r < k.rows; r++) {
        bound_row(&k, r);
        afz_tally_row(scan, exam, &k.queries[r], k.bounds, sweep->sample);
    }
}
