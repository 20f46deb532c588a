/* Textbook attention whose backward pass gives NaN from finite inputs, under conditions like those
 * of libraries' faults. They share nothing with the planted kernels. */
#include <attnfuzz/attnfuzz.h>

#include <math.h>
#include <stdlib.h>

enum { MAX_D = 160, DQ = 0, DK, DV };

#define FAULTS(X)                                                                                  \
    X(none) X(padded) X(half_tile) X(empty) X(wide) X(queries) X(both_passes) X(several)
#define NAME(name) #name,
#define NUMBER(name) FAULT_##name,
static const char *const names[] = {FAULTS(NAME)};
enum { FAULTS(NUMBER) FAULT_COUNT };

#define HAS(p, name) ((p)->context == &names[FAULT_##name])

typedef struct row {
    const afz_problem *p;
    int b, h, kv_head, i;
    double lse, out[MAX_D], *weights;
} row;

static int64_t offset(const afz_tensor *t, int b, int h, int i, int c) {
    return b * t->stride[0] + h * t->stride[1] + i * t->stride[2] + c * t->stride[3];
}

static double at(const afz_tensor *t, int b, int h, int i, int c) {
    return afz_value_load(t->data, (int)t->dtype, offset(t, b, h, i, c));
}

static void store(const afz_tensor *t, int b, int h, int i, const double *values) {
    for (int c = 0; t->data && c < t->shape[3]; c++)
        afz_value_store(t->data, (int)t->dtype, offset(t, b, h, i, c), (float)values[c]);
}

static double score(const row *r, int j) {
    const afz_problem *p = r->p;
    if ((p->causal && j > r->i + p->nk - p->nq) ||
        (p->mask.data && at(&p->mask, r->b, r->h, r->i, j) == 0))
        return -INFINITY;
    double s = 0;
    for (int c = 0; c < p->d; c++)
        s += at(&p->q, r->b, r->h, r->i, c) * at(&p->k, r->b, r->kv_head, j, c);
    return s * p->scale + (p->bias.data ? at(&p->bias, r->b, r->h, r->i, j) : 0);
}

static void attend(row *r) {
    const afz_problem *p = r->p;
    double peak = -INFINITY, sum = 0;
    for (int j = 0; j < p->nk; j++) peak = fmax(peak, r->weights[j] = score(r, j));
    for (int j = 0; j < p->nk; j++)
        sum += r->weights[j] = peak > -INFINITY ? exp(r->weights[j] - peak) : 0;
    for (int j = 0; j < p->nk && sum > 0; j++) {
        r->weights[j] /= sum;
        for (int c = 0; c < p->d; c++)
            r->out[c] += r->weights[j] * at(&p->v, r->b, r->kv_head, j, c);
    }
    r->lse = peak + log(sum);
}

static int is_spoiled(const row *r, int gradient) {
    const afz_problem *p = r->p;
    const int overflows = isfinite(r->lse) && r->lse < -89; /* as exp(0 - LSE) does */
    const int spoiled[FAULT_COUNT] = {
        [FAULT_padded] = gradient == DQ && overflows && p->nk % 128,
        [FAULT_half_tile] = gradient == DQ && overflows && p->nk % 128 == 64,
        [FAULT_empty] = gradient != DQ && r->lse == -INFINITY,
        [FAULT_wide] = gradient == DV && p->d > 128,
        [FAULT_queries] = gradient == DK && p->mask.data && p->nq % 64 == 1 && p->nq > 1,
    };
    if (HAS(p, several)) return spoiled[FAULT_padded] || spoiled[FAULT_wide];
    return spoiled[HAS(p, both_passes) ? FAULT_padded : (const char *const *)p->context - names];
}

/* `dk` and `dv` hold the sums of the row's key head. */
static void differentiate(const row *r, double (*dk)[MAX_D], double (*dv)[MAX_D]) {
    const afz_problem *p = r->p;
    double dq[MAX_D] = {is_spoiled(r, DQ) ? NAN : 0}, dout[MAX_D];
    for (int c = 0; c < p->d; c++) dout[c] = at(&p->grad_out, r->b, r->h, r->i, c);
    for (int j = 0; j < p->nk; j++) {
        double ds = 0;
        for (int c = 0; c < p->d; c++)
            ds += dout[c] * (at(&p->v, r->b, r->kv_head, j, c) - r->out[c]);
        ds *= r->weights[j] * p->scale;
        for (int c = 0; c < p->d; c++) {
            dq[c] += ds * at(&p->k, r->b, r->kv_head, j, c);
            dk[j][c] += ds * at(&p->q, r->b, r->h, r->i, c);
            dv[j][c] += r->weights[j] * dout[c];
        }
    }
    if (is_spoiled(r, DK)) dk[0][0] = NAN;
    if (is_spoiled(r, DV)) dv[0][0] = NAN;
    store(&p->grad_q, r->b, r->h, r->i, dq);
}

static int run_key_head(const afz_problem *p, int b, int kv_head, int is_backward) {
    const int group = p->hq / p->hkv;
    double(*sums)[MAX_D] = calloc(3 * (size_t)p->nk, sizeof *sums);
    if (!sums) return 1;
    double *weights = sums[2 * (size_t)p->nk];
    for (int n = 0; n < group * p->nq; n++) {
        row r = {p, b, kv_head * group + n / p->nq, kv_head, n % p->nq, .weights = weights};
        attend(&r);
        if (HAS(p, both_passes) && isfinite(r.lse) && r.lse > 200) r.out[0] = NAN;
        if (is_backward)
            differentiate(&r, sums, sums + p->nk);
        else
            store(&p->out, b, r.h, r.i, r.out);
    }
    for (int j = 0; is_backward && j < p->nk; j++) {
        store(&p->grad_k, b, kv_head, j, sums[j]);
        store(&p->grad_v, b, kv_head, j, sums[p->nk + j]);
    }
    free(sums);
    return 0;
}

static int run(const afz_problem *p, int is_backward) {
    for (int n = 0; n < p->b * p->hkv; n++)
        if (run_key_head(p, n / p->hkv, n % p->hkv, is_backward)) return 1;
    return 0;
}

static int launch(const afz_problem *p, void *stream) {
    (void)stream;
    return run(p, 0);
}

static int backward(const afz_problem *p, void *stream) {
    (void)stream;
    return run(p, 1);
}

const afz_kernel *afz_plugin_kernel(int index) {
    static afz_kernel kernels[FAULT_COUNT];
    if (index >= FAULT_COUNT) return NULL;
    kernels[index] = (afz_kernel){
        .version = AFZ_INTERFACE_VERSION,
        .size = sizeof(afz_kernel),
        .name = names[index],
        .formats = "f16 bf16",
        .features = "gqa scale causal mask bias grad",
        .domain = "b=1..4 hq=1..8 nq=1..300 nk=1..1000 d=1..160 grad=..q,k,v",
        .context = &names[index],
        .launch = launch,
        .backward = backward,
    };
    return &kernels[index];
}
