#include "fuzz/aspects.h"

#include "core/families.h"

int64_t afz_length_draw(afz_random *r, const afz_case *c, int64_t most) {
    const double kind = afz_random_unit(r);
    if (kind < 0.15) return afz_random_between(r, 1, afz_imin(8, most));
    for (int attempt = 0; kind < 0.7 && attempt < 8; attempt++) {
        int64_t unit = AFZ_ONE_OF(r, c->page, c->chunk, c->window[0] + 1, 0, 0, 0);
        if (unit <= 0) unit = (most > 4096 ? 64 : 8) << afz_random_between(r, 0, 7);
        if (unit % 32 == 0 && afz_random_chance(r, 0.15)) unit += unit / 2; /* 48, 96, 192 */
        const int64_t whole = unit * AFZ_ONE_OF(r, 1, 1, 1, 2, 2, 3, 4, 5);
        const int64_t length = whole + AFZ_ONE_OF(r, -1, -1, 0, 0, 0, 1, 1, 2, unit / 2);
        if (length >= 1 && length <= most) return length;
    }
    return (int64_t)afz_random_scale(r, (double)afz_imin(4, most), (double)most + 1);
}

static int64_t longest(const afz_case *c) {
    return afz_imax(afz_lengths_max(&c->nk), 2);
}

static void set(afz_case *c, const afz_key *key, int64_t value) {
    afz_case_set(c, key, (double)value);
}

static void queries(afz_case *c, afz_random *r) {
    const double kind = afz_random_unit(r);
    if (kind < 0.15)
        c->nq = c->nk;
    else
        set(c, AFZ_KEY(nq),
            kind < 0.3 ? 1 : afz_length_draw(r, c, kind < 0.7 ? 70 : AFZ_USUAL_LENGTH));
}

static void keys(afz_case *c, afz_random *r) {
    const int64_t near = afz_lengths_max(&c->nq) + AFZ_ONE_OF(r, -1, 0, 0, 1, 64);
    set(c, AFZ_KEY(nk),
        afz_random_chance(r, 0.1) ? afz_imax(near, 1) : afz_length_draw(r, c, AFZ_USUAL_LENGTH));
}

static void batch(afz_case *c, afz_random *r) {
    c->b = AFZ_ONE_OF(r, 1, 1, 2, 2, 2, 3, 3, 4, 5, 8, 17);
}

static void heads(afz_case *c, afz_random *r) {
    const int64_t group = afz_imax(c->hq / c->hkv, 1);
    c->hkv = AFZ_ONE_OF(r, 1, 1, 2, 2, 2, 3, 3, 4, 5, 8, 12);
    c->hq = c->hkv * group;
}

static int64_t head_size(afz_random *r) {
    const double kind = afz_random_unit(r);
    if (kind < 0.55) return AFZ_ONE_OF(r, 8, 16, 16, 32, 32, 64, 64, 64, 128, 128);
    if (kind < 0.8) return AFZ_ONE_OF(r, 24, 40, 48, 72, 80, 96, 112, 160, 192, 256, 512, 576);
    return (int64_t)afz_random_scale(r, 1, 300);
}

static void channels(afz_case *c, afz_random *r) {
    set(c, AFZ_KEY(d), head_size(r));
}

void afz_mutate_values(afz_case *c, afz_random *r) {
    c->values = afz_random_between(r, 0, AFZ_FAMILY_COUNT - 1);
    c->strength = afz_random_chance(r, 0.3) ? 0 : afz_random_between(r, 0, 15);
    const int64_t anywhere = afz_random_between(r, 0, longest(c) + 17);
    c->position = AFZ_ONE_OF(r, 0, longest(c) - 1, anywhere, anywhere);
}

static void strength(afz_case *c, afz_random *r) {
    c->strength = afz_random_between(r, 0, 15);
}

static void format(afz_case *c, afz_random *r) {
    set(c, AFZ_KEY(dtype),
        AFZ_ONE_OF(r, AFZ_F32, AFZ_F32, AFZ_F16, AFZ_F16, AFZ_BF16, AFZ_BF16, AFZ_E4M3, AFZ_E5M2));
    c->descale = afz_random_between(r, AFZ_PER_TENSOR, AFZ_PER_BATCH);
}

static void cache_format(afz_case *c, afz_random *r) {
    if (afz_dtype_size((int)c->dtype) != 2)
        set(c, AFZ_KEY(dtype), AFZ_ONE_OF(r, AFZ_F16, AFZ_BF16));
    c->kv_dtype = AFZ_ONE_OF(r, AFZ_E4M3, AFZ_E5M2);
    c->descale = afz_random_between(r, AFZ_PER_TENSOR, AFZ_PER_BATCH);
}

static void out_format(afz_case *c, afz_random *r) {
    c->out_dtype = AFZ_ONE_OF(r, AFZ_F32, AFZ_F32, AFZ_F32, AFZ_F16, AFZ_BF16, AFZ_E4M3, AFZ_E5M2);
}

static void groups(afz_case *c, afz_random *r) {
    c->hkv = AFZ_ONE_OF(r, 1, 2, 2, 3, c->hkv);
    c->hq = c->hkv * AFZ_ONE_OF(r, 2, 2, 2, 3, 3, 4, 5, 6, 7, 8, 16);
}

static void value_size(afz_case *c, afz_random *r) {
    c->dv = c->d == 192 ? 128 : c->d == 576 ? 512 : head_size(r);
}

static void scale(afz_case *c, afz_random *r) {
    const double kind = afz_random_unit(r);
    const double size = kind < 0.1    ? 0
                        : kind < 0.25 ? 1
                                      : afz_random_scale(r, 1e-3, kind < 0.9 ? 4 : 1e3);
    afz_case_set(c, AFZ_KEY(scale), afz_random_chance(r, 0.2) ? -size : size);
}

static void align(afz_case *c, afz_random *r) {
    c->top_left = afz_random_chance(r, 0.35);
}

static void causal(afz_case *c, afz_random *r) {
    c->causal = 1;
    align(c, r);
}

static void window(afz_case *c, afz_random *r) {
    const int64_t left = afz_length_draw(r, c, longest(c) + 1) - 1;
    const int64_t right = afz_length_draw(r, c, longest(c) + 1) - 1;
    c->window[1] = AFZ_ONE_OF(r, -1, -1, 0, 0, left, right, right);
    c->window[0] = c->window[1] >= 0 && afz_random_chance(r, 0.15) ? -1 : left;
    align(c, r);
}

static void first_keys(afz_case *c, afz_random *r) {
    if (c->window[0] < 0) window(c, r);
    c->first_keys = afz_length_draw(r, c, longest(c) / 2);
}

static void chunk(afz_case *c, afz_random *r) {
    c->chunk = afz_length_draw(r, c, longest(c));
    align(c, r);
}

static void softcap(afz_case *c, afz_random *r) {
    afz_case_set(c, AFZ_KEY(softcap),
                 afz_random_chance(r, 0.3) ? (double)AFZ_ONE_OF(r, 1, 30, 50)
                                           : afz_random_scale(r, 0.05, 200));
}

static void holes(afz_case *c, afz_random *r) {
    const int64_t any = afz_length_draw(r, c, longest(c));
    c->density = AFZ_ONE_OF(r, 2, 10, 30, 50, 50, 70, 90, 98, 100);
    c->block = AFZ_ONE_OF(r, 16, 32, 64, 64, 128, 256, any);
}

static void mask(afz_case *c, afz_random *r) {
    c->mask = afz_random_between(r, AFZ_RANDOM, AFZ_TREE);
    c->mask_empty = AFZ_ONE_OF(r, 0, 0, 0, AFZ_EMPTY_ROWS, AFZ_EMPTY_TILES, 3);
    holes(c, r);
    afz_mutate_score_layout(&c->layout[AFZ_MASK], r, afz_random_chance(r, 0.3));
}

static void bias(afz_case *c, afz_random *r) {
    c->bias = afz_random_between(r, AFZ_BIAS_NORMAL, AFZ_BIAS_LEAST);
    c->bias_dtype = afz_random_between(r, AFZ_F32, AFZ_BF16);
    holes(c, r);
    afz_mutate_score_layout(&c->layout[AFZ_BIAS], r, afz_random_chance(r, 0.3));
}

static void alibi(afz_case *c, afz_random *r) {
    c->alibi = AFZ_ONE_OF(r, AFZ_ALIBI_ABSOLUTE, AFZ_ALIBI_SIGNED);
    align(c, r);
}

static void sinks(afz_case *c, afz_random *r) {
    c->sinks = 1;
    if (afz_random_chance(r, 0.2)) window(c, r); /* few keys leave a sink more weight */
}

static void vary(afz_lengths *lengths, afz_case *c, afz_random *r) {
    const int64_t most = afz_imax(afz_lengths_max(lengths), 2);
    if (c->b == 1 || c->b > AFZ_MAX_LENGTHS) c->b = AFZ_ONE_OF(r, 2, 2, 3, 4, 8);
    lengths->count = c->b;
    for (int b = 0; b < c->b; b++)
        lengths->of[b] = afz_random_chance(r, 0.15) ? 0 : afz_length_draw(r, c, most);
    lengths->of[afz_random_between(r, 0, c->b - 1)] = most;
}

static void key_lengths(afz_case *c, afz_random *r) {
    if (afz_random_chance(r, 0.85)) vary(&c->nk, c, r);
    c->spare = afz_random_chance(r, 0.4) ? afz_length_draw(r, c, 130) : 0;
    if (afz_random_chance(r, 0.02)) set(c, AFZ_KEY(nk), 0);
}

static void query_lengths(afz_case *c, afz_random *r) {
    vary(&c->nq, c, r);
    if (afz_random_chance(r, 0.25)) c->nk = c->nq;
}

static void packed(afz_case *c, afz_random *r) {
    c->packed = 1;
    if (afz_random_chance(r, 0.8)) key_lengths(c, r);
    if (afz_random_chance(r, 0.8)) query_lengths(c, r);
}

static void paged(afz_case *c, afz_random *r) {
    const int64_t any = afz_random_between(r, 2, 100);
    c->page = AFZ_ONE_OF(r, 1, 8, 16, 16, 32, 64, 128, 256, any);
    c->pages = afz_random_between(r, AFZ_PAGES_SHUFFLED, AFZ_PAGES_SHARED);
    c->csr = afz_random_chance(r, 0.5);
    c->pool = 0;
    if (afz_random_chance(r, 0.5)) key_lengths(c, r);
}

static void interleaved(afz_case *c, afz_random *r) {
    c->qkv = 1;
    if (afz_random_chance(r, 0.5)) c->layout[AFZ_Q].order = AFZ_BSHD; /* as projected */
    afz_case_interleave(c);
}

static void dout(afz_case *c, afz_random *r) {
    c->dout = AFZ_ONE_OF(r, AFZ_DOUT_NORMAL, AFZ_DOUT_NORMAL, AFZ_DOUT_NORMAL, AFZ_DOUT_ROW,
                         AFZ_DOUT_ROW, AFZ_DOUT_CHANNEL, AFZ_DOUT_NEEDLES, AFZ_DOUT_ONES);
    c->dout_order = c->layout[AFZ_OUT].order;
    if (afz_random_chance(r, 0.15)) c->dout_order = afz_random_between(r, 0, AFZ_ORDERS - 1);
}

static void gradients(afz_case *c, afz_random *r) {
    const int64_t all = (int64_t)AFZ_KEY(grad)->high;
    c->grad = afz_random_chance(r, 0.75) ? all : afz_random_between(r, 1, all);
    if (afz_random_chance(r, 0.1)) c->values = AFZ_VALUES_silent;
}

/* A case with gradients tries the forward pass too, but costs several without. */
void afz_draw_gradients(afz_case *c, afz_random *r) {
    if (afz_random_chance(r, 0.6)) gradients(c, r);
    dout(c, r);
    /* The backward pass loops over queries, as the forward pass does over keys. */
    if (c->grad && c->nq.count == 1 && !c->qkv && afz_random_chance(r, 0.4))
        set(c, AFZ_KEY(nq), afz_length_draw(r, c, AFZ_USUAL_LENGTH));
}

static void busy(afz_case *c, afz_random *r) { /* NOLINT(readability-non-const-parameter) */
    (void)r;
    c->busy_stream = 1;
}

#define AT(field) offsetof(afz_case, field)

const afz_aspect afz_aspects[] = {
    {format, AFZ_BASIC, 1.5, 0, true},
    {batch, AFZ_BASIC, 1, 0, true},
    {heads, AFZ_BASIC, 1, 0, true},
    {channels, AFZ_BASIC, 1.5, 0, true},
    {keys, AFZ_BASIC, 4, 0, true},
    {queries, AFZ_BASIC, 3, 0, true},
    {afz_mutate_values, AFZ_BASIC, 5, 0, false},
    {strength, AT(strength), 1, 0, false},
    {groups, AT(hkv), 1, AFZ_GQA, true},
    {value_size, AT(dv), 0.7, AFZ_DV, true},
    {cache_format, AT(kv_dtype), 0.6, AFZ_KV_DTYPE, true},
    {out_format, AT(out_dtype), 0.6, AFZ_OUT_DTYPE, true},
    {scale, AT(scale), 0.7, AFZ_SCALE, false},
    {causal, AT(causal), 1.3, AFZ_CAUSAL, false},
    {window, AT(window), 1, AFZ_WINDOW, false},
    {first_keys, AT(first_keys), 0.5, AFZ_FIRST_KEYS, false},
    {chunk, AT(chunk), 0.6, AFZ_CHUNK, false},
    {softcap, AT(softcap), 0.7, AFZ_SOFTCAP, false},
    {mask, AT(mask), 1, AFZ_MASKS, false},
    {bias, AT(bias), 1, AFZ_BIASES, false},
    {alibi, AT(alibi), 0.7, AFZ_ALIBI, false},
    {sinks, AT(sinks), 0.8, AFZ_SINK, false},
    {key_lengths, AT(spare), 1, AFZ_LENGTHS, false},
    {query_lengths, AT(spare), 0.6, AFZ_QUERY_LENGTHS, false},
    {packed, AT(packed), 0.7, AFZ_PACKED, false},
    {paged, AT(page), 1, AFZ_PAGED, false},
    {afz_mutate_strides, AT(layout[AFZ_K].order), 1.5, AFZ_STRIDES, false},
    {interleaved, AT(qkv), 0.2, AFZ_STRIDES, true},
    {afz_mutate_pool, AT(pool), 0.1, AFZ_PAGED, true},
    {afz_mutate_far, AT(layout[AFZ_K].gap), 0.3, AFZ_STRIDES, true},
    {busy, AT(busy_stream), 0.1, 0, false},
    {gradients, AT(grad), 1.5, AFZ_GRAD, false},
    {dout, AT(dout), 1.5, AFZ_GRAD, false},
};

const int afz_aspect_count = AFZ_COUNT(afz_aspects);
