#include "fuzz/traits.h"

#include "core/words.h"

enum { FAR_GAP = 1 << 20 };

#define HOLDS(name) static bool name(const afz_trait *t, const afz_case *c)
#define ESCAPE(name) static void name(const afz_trait *t, afz_case *c)

HOLDS(is_set) {
    return !afz_key_is_default(afz_key_at(t->key), c);
}

ESCAPE(unset) {
    afz_case_set(c, afz_key_at(t->key), afz_key_default(afz_key_at(t->key), c));
}

HOLDS(is_over) {
    const afz_key *key = afz_key_at(t->key);
    for (int i = 0; i < afz_key_count(key, c); i++)
        if (afz_key_get(key, c, i) > (double)t->number) return true;
    return false;
}

/* Lowers a length by whole steps of the bound, so that its remainders stay as they were. */
ESCAPE(lower) {
    const afz_key *key = afz_key_at(t->key);
    if (key->type != AFZ_LIST) afz_case_set(c, key, (double)t->number);
    for (int i = 0; i < afz_key_count(key, c); i++)
        if (afz_key_get(key, c, i) > 0)
            afz_key_put(key, c, i, (double)(((int64_t)afz_key_get(key, c, i) - 1) % t->number + 1));
}

HOLDS(has_remainder) {
    const afz_key *key = afz_key_at(t->key);
    for (int i = 0; i < afz_key_count(key, c); i++)
        if ((int64_t)afz_key_get(key, c, i) % t->number) return true;
    return false;
}

/* Lengths that were equal stay so. */
ESCAPE(round_up) {
    const bool square = afz_key_count(AFZ_KEY(nq), c) == c->nk.count &&
                        memcmp(c->nq.of, c->nk.of, sizeof *c->nq.of * (size_t)c->nk.count) == 0;
    afz_lengths *lengths = t->key == offsetof(afz_case, nq) ? &c->nq : &c->nk;
    for (int i = 0; i < lengths->count; i++)
        lengths->of[i] = afz_round_up(lengths->of[i], t->number);
    if (square && (c->qkv || lengths->of[0] > t->number)) c->nq = c->nk = *lengths;
}

HOLDS(is_format) {
    return c->dtype == t->number;
}

ESCAPE(change_format) {
    afz_case_set(c, AFZ_KEY(dtype), t->number == AFZ_F16 ? AFZ_BF16 : AFZ_F16);
}

HOLDS(has_8_bits) {
    (void)t;
    return afz_dtype_is_8bit(c->dtype) || afz_dtype_is_8bit(c->kv_dtype);
}

ESCAPE(widen) {
    if (afz_dtype_is_8bit(c->dtype)) change_format(t, c);
    c->kv_dtype = c->dtype;
}

/* With `number` set, only more queries than keys count. */
HOLDS(lengths_differ) {
    for (int64_t b = 0; b < afz_imax(c->nq.count, c->nk.count); b++) {
        const int64_t excess = afz_length_at(&c->nq, b) - afz_length_at(&c->nk, b);
        if (t->number ? excess > 0 : excess != 0) return true;
    }
    return false;
}

ESCAPE(square) {
    (void)t;
    c->nq = c->nk;
}

HOLDS(is_ragged) {
    (void)t;
    return c->nq.count > 1 || c->nk.count > 1 || c->spare || !c->nk.of[0];
}

ESCAPE(level) {
    (void)t;
    afz_case_set(c, AFZ_KEY(nq), (double)afz_imax(afz_lengths_max(&c->nq), 1));
    afz_case_set(c, AFZ_KEY(nk), (double)afz_imax(afz_lengths_max(&c->nk), 1));
    c->spare = 0;
}

/* `number` is the first of the roles: Q, K, V and the output, or the mask and the bias. */
static int roles_of(const afz_trait *t) {
    return t->number == AFZ_Q ? 4 : 2;
}

static size_t layout_bytes(const afz_trait *t) {
    return sizeof(afz_layout) * (size_t)roles_of(t);
}

HOLDS(is_strided) {
    static const afz_layout plain[4];
    return ((c->qkv || c->dout_order) && t->number == AFZ_Q) ||
           memcmp(&c->layout[t->number], plain, layout_bytes(t)) != 0;
}

ESCAPE(compact) {
    memset(&c->layout[t->number], 0, layout_bytes(t));
    if (t->number == AFZ_Q) c->qkv = c->dout_order = 0;
}

/* The elements of a role's tensor in the 16 bytes of a GPU's widest load. */
static int64_t vector_of(const afz_case *c, int role) {
    const int64_t dtypes[] = {c->dtype,     c->kv_dtype, c->kv_dtype,
                              c->out_dtype, AFZ_BOOL,    c->bias_dtype};
    return 16 / afz_dtype_size((int)dtypes[role]);
}

/* Each of these takes one thing out of the layouts, from the role `number` on. */
ESCAPE(align_rows) {
    for (int role = (int)t->number; role < t->number + roles_of(t); role++) {
        afz_layout *layout = &c->layout[role];
        layout->offset = afz_round_up(layout->offset, vector_of(c, role));
        for (int axis = 0; axis < 3; axis++)
            layout->gap[axis] = afz_round_up(layout->gap[axis], vector_of(c, role));
    }
}

ESCAPE(join_channels) {
    for (int role = (int)t->number; role < t->number + roles_of(t); role++) {
        c->layout[role].order %= AFZ_CHANNEL_LAST_ORDERS;
        c->layout[role].gap[3] = 0;
    }
}

ESCAPE(spell_out) {
    for (int role = (int)t->number; role < t->number + roles_of(t); role++)
        c->layout[role].repeat = 0;
}

HOLDS(can_be_escaped) {
    afz_case changed;
    memcpy(&changed, c, offsetof(afz_case, values));
    t->escape(t, &changed);
    return memcmp(changed.layout, c->layout, sizeof c->layout) != 0;
}

HOLDS(is_far) {
    (void)t;
    for (int role = 0; role < AFZ_LAID_OUT; role++)
        for (int axis = 0; axis < 4; axis++)
            if (c->layout[role].gap[axis] >= FAR_GAP) return true;
    return c->pool;
}

ESCAPE(bring_near) {
    (void)t;
    for (int role = 0; role < AFZ_LAID_OUT; role++)
        for (int axis = 0; axis < 4; axis++)
            c->layout[role].gap[axis] = afz_imin(c->layout[role].gap[axis], 64);
    c->pool = 0;
}

HOLDS(has_many_heads) {
    return c->b * c->hq > t->number;
}

ESCAPE(drop_heads) {
    (void)t;
    c->b = afz_imin(c->b, 3);
    c->hq = afz_imin(c->hq / c->hkv, 2) * afz_imin(c->hkv, 3);
    c->hkv = afz_imin(c->hkv, 3);
}

HOLDS(has_odd_size) {
    (void)t;
    return (c->d & (c->d - 1)) || (c->dv & (c->dv - 1));
}

ESCAPE(even_size) {
    (void)t;
    while (c->d & (c->d - 1)) c->d++;
    while (c->dv & (c->dv - 1)) c->dv++;
}

/* `number` is the gradient's role. */
HOLDS(asks_for) {
    return c->grad & afz_grad_bit((int)t->number);
}

ESCAPE(leave_out) {
    c->grad &= ~afz_grad_bit((int)t->number);
}

/* clang-format off */
#define AT(field) offsetof(afz_case, field)
#define SET(name, words, firmness, field) {name, words, firmness, is_set, unset, AT(field), 0}
#define OVER(field, n, firmness) {#field "_over_" #n, #field " > " #n, firmness, is_over, lower, AT(field), n}
#define REMAINDER(field, n) \
    {#field "_mod_" #n, #field " no multiple of " #n, AFZ_SHAPE, has_remainder, round_up, AT(field), n}
#define FORMAT(name, dtype) {name, "dtype=" name, AFZ_DEGREE, is_format, change_format, 0, dtype}

/* Of several remainders or bounds of one key, the one that says most comes first. */
const afz_trait afz_traits[] = {
    SET("gqa", "GQA", AFZ_FEATURE, hkv),
    SET("dv", "dv != d", AFZ_FEATURE, dv),
    SET("scale", "a scale of its own", AFZ_FEATURE, scale),
    SET("causal", "causal", AFZ_FEATURE, causal),
    SET("window", "a window", AFZ_FEATURE, window),
    SET("first_keys", "first keys", AFZ_FEATURE, first_keys),
    SET("chunk", "chunks", AFZ_FEATURE, chunk),
    SET("softcap", "a soft cap", AFZ_FEATURE, softcap),
    SET("mask", "a mask", AFZ_FEATURE, mask),
    SET("bias", "a bias", AFZ_FEATURE, bias),
    SET("alibi", "ALiBi", AFZ_FEATURE, alibi),
    SET("sinks", "sinks", AFZ_FEATURE, sinks),
    SET("packed", "packed entries", AFZ_FEATURE, packed),
    SET("paged", "pages", AFZ_FEATURE, page),
    SET("busy_stream", "a busy stream", AFZ_FEATURE, busy_stream),
    {"lengths", "entries shorter than their tensor", AFZ_FEATURE, is_ragged, level, 0, 0},
    {"8bit", "an 8-bit format", AFZ_FEATURE, has_8_bits, widen, 0, 0},
    {"far", "offsets past 2^30", AFZ_FEATURE, is_far, bring_near, 0, 0},
    {"unaligned", "rows that are not aligned to 16 bytes", AFZ_FEATURE, can_be_escaped, align_rows, 0, AFZ_Q},
    {"broadcast", "a stride of 0", AFZ_FEATURE, can_be_escaped, spell_out, 0, AFZ_Q},
    {"channels", "channels that are not contiguous", AFZ_FEATURE, can_be_escaped, join_channels, 0, AFZ_Q},
    {"strides", "tensors that are not contiguous", AFZ_FEATURE, is_strided, compact, 0, AFZ_Q},
    {"score_unaligned", "a mask or bias that is not aligned to 16 bytes", AFZ_SHAPE, can_be_escaped, align_rows, 0, AFZ_MASK},
    {"score_strides", "a broadcast or strided mask or bias", AFZ_SHAPE, is_strided, compact, 0, AFZ_MASK},
    SET("top_left", "align=top-left", AFZ_SHAPE, top_left),
    SET("csr", "a CSR table", AFZ_SHAPE, csr),
    SET("descale", "several descales", AFZ_SHAPE, descale),
    {"many_heads", "over 4096 heads in all", AFZ_SHAPE, has_many_heads, drop_heads, 0, 4096},
    {"odd_size", "a head size that is no power of two", AFZ_SHAPE, has_odd_size, even_size, 0, 0},
    {"oblong", "nq != nk", AFZ_SHAPE, lengths_differ, square, 0, 0},
    {"tall", "nq > nk", AFZ_DEGREE, lengths_differ, square, 0, 1},
    REMAINDER(nk, 8), REMAINDER(nk, 16), REMAINDER(nk, 32), REMAINDER(nk, 64), REMAINDER(nk, 128),
    REMAINDER(nk, 256), REMAINDER(nq, 16), REMAINDER(nq, 64), REMAINDER(nq, 128),
    OVER(b, 1, AFZ_SHAPE), OVER(hq, 1, AFZ_SHAPE), OVER(d, 128, AFZ_SHAPE), OVER(d, 64, AFZ_DEGREE),
    OVER(nk, 32768, AFZ_SHAPE), OVER(nk, 2048, AFZ_DEGREE), OVER(nk, 256, AFZ_DEGREE),
    OVER(nk, 64, AFZ_DEGREE), OVER(nk, 16, AFZ_DEGREE), OVER(nk, 1, AFZ_DEGREE),
    OVER(nq, 128, AFZ_DEGREE), OVER(nq, 16, AFZ_DEGREE), OVER(nq, 1, AFZ_DEGREE),
    FORMAT("f32", AFZ_F32), FORMAT("f16", AFZ_F16), FORMAT("bf16", AFZ_BF16),
    SET("out_dtype", "an output format of its own", AFZ_DEGREE, out_dtype),
    SET("values", "values that are not normal", AFZ_DEGREE, values),
    SET("grad", "gradients", AFZ_FEATURE, grad),
    {"dbias", "the bias's gradient", AFZ_FEATURE, asks_for, leave_out, 0, AFZ_GRAD_BIAS},
    {"dsinks", "the sinks' gradient", AFZ_FEATURE, asks_for, leave_out, 0, AFZ_GRAD_SINKS},
    SET("dout", "a dO that is not normal", AFZ_DEGREE, dout),
};
/* clang-format on */

const int afz_trait_count = AFZ_COUNT(afz_traits);
_Static_assert(AFZ_COUNT(afz_traits) <= 64, "afz_trait_set has a bit for each trait");

afz_trait_set afz_traits_of(const afz_case *c) {
    afz_trait_set set = 0;
    for (int i = 0; i < afz_trait_count; i++)
        set |= (afz_trait_set)afz_traits[i].holds(&afz_traits[i], c) << i;
    return set;
}

afz_trait_set afz_traits_with(afz_firmness firmness) {
    afz_trait_set set = 0;
    for (int i = 0; i < afz_trait_count; i++)
        set |= (afz_trait_set)(afz_traits[i].firmness == firmness) << i;
    return set;
}

afz_trait_set afz_traits_named(const char *names) {
    const char *const entry[] = {names, NULL};
    afz_trait_set set = 0;
    for (int i = 0; i < afz_trait_count; i++)
        set |= (afz_trait_set)(afz_name_find(entry, afz_traits[i].name) == 0) << i;
    return set;
}

bool afz_trait_escape(afz_case *c, int index, const afz_domain *domain) {
    const afz_trait *trait = &afz_traits[index];
    afz_case changed = *c;
    afz_error why;
    trait->escape(trait, &changed);
    if (!afz_domain_fit(&changed, domain, &why) || trait->holds(trait, &changed) ||
        afz_lengths_max(&changed.nq) == 0)
        return false;
    *c = changed;
    return true;
}
