#include "kernels/cpu/block.h"

#include "kernels/cpu/lanes.h"

#include <math.h>
#include <stdlib.h>

enum { FEW_ROWS = 4 }; /* under this, transposing K costs more than it saves */

static int64_t min64(int64_t x, int64_t y) {
    return x < y ? x : y;
}

static int64_t max64(int64_t x, int64_t y) {
    return x > y ? x : y;
}

static int64_t rows_per_key_head(const afz_problem *p, int nq) {
    return (int64_t)nq * (p->hq / p->hkv);
}

static int64_t blocks_per_key_head(const afz_problem *p, int height) {
    return (rows_per_key_head(p, p->nq) + height - 1) / height;
}

int64_t afz_block_count(const afz_problem *problem, int height) {
    return blocks_per_key_head(problem, height) * problem->hkv * problem->b;
}

bool afz_block_init(afz_block *block, const afz_problem *problem, int height) {
    const int64_t rows = min64(height, rows_per_key_head(problem, problem->nq));
    const int d = afz_lanes_pad(problem->d);
    const int dv = afz_lanes_pad(problem->dv);
    const struct {
        afz_matrix *matrix;
        int64_t rows, pitch;
    } parts[] = {
        {&block->q, rows, d},          {&block->out, rows, dv},
        {&block->k, AFZ_MAX_TILE, d},  {&block->k_transposed, d, AFZ_TILE_PITCH},
        {&block->v, AFZ_MAX_TILE, dv}, {&block->scores, rows, AFZ_TILE_PITCH},
    };
    const size_t count = sizeof parts / sizeof *parts;
    size_t floats = 0;
    for (size_t i = 0; i < count; i++) floats += (size_t)(parts[i].rows * parts[i].pitch);
    float *memory = aligned_alloc(AFZ_LANES * sizeof *memory, floats * sizeof *memory);
    if (!memory) return false;
    for (size_t i = 0; i < count; i++) {
        *parts[i].matrix = (afz_matrix){memory, parts[i].pitch};
        memory += parts[i].rows * parts[i].pitch;
    }
    block->problem = problem;
    block->height = height;
    return true;
}

void afz_block_free(afz_block *block) {
    free(block->q.at);
}

afz_span afz_span_of(const afz_problem *problem, int64_t position, int64_t nk) {
    afz_span span = {.end = nk};
    if (problem->causal) span.end = min64(span.end, position + 1);
    if (problem->window_right >= 0)
        span.end = min64(span.end, position + problem->window_right + 1);
    if (problem->window_left >= 0) {
        span.gap_begin = problem->first_keys;
        span.gap_end = position - problem->window_left;
    }
    if (problem->chunk > 0) {
        span.begin = max64(position, 0) / problem->chunk * problem->chunk;
        span.end = position < 0 ? 0 : min64(span.end, span.begin + problem->chunk);
    }
    return span;
}

bool afz_span_meets(afz_span span, int64_t first_key, int keys) {
    const int64_t begin = max64(span.begin, first_key);
    const int64_t end = min64(span.end, first_key + keys);
    return begin < end && (begin < span.gap_begin || end > span.gap_end);
}

/* Rows run over the heads of a group first, so that a block's positions are close together. */
bool afz_block_place(afz_block *block, int64_t index) {
    const afz_problem *p = block->problem;
    const int group = p->hq / p->hkv;
    const int64_t blocks = blocks_per_key_head(p, block->height);
    const int64_t first = index % blocks * block->height;
    block->kv_head = (int)(index / blocks % p->hkv);
    block->entry = (int)(index / blocks / p->hkv);
    block->nq = p->q_lengths ? p->q_lengths[block->entry] : p->nq;
    block->nk = p->k_lengths ? p->k_lengths[block->entry] : p->nk;
    if (first >= rows_per_key_head(p, block->nq)) return false;

    block->rows = (int)min64(block->height, rows_per_key_head(p, block->nq) - first);
    for (int r = 0; r < block->rows; r++) {
        afz_query *row = &block->row[r];
        row->head = block->kv_head * group + (int)((first + r) % group);
        row->index = (int)((first + r) / group);
        row->position = (int64_t)row->index + (p->top_left ? 0 : block->nk - block->nq);
        row->span = afz_span_of(p, row->position, block->nk);
    }
    /* No bound of a span falls as the position rises. */
    block->span = block->row[0].span;
    block->span.end = block->row[block->rows - 1].span.end;
    block->scale = (float)((double)p->scale * afz_block_descale(block, &p->q_descale) *
                           afz_block_descale(block, &p->k_descale));
    return true;
}

static int64_t offset_of(const afz_tensor *tensor, int64_t entry, int64_t head, int64_t row) {
    return entry * tensor->stride[0] + head * tensor->stride[1] + row * tensor->stride[2];
}

int64_t afz_block_query_offset(const afz_block *block, const afz_tensor *tensor, int r) {
    const int32_t *starts = block->problem->cu_seqlens_q;
    const int64_t start = starts ? starts[block->entry] : 0;
    return offset_of(tensor, block->entry, block->row[r].head, start + block->row[r].index);
}

int64_t afz_block_pair_offset(const afz_block *block, const afz_tensor *tensor, int r) {
    return offset_of(tensor, block->entry, block->row[r].head, block->row[r].index) +
           block->first_key * tensor->stride[3];
}

void afz_block_key_offsets(int64_t *offsets, const afz_block *block, const afz_tensor *tensor,
                           int64_t first_key, int keys) {
    const afz_problem *p = block->problem;
    if (p->page_size <= 0) {
        const int64_t start = p->cu_seqlens_k ? p->cu_seqlens_k[block->entry] : 0;
        const int64_t first = offset_of(tensor, block->entry, block->kv_head, start + first_key);
        for (int j = 0; j < keys; j++) offsets[j] = first + j * tensor->stride[2];
        return;
    }
    const int32_t *pages = p->page_table
                               ? p->page_table + (int64_t)block->entry * p->page_table_stride
                               : p->page_indices + p->page_indptr[block->entry];
    int64_t page = first_key / p->page_size;
    int64_t slot = first_key % p->page_size;
    for (int j = 0; j < keys; j++) {
        offsets[j] = offset_of(tensor, pages[page], block->kv_head, slot);
        if (++slot == p->page_size) {
            slot = 0;
            page++;
        }
    }
}

float afz_block_descale(const afz_block *block, const afz_tensor *descale) {
    const float *values = descale->data;
    return values ? values[offset_of(descale, block->entry, block->kv_head, 0)] : 1;
}

float afz_head_value(const afz_tensor *tensor, int head) {
    return ((const float *)tensor->data)[head * tensor->stride[1]];
}

void afz_block_load_queries(afz_block *block) {
    const afz_problem *p = block->problem;
    int64_t offsets[AFZ_MAX_ROWS];
    for (int r = 0; r < block->rows; r++) offsets[r] = afz_block_query_offset(block, &p->q, r);
    afz_matrix_load(block->q, &p->q, offsets, block->rows, p->d);
}

void afz_block_clear(afz_block *block) {
    for (int r = 0; r < block->rows; r++) {
        block->row[r].max = -INFINITY;
        block->row[r].sum = 0;
    }
    memset(block->out.at, 0, (size_t)(block->rows * block->out.pitch) * sizeof(float));
}

void afz_block_set_tile(afz_block *block, int64_t first_key, int keys) {
    block->first_key = first_key;
    block->keys = keys;
    block->width = afz_lanes_pad(keys);
}

void afz_block_multiply_keys(afz_block *block, afz_product *product) {
    const int d = block->problem->d;
    for (int r = 0; r < block->rows; r++)
        memset(afz_matrix_row(block->scores, r), 0, (size_t)block->width * sizeof(float));
    if (product == afz_product_f32 && block->rows < FEW_ROWS) {
        for (int r = 0; r < block->rows; r++)
            afz_vector_dots(afz_matrix_row(block->scores, r), afz_matrix_row(block->q, r), block->k,
                            block->keys);
        return;
    }
    afz_matrix_transpose(block->k_transposed, block->k, block->keys, d);
    product(block->scores, block->q, block->k_transposed, block->rows, block->width, d);
}

void afz_block_multiply_values(afz_block *block, afz_product *product) {
    product(block->out, block->scores, block->v, block->rows, (int)block->out.pitch, block->keys);
}

AFZ_VECTORISED void afz_scores_add_bias(afz_block *block, int r, int64_t offset) {
    float *scores = afz_matrix_row(block->scores, r);
    float bias[AFZ_MAX_TILE];
    afz_matrix_load((afz_matrix){bias, block->width}, &block->problem->bias, &offset, 1,
                    block->keys);
#pragma omp simd
    for (int j = 0; j < block->width; j++)
        scores[j] = pick(bias[j] == -INFINITY, -INFINITY, scores[j] + bias[j]);
}

AFZ_VECTORISED void afz_scores_add_alibi(afz_block *block, int r, float slope) {
    float *scores = afz_matrix_row(block->scores, r);
    const float first = (float)(block->first_key - block->row[r].position);
    const int is_signed = block->problem->alibi_signed != 0;
#pragma omp simd
    for (int j = 0; j < block->width; j++) {
        const float ahead = first + (float)j;
        scores[j] = fmaf(slope, pick(is_signed, ahead, -fabsf(ahead)), scores[j]);
    }
}

AFZ_VECTORISED void afz_scores_apply_mask(afz_block *block, int r, int64_t offset, float hidden) {
    float *scores = afz_matrix_row(block->scores, r);
    float keeps[AFZ_MAX_TILE];
    afz_matrix_load((afz_matrix){keeps, block->width}, &block->problem->mask, &offset, 1,
                    block->keys);
#pragma omp simd
    for (int j = 0; j < block->width; j++) scores[j] = pick(keeps[j] != 0, scores[j], hidden);
}

static void fill_keys(const afz_block *block, float *scores, int64_t begin, int64_t end, float x) {
    const int64_t stop = min64(end - block->first_key, block->keys);
    for (int64_t j = max64(begin - block->first_key, 0); j < stop; j++) scores[j] = x;
}

void afz_scores_apply_span(afz_block *block, int r, float hidden) {
    float *scores = afz_matrix_row(block->scores, r);
    const afz_span *span = &block->row[r].span;
    fill_keys(block, scores, 0, span->begin, hidden);
    fill_keys(block, scores, span->gap_begin, span->gap_end, hidden);
    fill_keys(block, scores, span->end, INT64_MAX, hidden);
    for (int j = block->keys; j < block->width; j++) scores[j] = -INFINITY;
}

void afz_query_rescale(afz_block *block, int r, float max, float factor) {
    block->row[r].max = max;
    block->row[r].sum *= factor;
    afz_vector_scale(afz_matrix_row(block->out, r), (int)block->out.pitch, factor);
}

void afz_query_add_sink(afz_block *block, int r, float sink) {
    afz_query *row = &block->row[r];
    if (sink == -INFINITY) return;
    if (sink > row->max) afz_query_rescale(block, r, sink, expf(row->max - sink));
    row->sum += expf(sink - row->max);
}

float afz_query_normalise(afz_block *block, int r, float descale) {
    const afz_query *row = &block->row[r];
    if (row->sum == 0) return -INFINITY;
    afz_vector_scale(afz_matrix_row(block->out, r), (int)block->out.pitch, descale / row->sum);
    return row->max + logf(row->sum);
}
