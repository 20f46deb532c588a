/* The case keys that go with saved tensors, and the case that the two make together. */
#include <stdio.h>
#include <stdlib.h>

#include "core/words.h"
#include "runner/verify_parts.h"

/* Keys that say what was computed, which tensors cannot show; and keys that describe the tensors.
 */
static const char *const meanings[] = {
    "nq nk scale softcap causal align window first_keys chunk alibi", NULL};
static const char *const descriptions[] = {
    "b hq hkv d dv dtype kv_dtype out_dtype bias_dtype mask bias sinks grad "
    "q_layout k_layout v_layout out_layout",
    NULL};

static bool is_meaning(const afz_key *key) {
    return afz_name_find(meanings, key->name) == 0;
}

typedef struct key_reading {
    afz_verifying *v;
    afz_key_set named;
    bool typed;
} key_reading;

static bool take_value(const key_reading *reading, const afz_key *key, const afz_word *word,
                       afz_error *error) {
    if (!reading->typed && !is_meaning(key) && key != AFZ_KEY(out_dtype)) return true;
    double value = 0;
    if (!is_meaning(key) && afz_name_find(descriptions, key->name) < 0)
        return afz_fail(error, "%s= means nothing for saved tensors", word->key);
    if (!is_meaning(key) && !afz_key_parse_value(&value, key, word->value, error)) return false;
    if (reading->typed) reading->v->typed |= afz_key_bit(key);
    char **kept = &reading->v->values[key - afz_keys];
    free(*kept);
    *kept = strdup(word->value);
    return *kept || afz_fail(error, "out of memory");
}

static bool take_word(void *state, const afz_word *word, afz_error *error) {
    key_reading *reading = state;
    afz_case checked;
    char text[sizeof *word];
    snprintf(text, sizeof text, "%s=%s", word->key, word->value);
    if (strcmp(word->key, "format") == 0) return afz_case_parse(&checked, NULL, text, error);
    afz_key_set keys = 0;
    if (!afz_keys_for_word(&keys, &reading->named, word->key, error)) return false;
    for (const afz_key *key = afz_keys; key->name; key++) {
        if (!(keys & afz_key_bit(key))) continue;
        if (is_meaning(key) && !afz_case_parse(&checked, NULL, text, error)) return false;
        if (!take_value(reading, key, word, error)) return false;
    }
    return true;
}

bool afz_verify_read_keys(afz_verifying *v, const char *words, afz_error *error) {
    if (!afz_words_read(v->saved.texts[AFZ_SAVED_CASE], take_word, &(key_reading){.v = v}, error))
        return afz_fail(error, "the case in its metadata: %s", error->text);
    return afz_words_read(words, take_word, &(key_reading){v, .typed = true}, error);
}

int64_t afz_verify_key(const afz_verifying *v, const afz_key *key, int64_t absent) {
    const char *text = v->values[key - afz_keys];
    double value = 0;
    afz_error unused;
    return text && afz_key_parse_value(&value, key, text, &unused) ? (int64_t)value : absent;
}

static bool parse_case(afz_case *c, const afz_verifying *v, afz_error *error) {
    const int64_t *q = v->views[AFZ_Q].shape;
    const int64_t *k = v->views[AFZ_K].shape;
    const struct {
        const afz_key *key;
        int64_t size;
    } sizes[] = {{AFZ_KEY(b), q[0]},
                 {AFZ_KEY(hq), q[1]},
                 {AFZ_KEY(hkv), k[1]},
                 {AFZ_KEY(nq), q[2]},
                 {AFZ_KEY(nk), k[2]},
                 {AFZ_KEY(d), q[3]},
                 {AFZ_KEY(dv), v->views[AFZ_V].shape[3]}};
    char text[16 * sizeof(afz_word)] = "";
    for (int i = 0; i < AFZ_COUNT(sizes); i++) {
        const afz_key *key = sizes[i].key;
        const long long size = sizes[i].size;
        if (is_meaning(key) && v->values[key - afz_keys]) continue;
        if (afz_verify_key(v, key, size) != size)
            return afz_fail(error, "%s=%s contradicts the tensors, which have %s=%lld", key->name,
                            v->values[key - afz_keys], key->name, size);
        afz_append(text, sizeof text, " %s=%lld", key->name, size);
    }
    for (const afz_key *key = afz_keys; key->name; key++)
        if (is_meaning(key) && v->values[key - afz_keys])
            afz_append(text, sizeof text, " %s=%s", key->name, v->values[key - afz_keys]);
    if (v->saved.arrays[AFZ_SLOPES].data && !v->values[AFZ_KEY(alibi) - afz_keys])
        afz_append(text, sizeof text, " alibi=absolute");
    if (!afz_case_parse(c, NULL, text, error)) return false;
    const bool queries = afz_lengths_max(&c->nq) > q[2];
    if (queries || afz_lengths_max(&c->nk) > k[2])
        return afz_fail(error, "%s=%lld contradicts the tensors, which have %lld positions",
                        queries ? "nq" : "nk",
                        (long long)afz_lengths_max(queries ? &c->nq : &c->nk),
                        (long long)(queries ? q[2] : k[2]));
    return true;
}

static int64_t broadcast_axes(const afz_view *view, const afz_verifying *v) {
    int64_t axes = 0;
    for (int axis = 0; axis < 4; axis++) {
        const int64_t full = axis < 3 ? v->views[AFZ_Q].shape[axis] : v->views[AFZ_K].shape[2];
        if (view->shape[axis] < full) axes |= 1 << axis;
    }
    return axes;
}

bool afz_verify_make_case(afz_case *c, const afz_verifying *v, afz_error *error) {
    if (!parse_case(c, v, error)) return false;
    const struct {
        const afz_key *key;
        afz_role role;
    } optional[] = {{AFZ_KEY(mask), AFZ_MASK},
                    {AFZ_KEY(bias), AFZ_BIAS},
                    {AFZ_KEY(sinks), AFZ_SINKS},
                    {AFZ_KEY(alibi), AFZ_SLOPES}};
    for (int i = 0; i < AFZ_COUNT(optional); i++) {
        const afz_key *key = optional[i].key;
        const bool present = v->saved.arrays[optional[i].role].data;
        const int64_t value = afz_verify_key(v, key, present);
        if ((value != 0) != present)
            return afz_fail(error, "%s=%s contradicts the tensors, which have %s%s", key->name,
                            v->values[key - afz_keys], present ? "" : "no ",
                            afz_role_names[optional[i].role]);
        afz_key_put(key, c, 0, (double)value);
    }
    for (int role = AFZ_Q; role <= AFZ_OUT; role++)
        c->layout[role].order =
            afz_verify_key(v, afz_key_at((size_t)((char *)&c->layout[role] - (char *)c)), 0);
    for (int role = AFZ_MASK; role <= AFZ_BIAS; role++)
        if (v->saved.arrays[role].data) c->layout[role].repeat = broadcast_axes(&v->views[role], v);
    for (int role = AFZ_Q_DESCALE; role <= AFZ_V_DESCALE; role++) {
        const int64_t *shape = v->views[role].shape;
        c->descale = afz_imax(c->descale, shape[0] > 1 ? AFZ_PER_BATCH : shape[1] > 1);
    }
    return true;
}
