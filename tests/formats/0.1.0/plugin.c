/* A CPU kernel as a plugin: online softmax over tiles of 64 keys. From the project's folder:
 *
 *     cc -O2 -shared -fPIC -I include examples/cpu_plugin.c -o example.so -lm
 *     attnfuzz fuzz -k ./example.so
 *
 * With -DTAIL_UNMASKED it has a classic fault: the last tile's padding takes part with score 0.
 */
#include <attnfuzz/attnfuzz.h>

#include <math.h>

#ifdef TAIL_UNMASKED
#define NAME "tail_unmasked"
#define PADDING_SCORE 0.0F
#else
#define NAME "example"
#define PADDING_SCORE (-INFINITY)
#endif

enum { TILE = 64, MAX_D = 256 };

/* One query, and what it has gathered from the tiles so far. */
typedef struct query {
    int b, kv_head;
    int last_key; /* that it may see */
    float q[MAX_D], out[MAX_D];
    float max, sum;
} query;

static int64_t offset_of(const afz_tensor *t, int b, int head, int row, int channel) {
    return b * t->stride[0] + head * t->stride[1] + row * t->stride[2] + channel * t->stride[3];
}

static float load(const afz_tensor *t, int b, int head, int row, int channel) {
    return afz_value_load(t->data, (int)t->dtype, offset_of(t, b, head, row, channel));
}

static float score(const afz_problem *p, const query *x, int key) {
    if (p->causal && key > x->last_key) return -INFINITY;
    if (key >= p->nk) return PADDING_SCORE;
    float dot = 0;
    for (int c = 0; c < p->d; c++) dot += x->q[c] * load(&p->k, x->b, x->kv_head, key, c);
    return dot * p->scale;
}

/* Requires that the query sees the tile's first key, so that the maximum is finite. */
static void absorb_tile(const afz_problem *p, query *x, int first) {
    float scores[TILE];
    float max = x->max;
    for (int j = 0; j < TILE; j++) {
        scores[j] = score(p, x, first + j);
        max = fmaxf(max, scores[j]);
    }

    const float rescale = expf(x->max - max);
    x->max = max;
    x->sum *= rescale;
    for (int c = 0; c < p->d; c++) x->out[c] *= rescale;

    for (int j = 0; j < TILE; j++) {
        const float weight = expf(scores[j] - max);
        x->sum += weight;
        if (first + j >= p->nk) continue;
        for (int c = 0; c < p->d; c++)
            x->out[c] += weight * load(&p->v, x->b, x->kv_head, first + j, c);
    }
}

static void attend(const afz_problem *p, int b, int head, int row) {
    query x = {.b = b, .kv_head = head / (p->hq / p->hkv), .max = -INFINITY};
    x.last_key = p->causal ? row + p->nk - p->nq : p->nk - 1;
    for (int c = 0; c < p->d; c++) x.q[c] = load(&p->q, b, head, row, c);
    for (int first = 0; first <= x.last_key; first += TILE) absorb_tile(p, &x, first);
    for (int c = 0; c < p->d; c++)
        afz_value_store(p->out.data, (int)p->out.dtype, offset_of(&p->out, b, head, row, c),
                        x.sum > 0 ? x.out[c] / x.sum : 0);
}

static int launch(const afz_problem *p, void *stream) {
    (void)stream;
    for (int b = 0; b < p->b; b++)
        for (int head = 0; head < p->hq; head++)
            for (int row = 0; row < p->nq; row++) attend(p, b, head, row);
    return 0;
}

const afz_kernel *afz_plugin_kernel(int index) {
    static const afz_kernel kernel = {
        .version = AFZ_INTERFACE_VERSION,
        .size = sizeof(afz_kernel),
        .name = NAME,
        .summary = "online softmax over tiles of 64 keys",
        .formats = "f32 f16 bf16",
        .features = "gqa causal",
        .domain = "d=1..256",
        .conventions = "deterministic batch_invariant",
        .contract = "f32",
        .launch = launch,
    };
    return index == 0 ? &kernel : NULL;
}
