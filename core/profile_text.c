/* A profile's text: on each line a subject, and then its `key=value` words. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/dtype.h"
#include "core/profile.h"
#include "core/words.h"

const char *const afz_instruction_names[] = {"mma.sync", "wgmma tcgen05", NULL};
const char *const afz_function_names[] = {"ex2", "lg2", "rcp", "tanh", NULL};

/* ex2.approx is within 2 ulp of the correctly rounded result, and so within 2.5 of the exact. */
const double afz_documented_errors[AFZ_FUNCTIONS] = {
    [AFZ_EX2] = 5 * 0x1p-24, [AFZ_LG2] = 0x1p-22, [AFZ_RCP] = 0x1p-23, [AFZ_TANH] = 0x1p-11};

/* Subjects are numbered formats first, then functions. */
enum { CARD = AFZ_ADDER_FORMATS + AFZ_FUNCTIONS, SUBJECTS, BOTH = AFZ_INSTRUCTIONS };

/* A key that is 0 by default is left out; the first NEEDED_KEYS have no default. */
typedef struct adder_key {
    const char *name;
    size_t offset;
    int low, high;
    const char *values[4]; /* if it is not a number */
} adder_key;

#define AT(field) offsetof(afz_adder, field)

static const adder_key adder_keys[] = {
    {"products", AT(products), 1, AFZ_MOST_PRODUCTS, {NULL}},
    {"aligned", AT(aligned), AFZ_FEWEST_BITS, AFZ_MOST_ALIGNED, {NULL}},
    {"kept", AT(kept), AFZ_FEWEST_BITS, AFZ_MOST_KEPT, {NULL}},
    {"aligning", AT(aligning), 0, 0, {"zero", "nearest", "down"}},
    {"rounding", AT(rounding), 0, 0, {"zero", "nearest", "down"}},
    {"subnormals", AT(flushes), 0, 0, {"kept", "flushed"}},
    {"floor", AT(floor), AFZ_LOWEST_FLOOR, AFZ_HIGHEST_FLOOR, {NULL}},
    {"via", AT(via_f16), 0, 0, {"none", "f16"}},
};

enum { NEEDED_KEYS = 3 };

typedef struct line {
    afz_profile *profile;
    int subject, instruction; /* `subject` is -1 before the first word */
    unsigned given;           /* a bit for each key */
    afz_adder adder;
} line;

static const char *subject_name(int subject) {
    if (subject < AFZ_ADDER_FORMATS) return subject == AFZ_F32 ? "tf32" : afz_dtype_names[subject];
    return subject == CARD ? "card" : afz_function_names[subject - AFZ_ADDER_FORMATS];
}

static bool take_subject(line *l, const afz_word *word, afz_error *error) {
    const char *names[SUBJECTS + 1] = {NULL};
    for (int i = 0; i < SUBJECTS; i++) names[i] = subject_name(i);
    if (word->has_value)
        return afz_fail(error,
                        "unknown key '%s' at the start of a line; a format, a function or "
                        "`card` comes first",
                        word->key);
    char name[sizeof word->key];
    const char *slash = strchrnul(word->key, '/');
    snprintf(name, sizeof name, "%.*s", (int)(slash - word->key), word->key);
    l->subject = afz_name_require(names, name, "format or function", error);
    if (l->subject < 0 || !*slash) return l->subject >= 0;
    if (l->subject >= AFZ_ADDER_FORMATS) return afz_fail(error, "%s takes no instruction", name);
    l->instruction = afz_name_require(afz_instruction_names, slash + 1, "instruction", error);
    return l->instruction >= 0;
}

static bool take_whole(int32_t *whole, const char *key, const char *text, int low, int high,
                       afz_error *error) {
    double x = 0;
    if (!afz_number_parse(&x, text) || x != floor(x) || x < low || x > high)
        return afz_fail(error, "%s takes a whole number from %d to %d, not '%.40s'", key, low, high,
                        text);
    *whole = (int32_t)x;
    return true;
}

static bool take_adder_value(afz_adder *adder, const adder_key *key, const char *text,
                             afz_error *error) {
    int32_t *field = (int32_t *)((char *)adder + key->offset);
    if (!key->values[0]) return take_whole(field, key->name, text, key->low, key->high, error);
    *field = afz_name_require(key->values, text, key->name, error);
    return *field >= 0;
}

static bool take_cards(afz_profile *profile, const char *text, afz_error *error) {
    for (int i = 0; i < AFZ_COUNT(profile->cards); i++) {
        char card[16];
        const size_t length = strcspn(text, ",");
        snprintf(card, sizeof card, "%.*s", (int)length, text);
        if (!take_whole(&profile->cards[i], "sm", card, 10, 999, error)) return false;
        if (!text[length]) return true;
        text += length + 1;
    }
    return afz_fail(error, "sm takes at most %d cards", AFZ_COUNT(profile->cards));
}

static bool take_error(double *x, const char *text, afz_error *error) {
    const bool power = strncmp(text, "2^", 2) == 0;
    const bool read = afz_number_parse(x, power ? text + 2 : text);
    if (power) *x = exp2(*x);
    return (read && *x >= AFZ_LEAST_FUNCTION_ERROR && *x <= AFZ_MOST_FUNCTION_ERROR) ||
           afz_fail(error, "error takes a number from 2^%d to 2^%d, as in 1.5e-7, not '%.40s'",
                    ilogb(AFZ_LEAST_FUNCTION_ERROR), ilogb(AFZ_MOST_FUNCTION_ERROR), text);
}

static bool take_word(void *state, const afz_word *word, afz_error *error) {
    line *l = state;
    if (l->subject < 0) return take_subject(l, word, error);
    const bool is_adder = l->subject < AFZ_ADDER_FORMATS;
    const char *names[AFZ_COUNT(adder_keys) + 1] = {l->subject == CARD ? "sm" : "error"};
    for (int i = 0; is_adder && i < AFZ_COUNT(adder_keys); i++) names[i] = adder_keys[i].name;
    const int key = afz_name_require(names, word->key, "key", error);
    if (key < 0) return false;
    if (l->given & 1U << key) return afz_fail(error, "%s is given twice", word->key);
    l->given |= 1U << key;
    if (is_adder) return take_adder_value(&l->adder, &adder_keys[key], word->value, error);
    if (l->subject == CARD) return take_cards(l->profile, word->value, error);
    return take_error(&l->profile->errors[l->subject - AFZ_ADDER_FORMATS], word->value, error);
}

static bool check_adder(const line *l, afz_error *error) {
    const afz_adder *a = &l->adder;
    for (int key = 0; key < NEEDED_KEYS; key++)
        if (!(l->given & 1U << key))
            return afz_fail(error, "%.*s needs %s=", AFZ_NAME(subject_name(l->subject)),
                            adder_keys[key].name);
    if (a->products & (a->products - 1))
        return afz_fail(error, "products takes a power of two, not %d", a->products);
    return !a->via_f16 ||
           (afz_dtype_is_8bit(l->subject) && l->instruction == AFZ_MMA_SYNC && a->products <= 16) ||
           afz_fail(error, "via=f16 is for e4m3/mma.sync and e5m2/mma.sync, up to 16 products");
}

/* A line that names an instruction wins over its format's own, in either order. */
static bool read_line(afz_profile *profile, bool seen[SUBJECTS][BOTH + 1], const char *text,
                      afz_error *error) {
    line l = {.profile = profile, .subject = -1, .instruction = BOTH};
    if (!afz_words_read(text, take_word, &l, error)) return false;
    if (l.subject < 0) return true;
    const char *name = subject_name(l.subject);
    if (seen[l.subject][l.instruction])
        return afz_fail(error, "%.*s has an earlier line", AFZ_NAME(name));
    seen[l.subject][l.instruction] = true;
    if (l.subject >= AFZ_ADDER_FORMATS)
        return l.given || afz_fail(error, "%s needs %s=", name, l.subject == CARD ? "sm" : "error");
    for (int i = 0; i < AFZ_INSTRUCTIONS; i++)
        if (l.instruction == i || (l.instruction == BOTH && !seen[l.subject][i]))
            profile->adders[i][l.subject] = l.adder;
    return check_adder(&l, error);
}

void afz_profile_init(afz_profile *profile, const char *name) {
    *profile = (afz_profile){.version = AFZ_PROFILE_VERSION, .size = sizeof *profile};
    snprintf(profile->name, sizeof profile->name, "%s", basename(name));
    memcpy(profile->errors, afz_documented_errors, sizeof profile->errors);
}

bool afz_profile_parse(afz_profile *profile, const char *name, const char *text, afz_error *error) {
    bool seen[SUBJECTS][BOTH + 1] = {{false}};
    afz_profile_init(profile, name);
    for (int number = 1; *text; number++) {
        const size_t length = strcspn(text, "\r\n");
        char *words = strndup(text, length);
        const bool read =
            words ? read_line(profile, seen, words, error) : afz_fail(error, "out of memory");
        free(words);
        if (!read) return afz_fail(error, "%s, line %d: %s", name, number, error->text);
        text += length;
        text += strncmp(text, "\r\n", 2) == 0 ? 2 : *text != '\0';
    }
    for (int dtype = 0; dtype < AFZ_ADDER_FORMATS; dtype++)
        if (memchr(seen[dtype], true, sizeof seen[dtype])) return true;
    return afz_fail(
        error, "%s has no line for a format, such as f16 products=16 aligned=25 kept=23", name);
}

void afz_adder_name_append(char *text, size_t size, int instruction, int dtype) {
    afz_append(text, size, "%.*s", AFZ_NAME(subject_name(dtype)));
    if (instruction >= 0)
        afz_append(text, size, "/%.*s", AFZ_NAME(afz_instruction_names[instruction]));
}

void afz_adder_append(char *text, size_t size, const afz_adder *adder) {
    for (const adder_key *key = adder_keys; key < adder_keys + AFZ_COUNT(adder_keys); key++) {
        const int32_t value = *(const int32_t *)((const char *)adder + key->offset);
        if (value && key->values[0])
            afz_append(text, size, " %s=%s", key->name, key->values[value]);
        if (value && !key->values[0]) afz_append(text, size, " %s=%d", key->name, value);
    }
}

static void append_adder_line(char *text, int instruction, int dtype, const afz_adder *adder) {
    char name[32] = "";
    if (!adder->products) return;
    afz_adder_name_append(name, sizeof name, instruction, dtype);
    afz_append(text, AFZ_PROFILE_TEXT, "%-14s", name);
    afz_adder_append(text, AFZ_PROFILE_TEXT, adder);
    afz_append(text, AFZ_PROFILE_TEXT, "\n");
}

void afz_profile_format(char text[AFZ_PROFILE_TEXT], const afz_profile *profile) {
    const int32_t *cards = profile->cards;
    *text = '\0';
    for (int i = 0; i < AFZ_COUNT(profile->cards) && cards[i]; i++)
        afz_append(text, AFZ_PROFILE_TEXT, i ? ",%d" : "card           sm=%d", cards[i]);
    if (*text) afz_append(text, AFZ_PROFILE_TEXT, "\n");
    for (int dtype = 0; dtype < AFZ_ADDER_FORMATS; dtype++) {
        const afz_adder *sync = &profile->adders[AFZ_MMA_SYNC][dtype];
        const afz_adder *wide = &profile->adders[AFZ_WGMMA][dtype];
        const bool alike = memcmp(sync, wide, sizeof *sync) == 0;
        append_adder_line(text, alike ? -1 : AFZ_WGMMA, dtype, wide);
        if (!alike) append_adder_line(text, AFZ_MMA_SYNC, dtype, sync);
    }
    for (int f = 0; f < AFZ_FUNCTIONS; f++) {
        const double error = profile->errors[f];
        const bool power = error == ldexp(1, ilogb(error));
        afz_append(text, AFZ_PROFILE_TEXT, power ? "%-14s error=2^%g\n" : "%-14s error=%.9g\n",
                   afz_function_names[f], power ? ilogb(error) : error);
    }
}
