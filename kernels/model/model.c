/* The model takes the steps of flash_mma in the same order, with the same tiles, so that their
 * errors differ only by the last bits of the approximate functions. Its products are those of the
 * profile's widest instruction, and its accumulator is never emptied into float32. */
#include "kernels/model/model.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#include "kernels/cpu/lanes.h"
#include "kernels/cpu/walk.h"
#include "kernels/cpu/words.h"
#include "kernels/model/adder.h"
#include "kernels/model/functions.h"

/* On a GPU four threads share a row, each summing two of every eight weights. */
enum { ROWS = 16, THREADS = 4, LIFT_LOG2 = 8, LIFT = 1 << LIFT_LOG2 };

/* Multiply-adds under which waking threads costs more than it saves. */
static const double threaded_work = 0x1p20;

typedef struct walk {
    afz_block *block;
    const afz_profile *profile;
    const afz_adder *adder;
    int dtype;
    bool forms_scores; /* else the products stay as they are, and the scale goes into `unit` */
    float unit, unit_log2;
    float sums[ROWS][THREADS];
} walk;

static const afz_adder *adder_of(const afz_profile *profile, int dtype) {
    const afz_adder *widest = &profile->adders[AFZ_WGMMA][dtype];
    return widest->products ? widest : &profile->adders[AFZ_MMA_SYNC][dtype];
}

/* The maximum starts at the least finite score, so that subtracting it never gives NaN. */
static void begin(walk *w, afz_block *block) {
    const afz_problem *p = block->problem;
    *w = (walk){.block = block, .profile = p->context, .dtype = (int)p->q.dtype};
    w->adder = adder_of(w->profile, w->dtype);
    w->forms_scores = !(block->scale >= FLT_MIN && block->scale <= FLT_MAX / 2) || p->softcap > 0 ||
                      p->bias.data || p->alibi_slopes.data || p->sinks.data;
    w->unit = w->forms_scores ? 1 : block->scale;
    w->unit_log2 = (float)(w->unit * M_LOG2E);
    for (int r = 0; r < block->rows; r++) {
        const float sink =
            p->sinks.data ? afz_head_value(&p->sinks, block->row[r].head) : -INFINITY;
        block->row[r].max = fmaxf(sink, -FLT_MAX);
        w->sums[r][0] = sink > -INFINITY ? LIFT : 0;
    }
}

static void multiply_keys(const walk *w) {
    afz_block *b = w->block;
    memset(b->scores.at, 0, (size_t)(b->rows * b->scores.pitch) * sizeof(float));
    afz_matrix_transpose(b->k_transposed, b->k, b->keys, b->problem->d);
    afz_adder_multiply(b->scores, w->adder, w->dtype, b->q, b->k_transposed, b->rows, b->width,
                       b->problem->d);
}

static void form_scores(const walk *w, int r) {
    afz_block *block = w->block;
    float *scores = afz_matrix_row(block->scores, r);
    const float softcap = block->problem->softcap;
    if (w->forms_scores) afz_vector_scale(scores, block->width, block->scale);
    if (softcap > 0) {
        for (int j = 0; j < block->keys; j++) scores[j] /= softcap;
        afz_approximate(scores, block->keys, w->profile, AFZ_TANH);
        afz_vector_scale(scores, block->width, softcap);
    }
    afz_walk_finish_scores(block, r);
}

/* Turns a row's scores into weights, LIFT times too large, and rounds them. */
AFZ_VECTORISED static void absorb(walk *w, int r) {
    afz_block *block = w->block;
    float *scores = afz_matrix_row(block->scores, r);
    float *sums = w->sums[r];
    const float old = block->row[r].max;
    const float max = fmaxf(old, afz_vector_max(scores, block->width));
    if (max > old) {
        const float shrink = afz_approximation((old - max) * w->unit_log2, w->profile, AFZ_EX2);
        afz_query_rescale(block, r, max, shrink);
        for (int t = 0; t < THREADS; t++) sums[t] *= shrink;
    }
    const float unit_log2 = w->unit_log2;
#pragma omp simd
    for (int j = 0; j < block->width; j++) scores[j] = fmaf(scores[j] - max, unit_log2, LIFT_LOG2);
    afz_approximate(scores, block->width, w->profile, AFZ_EX2);
    for (int j = 0; j < block->width; j += 2 * THREADS)
        for (int t = 0; t < THREADS; t++)
            sums[t] = sums[t] + scores[j + 2 * t] + scores[j + 2 * t + 1];
    afz_vector_round(scores, block->width, w->dtype);
}

static void store_row(const walk *w, int r) {
    afz_block *block = w->block;
    const float *sums = w->sums[r];
    const float total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    const float inverse = total == 0 ? 0 : afz_approximation(total, w->profile, AFZ_RCP);
    const float log = (float)M_LN2 * afz_approximation(total / LIFT, w->profile, AFZ_LG2);
    afz_vector_scale(afz_matrix_row(block->out, r), (int)block->out.pitch,
                     inverse * afz_block_descale(block, &block->problem->v_descale));
    afz_walk_store(block, r, total == 0 ? -INFINITY : fmaf(block->row[r].max, w->unit, log));
}

static void attend(afz_block *block) {
    const afz_problem *p = block->problem;
    const int tile = (p->d <= 64 && p->dv <= 64) || afz_dtype_size((int)p->q.dtype) == 1 ? 128 : 64;
    walk w;
    begin(&w, block);
    while (afz_walk_next_tile(block, tile)) {
        multiply_keys(&w);
        for (int r = 0; r < block->rows; r++) {
            form_scores(&w, r);
            absorb(&w, r);
        }
        afz_adder_multiply(block->out, w.adder, w.dtype, block->scores, block->v, block->rows,
                           (int)block->out.pitch, block->keys);
    }
    for (int r = 0; r < block->rows; r++) store_row(&w, r);
}

static int launch(const afz_problem *problem, void *stream) {
    (void)stream;
    return afz_walk_blocks(problem, ROWS, threaded_work, attend);
}

void afz_model_make(afz_model *model, const afz_profile *profile, const char *name) {
    static const char *const formats[AFZ_ADDER_FORMATS] = {"f32", "f16", "bf16", "e4m3", "e5m2"};
    *model = (afz_model){.profile = *profile};
    snprintf(model->name, sizeof model->name, "%s", name);
    for (int dtype = 0, used = 0; dtype < AFZ_ADDER_FORMATS; dtype++)
        if (adder_of(profile, dtype)->products)
            used += sprintf(model->formats + used, used ? " %s" : "%s", formats[dtype]);
    model->kernel = (afz_kernel){
        .version = AFZ_INTERFACE_VERSION,
        .size = sizeof(afz_kernel),
        .name = model->name,
        .summary = "online softmax in a profile's arithmetic",
        .device = AFZ_CPU,
        .formats = model->formats,
        .features = EVERYTHING " kv_dtype",
        .conventions = EVERY_MEANING,
        .contract = "flash by_format p_scale=256 tanh_approx",
        .context = &model->profile,
        .launch = launch,
    };
}

const afz_profile *afz_model_profile(const afz_kernel *kernel) {
    return kernel->launch == launch ? kernel->context : NULL;
}
