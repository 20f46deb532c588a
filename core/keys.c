#include "core/keys.h"

#include <math.h>

#include "core/families.h"
#include "core/words.h"

const char *const afz_feature_names[] = {
    "gqa",       "scale",   "causal",          "window", "chunk", "first_keys",
    "mask",      "bias",    "softcap",         "alibi",  "sinks", "lse",
    "dv",        "lengths", "query_lengths",   "packed", "paged", "kv_dtype",
    "out_dtype", "strides", "channel_strides", "grad",   NULL};

/* clang-format off */
#define ORDERS_ENDING(w, x, y, z) w x y z, w y x z, x w y z, x y w z, y w x z, y x w z
#define ORDERS(b, h, s, d) \
    ORDERS_ENDING(b, h, s, d), ORDERS_ENDING(b, h, d, s), ORDERS_ENDING(b, s, d, h), \
    ORDERS_ENDING(h, s, d, b), NULL
#define FAMILY_NAME(name) #name,

const char *const afz_order_names[AFZ_ORDERS + 1] = {ORDERS("b", "h", "s", "d")};
static const char *const score_orders[] = {ORDERS("b", "h", "q", "k")};
static const char *const families[] = {AFZ_FAMILIES(FAMILY_NAME) NULL};
static const char *const flags[] = {"0 false no off", "1 true yes on", NULL};
static const char *const aligns[] = {"bottom-right bottom_right", "top-left top_left", NULL};
static const char *const descales[] = {"tensor", "head", "batch", NULL};
static const char *const masks[] = {"none 0 false", "random 1 true", "blocks", "pad-left pad_left",
                                    "pad-right pad_right", "tree", NULL};
static const char *const empties[] = {"none", "rows", "tiles", "both", NULL};
static const char *const biases[] = {"none 0 false", "normal 1 true", "large", "inf", "least", NULL};
static const char *const alibis[] = {"none 0 false", "absolute 1 true", "signed", NULL};
static const char *const page_orders[] = {"shuffled", "ordered", "shared", NULL};
static const char *const tables[] = {"dense", "csr", NULL};
static const char *const gradients[] = {"q dq", "k dk", "v dv", "bias dbias", "sinks dsinks", NULL};
static const char *const douts[] = {"normal", "row", "channel", "needles", "ones", NULL};
static const char *const outer_axes[] = {"none", "b", "h", "bh", NULL};
static const char *const score_axes[] = {"none", "b", "h", "bh", "q", "bq", "hq", "bhq",
                                         "k", "bk", "hk", "bhk", "qk", "bqk", "hqk", "bhqk", NULL};

static double as_hq(const afz_case *c) { return (double)c->hq; }
static double as_d(const afz_case *c) { return (double)c->d; }
static double as_dtype(const afz_case *c) { return (double)c->dtype; }
static double as_out_order(const afz_case *c) { return (double)c->layout[AFZ_OUT].order; }
static double as_wide_dtype(const afz_case *c) {
    return (double)(afz_dtype_is_8bit(c->dtype) ? AFZ_BF16 : c->dtype);
}

static bool if_8bit(const afz_case *c) {
    return afz_dtype_is_8bit(c->dtype) || afz_dtype_is_8bit(c->kv_dtype);
}
static bool if_positional(const afz_case *c) {
    return c->causal || c->window[0] >= 0 || c->window[1] >= 0 || c->chunk || c->alibi;
}
static bool if_left_window(const afz_case *c) { return c->window[0] >= 0; }
static bool if_mask(const afz_case *c) { return c->mask; }
static bool if_bias(const afz_case *c) { return c->bias; }
static bool if_holes(const afz_case *c) { return c->mask || c->bias >= AFZ_BIAS_INF; }
static bool if_paged(const afz_case *c) { return c->page; }
static bool if_grad(const afz_case *c) { return c->grad; }
static bool if_padded(const afz_case *c) { return !c->page && !c->packed; }

#define AT(field) offsetof(afz_case, field)
#define WHOLE(name, field, low, high, initial) name, AT(field), AFZ_WHOLE, 1, low, high, initial
#define CHOICE(name, field, names) name, AT(field), AFZ_CHOICE, 1, 0, AFZ_COUNT(names) - 2, 0, names
#define LAYOUT(prefix, role, orders, when) \
    {CHOICE(prefix "_layout", layout[role].order, orders), .feature = AFZ_STRIDES, .matters = (when)}, \
    {prefix "_gap", AT(layout[role].gap), AFZ_WHOLE, 4, 0, 0x1p34, .feature = AFZ_STRIDES, .matters = (when)}, \
    {WHOLE(prefix "_offset", layout[role].offset, 0, 4096, 0), .feature = AFZ_STRIDES, .matters = (when)}
#define BROADCAST(prefix, role, axes) CHOICE(prefix "_broadcast", layout[role].repeat, axes)

const afz_key afz_keys[] = {
    {WHOLE("b", b, 1, AFZ_MAX_LENGTH, 1), .always_written = true},
    {WHOLE("hq", hq, 1, AFZ_MAX_LENGTH, 1), .always_written = true},
    {WHOLE("hkv", hkv, 1, AFZ_MAX_LENGTH, 1), .feature = AFZ_GQA, .derived = as_hq},
    {"nq", AT(nq), AFZ_LIST, 1, 0, AFZ_MAX_LENGTH, 128, .always_written = true},
    {"nk", AT(nk), AFZ_LIST, 1, 0, AFZ_MAX_LENGTH, 128, .always_written = true},
    {WHOLE("d", d, 1, AFZ_MAX_HEAD_SIZE, 64), .always_written = true},
    {WHOLE("dv", dv, 1, AFZ_MAX_HEAD_SIZE, 64), .feature = AFZ_DV, .derived = as_d},
    {"dtype", AT(dtype), AFZ_CHOICE, 1, 0, AFZ_E5M2, AFZ_F16, afz_dtype_names, .always_written = true},
    {CHOICE("kv_dtype", kv_dtype, afz_dtype_names), .feature = AFZ_KV_DTYPE, .derived = as_dtype},
    {CHOICE("out_dtype", out_dtype, afz_dtype_names), .feature = AFZ_OUT_DTYPE, .derived = as_wide_dtype},
    {CHOICE("descale", descale, descales), .matters = if_8bit},
    {"scale", AT(scale), AFZ_REAL, 1, -0x1p20, 0x1p20, NAN, .feature = AFZ_SCALE},
    {"softcap", AT(softcap), AFZ_REAL, 1, 0, 0x1p20, 0, .feature = AFZ_SOFTCAP},
    {CHOICE("causal", causal, flags), .feature = AFZ_CAUSAL},
    {CHOICE("align", top_left, aligns), .matters = if_positional},
    {"window", AT(window), AFZ_WHOLE, 2, -1, AFZ_MAX_LENGTH, -1, .feature = AFZ_WINDOW},
    {WHOLE("first_keys", first_keys, 0, AFZ_MAX_LENGTH, 0), .feature = AFZ_FIRST_KEYS, .matters = if_left_window},
    {WHOLE("chunk", chunk, 0, AFZ_MAX_LENGTH, 0), .feature = AFZ_CHUNK},
    {CHOICE("mask", mask, masks), .feature = AFZ_MASKS},
    {CHOICE("mask_empty", mask_empty, empties), .matters = if_mask},
    {BROADCAST("mask", AFZ_MASK, score_axes), .matters = if_mask},
    {CHOICE("bias", bias, biases), .feature = AFZ_BIASES},
    {"bias_dtype", AT(bias_dtype), AFZ_CHOICE, 1, 0, AFZ_BF16, 0, afz_dtype_names, .derived = as_wide_dtype, .matters = if_bias},
    {BROADCAST("bias", AFZ_BIAS, score_axes), .matters = if_bias},
    {WHOLE("density", density, 0, 100, 50), .matters = if_holes},
    {WHOLE("block", block, 1, AFZ_MAX_LENGTH, 64), .matters = if_holes},
    {CHOICE("alibi", alibi, alibis), .feature = AFZ_ALIBI},
    {CHOICE("sinks", sinks, flags), .feature = AFZ_SINK},
    {WHOLE("spare", spare, 0, AFZ_MAX_LENGTH, 0), .feature = AFZ_LENGTHS, .matters = if_padded},
    {CHOICE("packed", packed, flags), .feature = AFZ_PACKED},
    {WHOLE("page", page, 0, AFZ_MAX_LENGTH, 0), .feature = AFZ_PAGED},
    {CHOICE("pages", pages, page_orders), .matters = if_paged},
    {CHOICE("table", csr, tables), .matters = if_paged},
    {WHOLE("pool", pool, 0, INT32_MAX, 0), .matters = if_paged},
    {CHOICE("qkv", qkv, flags), .feature = AFZ_STRIDES},
    LAYOUT("q", AFZ_Q, afz_order_names, NULL),
    {BROADCAST("q", AFZ_Q, outer_axes), .feature = AFZ_STRIDES},
    LAYOUT("k", AFZ_K, afz_order_names, NULL),
    {BROADCAST("k", AFZ_K, outer_axes), .feature = AFZ_STRIDES},
    LAYOUT("v", AFZ_V, afz_order_names, NULL),
    {BROADCAST("v", AFZ_V, outer_axes), .feature = AFZ_STRIDES},
    LAYOUT("out", AFZ_OUT, afz_order_names, NULL),
    LAYOUT("mask", AFZ_MASK, score_orders, if_mask),
    LAYOUT("bias", AFZ_BIAS, score_orders, if_bias),
    {"grad", AT(grad), AFZ_SET, 1, 0, (1 << (AFZ_ROLES - AFZ_GRAD_Q)) - 1, 0, gradients, .feature = AFZ_GRAD},
    {CHOICE("dout", dout, douts), .matters = if_grad},
    {CHOICE("dout_layout", dout_order, afz_order_names), .feature = AFZ_STRIDES, .derived = as_out_order, .matters = if_grad},
    {CHOICE("busy_stream", busy_stream, flags), .feature = 0},
    {WHOLE("repeats", repeats, 0, 1024, 0), .feature = 0},
    {CHOICE("values", values, families), .always_written = true},
    {WHOLE("strength", strength, 0, 15, 0), .feature = 0},
    {WHOLE("position", position, 0, AFZ_MAX_LENGTH, 0), .feature = 0},
    {WHOLE("seed", seed, 0, 0x1p53 - 1, 0), .always_written = true},
    {.name = NULL},
};
/* clang-format on */

_Static_assert(AFZ_COUNT(afz_keys) <= AFZ_MAX_KEYS, "a bit for each key, and for layout");

const afz_key *afz_key_at(size_t offset) {
    const afz_key *key = afz_keys;
    while (key->offset != offset) key++;
    return key;
}

/* The index of a key; one past the last for `layout`; or -1. */
static int find_key(const char *name, afz_error *error) {
    const int count = AFZ_COUNT(afz_keys) - 1;
    for (int i = 0; i < count; i++)
        if (afz_keys[i].name[0] == name[0] && strcmp(afz_keys[i].name, name) == 0) return i;
    const char *names[AFZ_COUNT(afz_keys) + 1] = {NULL};
    for (int i = 0; i < count; i++) names[i] = afz_keys[i].name;
    names[count] = "layout";
    return afz_name_require(names, name, "key", error);
}

bool afz_keys_for_word(afz_key_set *keys, afz_key_set *named, const char *name, afz_error *error) {
    const int found = find_key(name, error);
    if (found < 0) return false;
    *keys = afz_key_bit(&afz_keys[found]);
    if (*named & *keys) return afz_fail(error, "%s is given twice", name);
    *named |= *keys;
    if (afz_keys[found].name) return true;
    *keys = (afz_key_bit(AFZ_KEY(layout[AFZ_Q])) | afz_key_bit(AFZ_KEY(layout[AFZ_K])) |
             afz_key_bit(AFZ_KEY(layout[AFZ_V])) | afz_key_bit(AFZ_KEY(layout[AFZ_OUT]))) &
            ~*named;
    return true;
}

static void *values_of(const afz_key *key, const afz_case *c) {
    return (char *)c + key->offset + (key->type == AFZ_LIST ? offsetof(afz_lengths, of) : 0);
}

afz_lengths *afz_key_list(const afz_key *key, const afz_case *c) {
    return (afz_lengths *)((char *)c + key->offset);
}

int afz_key_count(const afz_key *key, const afz_case *c) {
    return key->type == AFZ_LIST ? (int)afz_key_list(key, c)->count : key->count;
}

double afz_key_get(const afz_key *key, const afz_case *c, int index) {
    const void *values = values_of(key, c);
    return key->type == AFZ_REAL ? *(const double *)values
                                 : (double)((const int64_t *)values)[index];
}

void afz_key_put(const afz_key *key, afz_case *c, int index, double value) {
    void *values = values_of(key, c);
    if (key->type == AFZ_REAL)
        *(double *)values = (float)value + 0.0F; /* no negative zero */
    else
        ((int64_t *)values)[index] = (int64_t)value;
}

double afz_key_default(const afz_key *key, const afz_case *c) {
    return key->derived ? key->derived(c) : key->initial;
}

static bool same(double a, double b) {
    return a == b || (isnan(a) && isnan(b));
}

bool afz_key_is_default(const afz_key *key, const afz_case *c) {
    for (int i = 0; i < afz_key_count(key, c); i++)
        if (!same(afz_key_get(key, c, i), afz_key_default(key, c))) return false;
    return true;
}

bool afz_key_matters(const afz_key *key, const afz_case *c) {
    return !key->matters || key->matters(c);
}

bool afz_key_equal(const afz_key *key, const afz_case *a, const afz_case *b) {
    if (afz_key_count(key, a) != afz_key_count(key, b)) return false;
    for (int i = 0; i < afz_key_count(key, a); i++)
        if (!same(afz_key_get(key, a, i), afz_key_get(key, b, i))) return false;
    return true;
}

void afz_case_set(afz_case *c, const afz_key *key, double value) {
    afz_key_set following = 0;
    for (const afz_key *k = afz_keys; k->name; k++)
        if (k->derived && k != key && afz_key_is_default(k, c)) following |= afz_key_bit(k);
    if (key->type == AFZ_LIST) *afz_key_list(key, c) = (afz_lengths){.count = 1};
    for (int i = 0; i < key->count; i++) afz_key_put(key, c, i, value);
    for (const afz_key *k = afz_keys; following && k->name; k++)
        if (following & afz_key_bit(k)) afz_key_put(k, c, 0, k->derived(c));
}
