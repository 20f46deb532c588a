/* Textbook attention with one mistake each, for explain. They share nothing with the planted
 * kernels. Some are of a kind that explain knows, with numbers of their own, and some of none. */
#include <attnfuzz/attnfuzz.h>

#include <math.h>
#include <stdlib.h>

enum { MAX_D = 128 };

/* clang-format off */
#define MISTAKES(X) \
    X(none) X(scale_high) X(scale_of_d) X(exp2) X(window_long) X(strict) X(next_head) X(doubled) \
    X(gap) X(padding_48) X(no_cap) X(no_bias) X(no_sink) X(lse_base2) X(mask_value) \
    X(stale_page) X(table_ignored) X(values_shifted) X(clipped) X(epsilon) X(reversed) \
    X(rectified) X(output_offset) X(every_16th) X(bias_of_next_row) X(cap_unscaled) X(rotated) \
    X(lse_offset) X(odd_mask_value) X(top_left_exclusive) X(thirds) X(two_roads)
/* clang-format on */

#define NAME(name) #name,
#define NUMBER(name) MISTAKE_##name,
static const char *const names[] = {MISTAKES(NAME)};
enum { MISTAKES(NUMBER) MISTAKE_COUNT };

typedef struct row {
    const afz_problem *p;
    int b, h, i, nk, position;
} row;

#define HAS(r, name) ((r)->p->context == &names[MISTAKE_##name])

static double at(const afz_tensor *t, int b, int h, int i, int c) {
    const int64_t *s = t->stride;
    return afz_value_load(t->data, (int)t->dtype, b * s[0] + h * s[1] + i * s[2] + c * s[3]);
}

static double of_key(const row *r, const afz_tensor *t, int j, int c) {
    const afz_problem *p = r->p;
    const int head = (r->h / (p->hq / p->hkv) + HAS(r, next_head)) % p->hkv;
    if (j >= r->nk) return 0;
    if (!p->page_size) return at(t, r->b, head, j, c);
    int slot = j / p->page_size;
    if (HAS(r, stale_page) && slot > 0 && slot == (r->nk - 1) / p->page_size) slot--;
    slot += r->b * p->page_table_stride;
    const int page = HAS(r, table_ignored) ? slot % (int)t->shape[0] : p->page_table[slot];
    return at(t, page, head, j % p->page_size, c);
}

static int is_visible(const row *r, int j) {
    const afz_problem *p = r->p;
    const int left = p->window_left - HAS(r, top_left_exclusive);
    if (p->causal && j > r->position - HAS(r, strict)) return 0;
    if (p->window_left >= 0 && j < r->position - left) return 0;
    if (p->window_right >= 0 && j > r->position + p->window_right + 5 * HAS(r, window_long))
        return 0;
    return !(HAS(r, gap) && j >= 5 && j < 10) && !(HAS(r, every_16th) && j % 16 == 15);
}

static double scale_of(const row *r) {
    if (HAS(r, thirds) && r->nk % 3 == 0) return r->p->scale * 2;
    if (HAS(r, two_roads) && (r->p->causal || r->nk % 16)) return r->p->scale * 1.25;
    if (HAS(r, scale_of_d)) return r->p->scale * sqrt(r->p->d / (r->p->d + 1.0));
    return r->p->scale * (HAS(r, scale_high) ? 1.03 : HAS(r, exp2) ? M_LN2 : 1);
}

static double score(const row *r, int j) {
    const afz_problem *p = r->p;
    if (!is_visible(r, j)) return -INFINITY;
    if (j < r->nk && p->mask.data && at(&p->mask, r->b, r->h, r->i, j) == 0)
        return HAS(r, mask_value) ? -5e4 : HAS(r, odd_mask_value) ? -23456 : -INFINITY;
    double s = 0;
    for (int c = 0; c < p->d; c++)
        s += at(&p->q, r->b, r->h, r->i, c) * of_key(r, &p->k, j, (c + HAS(r, rotated)) % p->d);
    s *= scale_of(r);
    if (HAS(r, rectified)) s = fmax(s, 0);
    if (p->softcap > 0 && HAS(r, clipped))
        s = fmax(fmin(s, p->softcap), -p->softcap);
    else if (p->softcap > 0 && !HAS(r, no_cap))
        s = tanh(s / p->softcap) * (HAS(r, cap_unscaled) ? 1 : p->softcap);
    if (j < r->nk && p->bias.data && !HAS(r, no_bias))
        s += at(&p->bias, r->b, r->h, (r->i + HAS(r, bias_of_next_row)) % p->nq, j);
    return s + (HAS(r, doubled) && j >= 32 && j < 48 ? M_LN2 : 0);
}

static void store(const row *r, const double *out, double peak, double sum) {
    const afz_problem *p = r->p;
    const int64_t *s = p->out.stride;
    for (int c = 0; c < p->d; c++) {
        const double value = sum > 0 ? out[HAS(r, reversed) ? p->d - 1 - c : c] / sum : 0;
        afz_value_store(p->out.data, (int)p->out.dtype, r->b * s[0] + r->h * s[1] + r->i * s[2] + c,
                        (float)(value + (HAS(r, output_offset) ? 0.02 : 0)));
    }
    const double lse = peak + log(sum) + (HAS(r, lse_offset) ? 0.25 : 0);
    ((float *)p->lse.data)[(r->b * p->hq + r->h) * p->nq + r->i] =
        (float)(HAS(r, lse_base2) ? lse * M_LOG2E : lse);
}

static void attend(const row *r, double *scores) {
    const afz_problem *p = r->p;
    const int keys = HAS(r, padding_48) ? (r->nk + 47) / 48 * 48 : r->nk;
    const double sink =
        p->sinks.data && !HAS(r, no_sink) ? at(&p->sinks, 0, r->h, 0, 0) : -INFINITY;
    double peak = sink, out[MAX_D] = {0};
    for (int j = 0; j < keys; j++) peak = fmax(peak, scores[j] = score(r, j));
    double sum = peak > -INFINITY ? exp(sink - peak) + (HAS(r, epsilon) ? 0.05 : 0) : 0;
    for (int j = 0; j < keys && peak > -INFINITY; j++) {
        const double weight = exp(scores[j] - peak);
        sum += weight;
        for (int c = 0; c < p->d && weight > 0; c++)
            out[c] += weight * of_key(r, &p->v, j + HAS(r, values_shifted), c);
    }
    store(r, out, peak, sum);
}

static int launch(const afz_problem *p, void *stream) {
    (void)stream;
    double *scores = malloc(sizeof *scores * (size_t)(p->nk + 48));
    if (!scores) return 1;
    for (row r = {.p = p}; r.b < p->b; r.b++)
        for (r.h = 0; r.h < p->hq; r.h++)
            for (r.i = 0; r.i < p->nq; r.i++) {
                r.nk = p->k_lengths[r.b];
                r.position = r.i + (HAS(&r, top_left_exclusive) ? 0 : r.nk - p->nq);
                attend(&r, scores);
            }
    free(scores);
    return 0;
}

const afz_kernel *afz_plugin_kernel(int index) {
    static afz_kernel kernels[MISTAKE_COUNT];
    if (index >= MISTAKE_COUNT) return NULL;
    kernels[index] = (afz_kernel){
        .version = AFZ_INTERFACE_VERSION,
        .size = sizeof(afz_kernel),
        .name = names[index],
        .formats = "f16",
        .features = "gqa scale causal window mask bias softcap sinks lse lengths paged",
        .domain = "d=1..128",
        .contract = "f32",
        .context = &names[index],
        .launch = launch,
    };
    return &kernels[index];
}
