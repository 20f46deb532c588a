/* A case to and from its text. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/keys.h"
#include "core/words.h"

static bool parse_set(double *value, const afz_key *key, const char *text, afz_error *error) {
    static const char *const ends[] = {"0 none false no off", "1 all true yes on", NULL};
    const int end = afz_name_find(ends, text);
    int bits = end == 1 ? (int)key->high : 0;
    afz_word copy;
    snprintf(copy.value, sizeof copy.value, "%s", text);
    for (char *rest = copy.value; end < 0 && rest;) {
        const char *name = strsep(&rest, ",");
        const int found = afz_name_find(key->names, name);
        if (found < 0)
            return afz_fail(error, "%s takes 0, 1 or a list from q,k,v,bias,sinks, not '%.40s'",
                            key->name, name);
        bits |= 1 << found;
    }
    *value = bits;
    return true;
}

bool afz_key_parse_value(double *value, const afz_key *key, const char *text, afz_error *error) {
    if (key->type == AFZ_SET) return parse_set(value, key, text, error);
    if (key->type == AFZ_CHOICE) {
        *value = afz_name_find(key->names, text);
        if (*value < 0) {
            char what[64];
            snprintf(what, sizeof what, "value of %s", key->name);
            afz_name_require(key->names, text, what, error);
        }
        if (*value > key->high) return afz_fail(error, "%s cannot be %s", key->name, text);
        return *value >= 0;
    }
    if (isnan(key->initial) && strcmp(text, "default") == 0) {
        *value = NAN;
        return true;
    }
    if (!afz_number_parse(value, text) || (key->type != AFZ_REAL && *value != floor(*value)))
        return afz_fail(error, "%s takes a %snumber, not '%.40s'", key->name,
                        key->type == AFZ_REAL ? "" : "whole ", text);
    if (*value < key->low || *value > key->high)
        return afz_fail(error, "%s=%.40s is outside its limits, %.0f to %.0f", key->name, text,
                        key->low, key->high);
    if (key->type == AFZ_REAL && *value != 0 && (float)*value == 0)
        return afz_fail(error, "%s=%.40s is too small for a float32", key->name, text);
    if (key->type == AFZ_REAL) *value = (float)*value;
    return true;
}

static bool parse_values(afz_case *c, const afz_key *key, const char *text, afz_error *error) {
    afz_word copy;
    snprintf(copy.value, sizeof copy.value, "%s", text);
    const int most = key->type == AFZ_LIST ? AFZ_MAX_LENGTHS : key->count;
    int count = 0;
    for (char *rest = copy.value; rest; count++) {
        double value = 0;
        if (!afz_key_parse_value(&value, key, strsep(&rest, afz_key_separator(key)), error))
            return false;
        if (count < most) afz_key_put(key, c, count, value);
    }
    if (key->type != AFZ_LIST)
        return count == most || afz_fail(error, "%s takes %d value%s, not %d", key->name, most,
                                         most > 1 ? "s with commas between" : "", count);
    if (count > most) return afz_fail(error, "%s lists more than %d lengths", key->name, most);
    afz_key_list(key, c)->count = count;
    return true;
}

typedef struct parser {
    afz_case *c;
    afz_key_set named, typed;
} parser;

static bool take_word(void *state, const afz_word *word, afz_error *error) {
    parser *p = state;
    if (strcmp(word->key, "format") == 0)
        return strcmp(word->value, "1") == 0 ||
               afz_fail(error, "the case has format=%.20s, and this version reads format=%d",
                        word->value, AFZ_CASE_FORMAT);
    if (strcmp(word->key, "tensors") == 0)
        return (*word->value && memccpy(p->c->tensors, word->value, 0, sizeof p->c->tensors)) ||
               afz_fail(error, "tensors takes a path of under %d characters", AFZ_TENSORS_PATH);
    afz_key_set keys = 0;
    if (!afz_keys_for_word(&keys, &p->named, word->key, error)) return false;
    if (!word->value[0]) return afz_fail(error, "%s needs a value: %s=...", word->key, word->key);
    const afz_key *key = afz_keys;
    for (afz_key_set left = keys; left; left >>= 1, key++)
        if ((left & 1) && !parse_values(p->c, key, word->value, error)) return false;
    p->typed |= keys;
    return true;
}

static void derive_untyped(afz_case *c, afz_key_set typed) {
    for (const afz_key *key = afz_keys; key->name; key++)
        if (key->derived && !(typed & afz_key_bit(key))) afz_key_put(key, c, 0, key->derived(c));
    if (!(typed & afz_key_bit(AFZ_KEY(nk)))) c->nk = c->nq;
    if (!(typed & afz_key_bit(AFZ_KEY(b)))) c->b = afz_imax(c->nq.count, c->nk.count);
}

void afz_case_default(afz_case *c) {
    *c = (afz_case){.nq.count = 1, .nk.count = 1};
    for (const afz_key *key = afz_keys; key->name; key++)
        for (int i = 0; i < key->count; i++) afz_key_put(key, c, i, afz_key_default(key, c));
}

bool afz_case_parse(afz_case *c, afz_key_set *typed, const char *text, afz_error *error) {
    parser p = {.c = c};
    afz_case_default(c);
    if (!afz_words_read(text, take_word, &p, error)) return false;
    derive_untyped(c, p.typed);
    if (typed) *typed = p.typed;
    if (!afz_case_check(c, error)) return false;
    afz_case_settle(c);
    return true;
}

/* The fewest digits that read back as the same float32. */
static void format_real(char *text, size_t size, double value) {
    char digits[32] = "default";
    for (int n = 6; n <= 9 && !isnan(value); n++) {
        snprintf(digits, sizeof digits, "%.*g", n, value);
        if ((float)strtod(digits, NULL) == (float)value) break;
    }
    afz_append(text, size, "%s", digits);
}

static void format_set(char *text, size_t size, const afz_key *key, int64_t bits, int64_t all) {
    if (bits == 0 || (bits & all) == all) {
        afz_append(text, size, "%d", bits != 0);
        return;
    }
    for (int i = 0; key->names[i]; i++)
        if (bits >> i & 1)
            afz_append(text, size, "%.*s%s", AFZ_NAME(key->names[i]), bits >> i > 1 ? "," : "");
}

void afz_key_format(char *text, size_t size, const afz_key *key, const afz_case *c) {
    afz_append(text, size, "%s=", key->name);
    for (int i = 0; i < afz_key_count(key, c); i++) {
        const double value = afz_key_get(key, c, i);
        if (key->type == AFZ_CHOICE)
            afz_append(text, size, "%.*s", AFZ_NAME(key->names[(int)value]));
        else if (key->type == AFZ_SET)
            format_set(text, size, key, (int64_t)value, afz_case_differentiable(c));
        else if (key->type == AFZ_REAL)
            format_real(text, size, value);
        else
            afz_append(text, size, i ? ",%lld" : "%lld", (long long)value);
    }
}

void afz_case_format(char text[AFZ_CASE_TEXT], const afz_case *c) {
    snprintf(text, AFZ_CASE_TEXT, "format=%d", AFZ_CASE_FORMAT);
    for (const afz_key *key = afz_keys; key->name; key++) {
        const bool generates = *c->tensors && (key == AFZ_KEY(values) || key == AFZ_KEY(seed));
        if ((!key->always_written || generates) && afz_key_is_default(key, c)) continue;
        afz_append(text, AFZ_CASE_TEXT, " ");
        afz_key_format(text, AFZ_CASE_TEXT, key, c);
    }
    if (*c->tensors) afz_append(text, AFZ_CASE_TEXT, " tensors=%s", c->tensors);
}
