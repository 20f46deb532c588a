/* The table of a case's keys. Parsing, printing, domains, mutation and shrinking all go by it. */
#ifndef AFZ_CORE_KEYS_H
#define AFZ_CORE_KEYS_H

#include "core/case.h"

AFZ_BEGIN_C

/* What a kernel can declare. The order is that of afz_feature_names. */
enum {
    AFZ_GQA = 1 << 0,
    AFZ_SCALE = 1 << 1,
    AFZ_CAUSAL = 1 << 2,
    AFZ_WINDOW = 1 << 3,
    AFZ_CHUNK = 1 << 4,
    AFZ_FIRST_KEYS = 1 << 5,
    AFZ_MASKS = 1 << 6,
    AFZ_BIASES = 1 << 7,
    AFZ_SOFTCAP = 1 << 8,
    AFZ_ALIBI = 1 << 9,
    AFZ_SINK = 1 << 10,
    AFZ_GIVES_LSE = 1 << 11,
    AFZ_DV = 1 << 12,
    AFZ_LENGTHS = 1 << 13,
    AFZ_QUERY_LENGTHS = 1 << 14,
    AFZ_PACKED = 1 << 15,
    AFZ_PAGED = 1 << 16,
    AFZ_KV_DTYPE = 1 << 17,
    AFZ_OUT_DTYPE = 1 << 18,
    AFZ_STRIDES = 1 << 19,
    AFZ_CHANNEL_STRIDES = 1 << 20,
    AFZ_GRAD = 1 << 21,
    AFZ_ALL_FEATURES = (1 << 22) - 1,
};

extern const char *const afz_feature_names[];

typedef enum afz_key_type {
    AFZ_WHOLE,  /* `count` whole numbers, with commas between */
    AFZ_CHOICE, /* one of `names` */
    AFZ_REAL,   /* a float32 */
    AFZ_LIST,   /* an afz_lengths */
    AFZ_SET     /* a bit for each of `names`, which have commas between; 0 is none and 1 is all */
} afz_key_type;

typedef struct afz_key {
    const char *name;
    size_t offset;
    afz_key_type type;
    int count;
    double low, high, initial;
    const char *const *names;
    uint32_t feature; /* that a kernel needs for any value but the default */
    bool always_written;
    double (*derived)(const afz_case *c); /* the default, if other keys give it */
    bool (*matters)(const afz_case *c);   /* NULL if it always does */
} afz_key;

enum { AFZ_MAX_KEYS = 8 * sizeof(afz_key_set) };

/* Ends with a key whose name is NULL. */
extern const afz_key afz_keys[];

/* The orders of four axes, outermost first. The first AFZ_CHANNEL_LAST_ORDERS end in d. */
enum { AFZ_ORDERS = 24, AFZ_CHANNEL_LAST_ORDERS = 6 };
extern const char *const afz_order_names[AFZ_ORDERS + 1];

/* The key whose value starts `offset` bytes into a case. */
const afz_key *afz_key_at(size_t offset);
#define AFZ_KEY(field) afz_key_at(offsetof(afz_case, field))

static inline afz_key_set afz_key_bit(const afz_key *key) {
    return (afz_key_set)1 << (key - afz_keys);
}

/* The keys that a word sets: one, or four for `layout`, less those that `*named` says were named on
 * their own, which it keeps up to date. Fails on an unknown key, and on one that is named twice. */
bool afz_keys_for_word(afz_key_set *keys, afz_key_set *named, const char *name, afz_error *error);

/* A key's values as numbers. A list has as many as it has entries. */
int afz_key_count(const afz_key *key, const afz_case *c);
double afz_key_get(const afz_key *key, const afz_case *c, int index);
void afz_key_put(const afz_key *key, afz_case *c, int index, double value);

/* The lengths of a key of type AFZ_LIST. */
afz_lengths *afz_key_list(const afz_key *key, const afz_case *c);

double afz_key_default(const afz_key *key, const afz_case *c);
bool afz_key_is_default(const afz_key *key, const afz_case *c);
bool afz_key_matters(const afz_key *key, const afz_case *c);
bool afz_key_equal(const afz_key *key, const afz_case *a, const afz_case *b);

/* Gives every value of the key `value`. Keys that stood at a default derived from it, as dv does
 * from d, follow. */
void afz_case_set(afz_case *c, const afz_key *key, double value);

/* What stands between a key's values in a text. A set's commas are part of its one value. */
static inline const char *afz_key_separator(const afz_key *key) {
    return key->type == AFZ_SET ? "" : ",";
}

/* One value's text. */
bool afz_key_parse_value(double *value, const afz_key *key, const char *text, afz_error *error);

/* Appends `key=value`. */
void afz_key_format(char *text, size_t size, const afz_key *key, const afz_case *c);

AFZ_END_C
#endif
