/* The example kernel with the textbook's backward pass, and variants of that with a slight fault.
 * As a tile scheduler would, it takes its rows from a count that the forward pass sets. */
#include "example.h"

#include <math.h>

enum { MAX_KEYS = 80, MAX_D = 16 };
enum { RIGHT, SCALE_IN_BF16, D_IN_BF16, SMALL_P_LOST, DK_ONLY_WITH_DQ, LAST_ROW_LOST, REFUSES };
static const afz_variant variants[] = {{"right", {RIGHT}},
                                       {"scale_in_bf16", {SCALE_IN_BF16}},
                                       {"d_in_bf16", {D_IN_BF16}},
                                       {"small_p_lost", {SMALL_P_LOST}},
                                       {"dk_only_with_dq", {DK_ONLY_WITH_DQ}},
                                       {"last_row_lost", {LAST_ROW_LOST}},
                                       {"refuses", {REFUSES}},
                                       {NULL, {0}}};

typedef struct sums {
    float dk[MAX_KEYS][MAX_D], dv[MAX_KEYS][MAX_D];
} sums;

/* With one head and no feature but `grad`, a tensor is a contiguous matrix. */
static float load(const afz_tensor *t, int row, int c) {
    return afz_value_load(t->data, (int)t->dtype, row * t->shape[3] + c);
}

static void store_row(const afz_tensor *t, int row, const float *values, float factor) {
    for (int c = 0; t->data && c < t->shape[3]; c++)
        afz_value_store(t->data, (int)t->dtype, row * t->shape[3] + c, values[c] * factor);
}

static float dot(const afz_tensor *a, int i, const afz_tensor *b, int j) {
    float sum = 0;
    for (int c = 0; c < a->shape[3]; c++) sum += load(a, i, c) * load(b, j, c);
    return sum;
}

static void softmax(float *weights, const afz_problem *p, int i) {
    float max = -INFINITY, sum = 0;
    for (int j = 0; j < p->nk; j++)
        max = fmaxf(max, weights[j] = dot(&p->q, i, &p->k, j) * p->scale);
    for (int j = 0; j < p->nk; j++) sum += weights[j] = expf(weights[j] - max);
    for (int j = 0; j < p->nk; j++) weights[j] /= sum;
}

static void add_row(sums *s, const afz_problem *p, int i, float scale) {
    const int64_t fault = p->params[0];
    const float d =
        afz_value_round(dot(&p->grad_out, i, &p->out, i), fault == D_IN_BF16 ? AFZ_BF16 : AFZ_F32);
    const int in_dk = fault != DK_ONLY_WITH_DQ || p->grad_q.data;
    const int in_dv = fault != LAST_ROW_LOST || i < 32 || i < p->nq - 1;
    float weights[MAX_KEYS], dq[MAX_D] = {0};
    softmax(weights, p, i);
    for (int j = 0; j < p->nk; j++) {
        if (fault == SMALL_P_LOST && weights[j] < 1e-5F) continue;
        const float ds = weights[j] * (dot(&p->grad_out, i, &p->v, j) - d);
        for (int c = 0; c < p->d; c++) {
            dq[c] += ds * load(&p->k, j, c);
            if (in_dk) s->dk[j][c] += ds * load(&p->q, i, c);
            if (in_dv) s->dv[j][c] += weights[j] * load(&p->grad_out, i, c);
        }
    }
    store_row(&p->grad_q, i, dq, scale);
}

static int backward(const afz_problem *p, void *stream) {
    (void)stream;
    int *rows_left = p->workspace;
    if (p->params[0] == REFUSES || *rows_left != p->nq) return 7;
    const float scale =
        afz_value_round(p->scale, p->params[0] == SCALE_IN_BF16 ? AFZ_BF16 : AFZ_F32);
    sums s = {0};
    while (*rows_left) add_row(&s, p, --*rows_left, scale);
    for (int j = 0; j < p->nk; j++) {
        store_row(&p->grad_k, j, s.dk[j], scale);
        store_row(&p->grad_v, j, s.dv[j], 1);
    }
    return 0;
}

static size_t workspace_size(const afz_problem *p) {
    (void)p;
    return sizeof(int);
}

static int launch(const afz_problem *p, void *stream) {
    *(int *)p->workspace = p->nq;
    return example_kernel(0)->launch(p, stream);
}

const afz_kernel *afz_plugin_kernel(int index) {
    static const afz_kernel kernel = {.version = AFZ_INTERFACE_VERSION,
                                      .size = sizeof(afz_kernel),
                                      .name = "textbook",
                                      .formats = "f32 f16",
                                      .features = "grad",
                                      .domain = "b=1 hq=1 d=1..16 nq=1..80 nk=1..80",
                                      .contract = "f32",
                                      .variants = variants,
                                      .workspace_size = workspace_size,
                                      .launch = launch,
                                      .backward = backward};
    return index == 0 ? &kernel : NULL;
}
