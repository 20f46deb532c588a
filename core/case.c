/* What makes a case valid, and the problem that it stands for. */
#include <math.h>

#include "core/keys.h"

#define MAX_ELEMENTS 0x1p40

const char *const afz_role_names[AFZ_ROLES] = {
    "q",         "k",         "v",         "out",  "mask", "bias", "lse", "sinks", "alibi_slopes",
    "q_descale", "k_descale", "v_descale", "dout", "dq",   "dk",   "dv",  "dbias", "dsinks"};

int64_t afz_lengths_max(const afz_lengths *lengths) {
    int64_t most = 0;
    for (int i = 0; i < lengths->count; i++) most = afz_imax(most, lengths->of[i]);
    return most;
}

int64_t afz_lengths_min(const afz_lengths *lengths) {
    int64_t least = lengths->of[0];
    for (int i = 1; i < lengths->count; i++) least = afz_imin(least, lengths->of[i]);
    return least;
}

static void settle_lengths(afz_lengths *lengths) {
    if (afz_lengths_min(lengths) == afz_lengths_max(lengths)) lengths->count = 1;
    memset(lengths->of + lengths->count, 0,
           sizeof *lengths->of * (size_t)(AFZ_MAX_LENGTHS - lengths->count));
}

int64_t afz_case_differentiable(const afz_case *c) {
    return afz_grad_bit(AFZ_GRAD_Q) | afz_grad_bit(AFZ_GRAD_K) | afz_grad_bit(AFZ_GRAD_V) |
           (c->bias ? afz_grad_bit(AFZ_GRAD_BIAS) : 0) |
           (c->sinks ? afz_grad_bit(AFZ_GRAD_SINKS) : 0);
}

void afz_case_settle(afz_case *c) {
    c->grad &= afz_case_differentiable(c);
    settle_lengths(&c->nq);
    settle_lengths(&c->nk);
    for (const afz_key *key = afz_keys; key->name; key++)
        for (int i = 0; i < key->count && !afz_key_matters(key, c); i++)
            afz_key_put(key, c, i, afz_key_default(key, c));
}

bool afz_case_differs(const afz_case *a, const afz_case *b) {
    for (const afz_key *key = afz_keys; key->name; key++)
        if (!afz_key_equal(key, a, b)) return true;
    return strcmp(a->tensors, b->tensors) != 0;
}

static bool check_sharing(const afz_case *c, afz_error *error) {
    for (int role = AFZ_Q; role <= AFZ_V; role++) {
        const bool query = role == AFZ_Q;
        const afz_lengths *lengths = query ? &c->nq : &c->nk;
        if ((c->layout[role].repeat & 1) && (c->packed || (c->page && !query) ||
                                             afz_lengths_min(lengths) != afz_lengths_max(lengths)))
            return afz_fail(error, "%s_broadcast over b needs equal lengths, not packed or paged",
                            afz_role_names[role]);
    }
    if (!c->qkv) return true;
    for (int64_t b = 0; b < afz_imax(c->nq.count, c->nk.count); b++)
        if (afz_length_at(&c->nq, b) != afz_length_at(&c->nk, b))
            return afz_fail(error, "qkv=1 needs nk=nq");
    if (c->d != c->dv || c->dtype != c->kv_dtype || c->page || (c->spare && !c->packed))
        return afz_fail(error, "qkv=1 needs dv=d, one format, and no pages or spare keys");
    if (c->layout[AFZ_Q].repeat ||
        memcmp(&c->layout[AFZ_Q], &c->layout[AFZ_K], sizeof(afz_layout)) != 0 ||
        memcmp(&c->layout[AFZ_Q], &c->layout[AFZ_V], sizeof(afz_layout)) != 0)
        return afz_fail(error, "qkv=1 needs one layout for q, k and v, with no broadcast");
    return true;
}

static bool check_sizes(const afz_case *c, afz_error *error) {
    const double nq = (double)afz_imax(afz_lengths_max(&c->nq), 1);
    const double nk = (double)(afz_lengths_max(&c->nk) + afz_imax(c->spare, c->page) + 1);
    const double rows = (double)c->b * fmax((double)c->hq * nq, (double)c->hkv * nk);
    const double scores = c->mask || c->bias ? (double)c->b * (double)c->hq * nq * nk : 0;
    const double elements = fmax(rows * (double)afz_imax(c->d, c->dv), scores);
    if (elements > MAX_ELEMENTS)
        return afz_fail(error,
                        "a tensor would have %.3g elements, which overflows the limit of 2^40",
                        elements);
    if ((c->packed || c->page) && (double)c->b * fmax(nq, nk) > 0x1p30)
        return afz_fail(error, "the lengths of a packed or paged batch overflow the limit of 2^30");
    return true;
}

bool afz_case_check(const afz_case *c, afz_error *error) {
    if (c->hq % c->hkv)
        return afz_fail(error, "hq=%lld is not a multiple of hkv=%lld", (long long)c->hq,
                        (long long)c->hkv);
    const afz_lengths *lists[] = {&c->nq, &c->nk};
    for (int i = 0; i < 2; i++)
        if (lists[i]->count > 1 && lists[i]->count != c->b)
            return afz_fail(error, "%s lists %lld lengths, but b=%lld", i ? "nk" : "nq",
                            (long long)lists[i]->count, (long long)c->b);
    if (c->softcap > 0 && c->softcap < 0x1p-20)
        return afz_fail(error, "softcap is 0, or at least 2^-20");
    if (c->grad && !(c->grad & afz_case_differentiable(c)))
        return afz_fail(error, "grad names only tensors that the case does not have");
    return check_sharing(c, error) && check_sizes(c, error);
}

float afz_case_scale(const afz_case *c) {
    return (float)(isnan(c->scale) ? 1 / sqrt((double)c->d) : c->scale);
}

afz_geometry afz_case_geometry(const afz_case *c) {
    return (afz_geometry){(int32_t)c->causal,    (int32_t)c->top_left,   (int32_t)c->window[0],
                          (int32_t)c->window[1], (int32_t)c->first_keys, (int32_t)c->chunk};
}

double afz_case_pairs(const afz_case *c) {
    const afz_geometry geometry = afz_case_geometry(c);
    const int64_t entries = afz_imax(c->nq.count, c->nk.count);
    double pairs = 0;
    for (int64_t b = 0; b < entries; b++) {
        const int64_t nq = afz_length_at(&c->nq, b);
        const int64_t step = nq / 65536 | 1;
        for (int64_t i = step / 2; i < nq; i += step) {
            const afz_sight sight = afz_sight_of(&geometry, i, nq, afz_length_at(&c->nk, b));
            pairs += (double)step * afz_sight_keys(&sight);
        }
    }
    return pairs * (double)c->hq * (double)c->b / (double)entries;
}

int64_t afz_tensor_bytes(const afz_tensor *t) {
    int64_t last = 0;
    for (int axis = 0; axis < 4; axis++) {
        if (t->shape[axis] == 0) return 0;
        last += (t->shape[axis] - 1) * t->stride[axis];
    }
    return (last + 1) * afz_dtype_size((int)t->dtype);
}

/* Contiguous but for the axes in `repeat`. */
static afz_tensor dense(int64_t dtype, int64_t b, int64_t h, int64_t n, int64_t d, int64_t repeat) {
    afz_tensor t = {.dtype = dtype, .shape = {b, h, n, d}};
    int64_t stride = 1;
    for (int axis = 3; axis >= 0; axis--) {
        if (repeat >> axis & 1) continue;
        t.stride[axis] = stride;
        stride *= t.shape[axis];
    }
    return t;
}

static void describe_scores(afz_problem *p, const afz_case *c) {
    if (c->mask) p->mask = dense(AFZ_BOOL, p->b, p->hq, p->nq, p->nk, c->layout[AFZ_MASK].repeat);
    if (c->bias)
        p->bias = dense(c->bias_dtype, p->b, p->hq, p->nq, p->nk, c->layout[AFZ_BIAS].repeat);
    if (c->sinks) p->sinks = dense(AFZ_F32, 1, p->hq, 1, 1, 1);
    if (c->alibi) p->alibi_slopes = dense(AFZ_F32, 1, p->hq, 1, 1, 1);
    const int64_t repeat = c->descale == AFZ_PER_TENSOR ? 3 : c->descale == AFZ_PER_HEAD;
    const afz_tensor descale = dense(AFZ_F32, p->b, p->hkv, 1, 1, repeat);
    if (afz_dtype_is_8bit(c->dtype)) p->q_descale = descale;
    if (afz_dtype_is_8bit(c->kv_dtype)) p->k_descale = p->v_descale = descale;
}

static void describe_gradients(afz_problem *p, const afz_case *c) {
    for (int role = AFZ_GRAD_OUT; role < AFZ_ROLES; role++) {
        if (role > AFZ_GRAD_OUT && !(c->grad & afz_grad_bit(role))) continue;
        afz_tensor *t = afz_problem_tensor(p, role);
        *t = *afz_problem_tensor(p, afz_role_primal(role));
        if (afz_dtype_is_8bit(t->dtype)) t->dtype = AFZ_BF16;
    }
}

double afz_case_problem(afz_problem *p, const afz_case *c) {
    const afz_geometry g = afz_case_geometry(c);
    *p = (afz_problem){
        .version = AFZ_INTERFACE_VERSION,
        .size = sizeof *p,
        .b = (int32_t)c->b,
        .hq = (int32_t)c->hq,
        .hkv = (int32_t)c->hkv,
        .d = (int32_t)c->d,
        .dv = (int32_t)c->dv,
        .nq = (int32_t)afz_imax(afz_lengths_max(&c->nq), 1),
        .nk = (int32_t)afz_imax(afz_lengths_max(&c->nk), 1),
        .scale = afz_case_scale(c),
        .softcap = (float)c->softcap,
        .causal = g.causal,
        .top_left = g.top_left,
        .window_left = g.window_left,
        .window_right = g.window_right,
        .first_keys = g.first_keys,
        .chunk = g.chunk,
        .alibi_signed = c->alibi == AFZ_ALIBI_SIGNED,
    };
    p->q = dense(c->dtype, p->b, p->hq, p->nq, p->d, 0);
    p->k = dense(c->kv_dtype, p->b, p->hkv, p->nk, p->d, 0);
    p->v = dense(c->kv_dtype, p->b, p->hkv, p->nk, p->dv, 0);
    p->out = dense(c->out_dtype, p->b, p->hq, p->nq, p->dv, 0);
    p->lse = dense(AFZ_F32, p->b, p->hq, p->nq, 1, 0);
    describe_scores(p, c);
    if (c->grad) describe_gradients(p, c);
    double bytes = 0;
    for (int role = 0; role < AFZ_ROLES; role++)
        bytes += (double)afz_tensor_bytes(afz_problem_tensor(p, role));
    return bytes;
}
