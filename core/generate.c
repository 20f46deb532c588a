#include "core/generate.h"

#include "core/pattern_rows.h"
#include "core/philox.h"

enum {
    STRETCH = 2 * AFZ_MAX_HEAD_SIZE, /* values that are drawn, and then converted, together */
    LANES = 16,                      /* a row is drawn in steps of this many, past its end */
    ROWS_TOGETHER = 8,
    FEW_CHANNELS = 4,
    THREADED_VALUES = 1 << 18
};

/* Rows [row, row + rows) of one head, and their channels or keys [first, first + width). */
typedef struct patch {
    int32_t role, b, h, row, rows, first, width;
} patch;

#define FROM_BASE(base)                                                                            \
    case base:                                                                                     \
        for (int32_t at = 0; at < p->width; at += LANES)                                           \
            _Pragma("omp simd") for (int32_t c = 0; c < LANES; c++) out[at + c] =                  \
                afz_line_value(&line, base, p->first + at + c, words[at + c], top);                \
        break

AFZ_INLINE void shape_words(float *restrict out, afz_line line, const uint32_t *restrict words,
                            const patch *p, float top) {
    switch (line.base) {
        FROM_BASE(AFZ_BASE_NORMAL);
        FROM_BASE(AFZ_BASE_OUTLIERS);
        FROM_BASE(AFZ_BASE_WHOLE);
        FROM_BASE(AFZ_BASE_SIGN);
        FROM_BASE(AFZ_BASE_UNIFORM);
        FROM_BASE(AFZ_BASE_NEEDLE);
    case AFZ_BASE_ZERO:
        for (int32_t c = 0; c < p->width; c++)
            out[c] = afz_line_value(&line, AFZ_BASE_ZERO, p->first + c, 0, top);
    }
}

/* Each stage runs over several rows before the next starts, so that none waits for the last. */
AFZ_VECTORISED static void draw_lines(float *restrict out, const afz_recipe *restrict r,
                                      const patch *restrict p) {
    afz_philox_run *const philox = afz_philox_fastest();
    const int32_t skipped = p->first % 4;
    const int32_t count = skipped + (int32_t)afz_round_up(p->width, LANES);
    _Alignas(64) uint32_t words[ROWS_TOGETHER][AFZ_MAX_HEAD_SIZE + AFZ_PHILOX_STEP];
    afz_line lines[ROWS_TOGETHER];
    for (int32_t done = 0; done < p->rows; done += ROWS_TOGETHER) {
        const int32_t rows = (int32_t)afz_imin(ROWS_TOGETHER, p->rows - done);
        philox4x32_ctr_t counters[ROWS_TOGETHER];
        for (int32_t i = 0; i < rows; i++) {
            lines[i] = afz_line_make(r, p->role, p->b, p->h, p->row + done + i);
            counters[i] = afz_line_counter(&lines[i], p->first / 4);
        }
        for (int32_t i = 0; i < rows; i++)
            if (lines[i].base != AFZ_BASE_ZERO)
                philox(words[i], &counters[i], afz_line_key(&lines[i], r->seed), count);
        for (int32_t i = 0; i < rows; i++, out += p->width)
            shape_words(out, lines[i], words[i] + skipped, p, r->top[p->role]);
    }
}

/* Writes a patch of at most STRETCH values, in their format, from element `at` of `data` on. */
static void draw(void *data, int64_t at, const afz_recipe *r, const patch *p) {
    _Alignas(64) float values[STRETCH + LANES];
    if (afz_role_has_lines(p->role))
        draw_lines(values, r, p);
    else
        for (int64_t i = 0; i < p->rows; i++)
            afz_pattern_row(values + i * p->width, r, p->role, p->b, p->h, p->row + (int32_t)i,
                            p->first, p->first + p->width);
    afz_values_store(data, r->dtype[p->role], at, values, (int64_t)p->rows * p->width);
}

/* Up to `rows` rows from `row` on: either several whole ones, or a long one piece by piece. */
static void generate_rows(const afz_tensor *t, const afz_recipe *r, int role, int32_t b, int32_t h,
                          int32_t row, int32_t rows) {
    const int32_t *lengths = afz_role_has_keys(role) ? r->k_lengths : r->q_lengths;
    const int64_t end = afz_role_has_lines(role) ? lengths[b] : afz_tensor_distinct(t, 2);
    const int64_t width = afz_tensor_distinct(t, 3);
    patch p = {role, b, h, row, (int32_t)afz_imin(rows, end - row), 0, 0};
    for (; p.rows > 0 && p.first < width; p.first += STRETCH) {
        p.width = (int32_t)afz_imin(STRETCH, width - p.first);
        draw(t->data, afz_tensor_row(t, b, h, row) + p.first, r, &p);
    }
}

static void generate_tensor(const afz_tensor *t, const afz_recipe *r, int role) {
    const int64_t heads = afz_tensor_distinct(t, 1);
    const int32_t rows = (int32_t)afz_imax(STRETCH / afz_tensor_distinct(t, 3), 1);
    const int64_t per_head = afz_ceil_div(afz_tensor_distinct(t, 2), rows);
    const int64_t pieces = afz_tensor_distinct(t, 0) * heads * per_head;
    const bool threaded = afz_tensor_bytes(t) / afz_dtype_size((int)t->dtype) > THREADED_VALUES;
#pragma omp parallel for schedule(static, 16) if (threaded)
    for (int64_t piece = 0; piece < pieces; piece++)
        generate_rows(t, r, role, (int32_t)(piece / per_head / heads),
                      (int32_t)(piece / per_head % heads), (int32_t)(piece % per_head) * rows,
                      rows);
}

void afz_generate_cpu(const afz_problem *problem, const afz_recipe *recipe) {
    for (int role = 0; role < AFZ_ROLES; role++) {
        const afz_tensor *t = afz_problem_tensor(problem, role);
        if (t->data && afz_role_is_input(role)) generate_tensor(t, recipe, role);
    }
}

/* As the GPU draws them, one at a time. */
static void read_few_channels(float *out, const afz_recipe *r, const patch *p) {
    const afz_line line = afz_line_make(r, p->role, p->b, p->h, p->row);
    philox4x32_ctr_t words = {{0}};
    for (int32_t c = p->first; c < p->first + p->width; c++) {
        if (line.base != AFZ_BASE_ZERO && (c == p->first || c % 4 == 0))
            words = afz_line_words(&line, r->seed, c / 4);
        const float x = afz_line_value(&line, line.base, c, words.v[c % 4], r->top[p->role]);
        *out++ = afz_value_round(x, r->dtype[p->role]);
    }
}

static void read_drawn(float *out, const afz_recipe *r, patch p) {
    _Alignas(64) float stored[STRETCH];
    for (const int32_t end = p.first + p.width; p.first < end; p.first += STRETCH, out += p.width) {
        p.width = (int32_t)afz_imin(STRETCH, end - p.first);
        draw(stored, 0, r, &p);
        afz_values_load(out, stored, r->dtype[p.role], 0, p.width);
    }
}

void afz_source_read(float *out, const afz_source *source, afz_role role, int64_t b, int64_t h,
                     int64_t row, int64_t first, int64_t count) {
    if (source->recipe) {
        const patch p = {(int32_t)role,  (int32_t)b,    (int32_t)h, (int32_t)row, 1,
                         (int32_t)first, (int32_t)count};
        if (afz_role_has_lines(role) && count <= FEW_CHANNELS)
            read_few_channels(out, source->recipe, &p);
        else
            read_drawn(out, source->recipe, p);
        return;
    }
    const afz_tensor *t = afz_problem_tensor(source->problem, role);
    const int64_t start = afz_tensor_row(t, b, h, row) + first * t->stride[3];
    if (t->stride[3] == 1 && count > 1)
        afz_values_load(out, t->data, (int)t->dtype, start, count);
    else
        for (int64_t j = 0; j < count; j++)
            out[j] = afz_value_load(t->data, (int)t->dtype, start + j * t->stride[3]);
}

double afz_source_scalar(const afz_problem *problem, const afz_source *source, afz_role role,
                         int64_t b, int64_t h, double absent) {
    if (!afz_problem_tensor(problem, role)->data) return absent;
    float x;
    afz_source_read(&x, source, role, b, h, 0, 0, 1);
    return x;
}
