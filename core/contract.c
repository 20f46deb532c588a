#include "core/contract.h"

#include <stdio.h>

#include "core/words.h"

typedef enum word_type { PRESET, SWITCH, FORMAT, HALF_FORMAT, NUMBER } word_type;

typedef struct contract_word {
    const char *name;
    word_type type;
    size_t offset;
    double bare, low, high; /* the value of the word alone (0 if it needs one), and its limits */
} contract_word;

#define WORD(field, how) .name = #field, .type = (how), .offset = offsetof(afz_contract, field)

static const contract_word contract_words[] = {
    {.name = "f32", .bare = AFZ_PRESET_F32},
    {.name = "flash", .bare = AFZ_PRESET_FLASH},
    {.name = "flash8", .bare = AFZ_PRESET_FLASH8},
    {WORD(scaled_q, SWITCH)},
    {WORD(rounded_scores, SWITCH)},
    {WORD(tf32, SWITCH)},
    {WORD(tf32x3, SWITCH)},
    {WORD(rounded_sum, SWITCH)},
    {WORD(normalised_p, SWITCH)},
    {WORD(by_format, SWITCH)},
    {WORD(alibi_by_key, SWITCH)},
    {WORD(fused_rescale, SWITCH)},
    {WORD(tanh_approx, SWITCH)},
    {WORD(flush, SWITCH)},
    {WORD(lagging_max, SWITCH)},
    {WORD(p, FORMAT)},
    {WORD(v, FORMAT)},
    {WORD(partials, HALF_FORMAT)},
    {WORD(accumulator, HALF_FORMAT)},
    {WORD(poly_exp, NUMBER), .bare = 8.8e-5, .low = 0x1p-30, .high = 0x1p-6},
    {WORD(p_scale, NUMBER), .low = 1, .high = 256},
    {WORD(promote, NUMBER), .low = 1, .high = 0x1p24},
    {WORD(promote_narrow, NUMBER), .low = 1, .high = 0x1p24},
    {WORD(rescale_every, NUMBER), .low = 1, .high = 0x1p24},
    {WORD(splits, NUMBER), .low = 1, .high = 0x1p24},
    {WORD(max_score, NUMBER), .low = 1, .high = 0x1p127},
    {WORD(grad_rounded_p, SWITCH)},
    {WORD(grad_partials, SWITCH)},
    {WORD(grad_accumulator, NUMBER), .bare = 16, .low = 1, .high = 0x1p24},
};

static bool take_format(int *format, const contract_word *w, const char *text, afz_error *error) {
    *format = afz_name_require(afz_dtype_names, text, "format", error);
    return *format >= 0 && (w->type == FORMAT || afz_dtype_size(*format) == 2 ||
                            afz_fail(error, "%s is f16 or bf16", w->name));
}

static bool take_contract_word(void *state, const afz_word *word, afz_error *error) {
    const char *names[AFZ_COUNT(contract_words) + 1] = {NULL};
    for (int i = 0; i < AFZ_COUNT(contract_words); i++) names[i] = contract_words[i].name;
    const int found = afz_name_require(names, word->key, "contract word", error);
    if (found < 0) return false;
    const contract_word *w = &contract_words[found];
    afz_contract *contract = state;
    void *field = (char *)contract + w->offset;
    if (word->has_value && w->type <= SWITCH) return afz_fail(error, "%s takes no value", w->name);
    switch (w->type) {
    case PRESET:
        if (contract->preset >= 0) return afz_fail(error, "a contract has one preset");
        contract->preset = (int)w->bare;
        return true;
    case SWITCH: *(bool *)field = true; return true;
    case NUMBER: {
        double *number = field;
        *number = w->bare;
        const bool read = !word->has_value || afz_number_parse(number, word->value);
        return (read && *number >= w->low && *number <= w->high) ||
               afz_fail(error, "%s takes a number from %g to %g", w->name, w->low, w->high);
    }
    default: return take_format(field, w, word->value, error);
    }
}

bool afz_contract_parse(afz_contract *contract, const char *words, afz_error *error) {
    *contract = (afz_contract){.preset = -1, .p = -1, .v = -1, .partials = -1, .accumulator = -1};
    if (!afz_words_read(words, take_contract_word, contract, error)) return false;
    if (contract->preset < 0) contract->preset = AFZ_PRESET_FLASH;
    return !(contract->tf32 && contract->tf32x3) ||
           afz_fail(error, "give tf32 or tf32x3, not both");
}

int afz_contract_p_dtype(const afz_contract *contract, int dtype) {
    if (contract->p >= 0) return contract->p;
    if (contract->preset == AFZ_PRESET_FLASH8) return dtype == AFZ_E5M2 ? AFZ_E5M2 : AFZ_E4M3;
    return contract->preset == AFZ_PRESET_F32 ? AFZ_F32 : dtype;
}

/* A convention with two values, the default first; one with none, a bare word; or a case key. */
typedef struct convention {
    const char *name;
    size_t offset;
    const char *values[3];
} convention;

#define AT(field) offsetof(afz_conventions, field)

static const convention conventions_known[] = {
    {"window", AT(exclusive_window), {"inclusive", "exclusive"}},
    {"lse", AT(lse_base2), {"natural", "base2"}},
    {"empty_lse", AT(empty_lse_positive), {"-inf", "+inf inf"}},
    {"empty_rows", AT(empty_rows_any), {"zero", "any"}},
    {"tail", AT(finite_tail), {"any", "finite"}},
    {"deterministic", AT(deterministic), {NULL}},
    {"batch_invariant", AT(batch_invariant), {NULL}},
    {"align", AT(domain), {NULL}},
    {"alibi", AT(domain), {NULL}},
    {"table", AT(domain), {NULL}},
    {"descale", AT(domain), {NULL}},
};

static bool take_convention(void *state, const afz_word *word, afz_error *error) {
    const char *names[AFZ_COUNT(conventions_known) + 1] = {NULL};
    for (int i = 0; i < AFZ_COUNT(conventions_known); i++) names[i] = conventions_known[i].name;
    const int found = afz_name_require(names, word->key, "convention", error);
    if (found < 0) return false;
    const convention *known = &conventions_known[found];
    afz_conventions *conventions = state;
    if (known->offset == AT(domain)) {
        /* A kernel that knows one kind of ALiBi also takes cases with none. */
        afz_append(conventions->domain, sizeof conventions->domain, " %s=%s%s", word->key,
                   strcmp(word->key, "alibi") == 0 ? "none|" : "", word->value);
        return true;
    }
    int value = 1;
    if (known->values[0])
        value = afz_name_require(known->values, word->value, word->key, error);
    else if (word->has_value)
        return afz_fail(error, "%s takes no value", word->key);
    *((bool *)conventions + known->offset) = value == 1;
    return value >= 0;
}

bool afz_conventions_parse(afz_conventions *conventions, const char *words, afz_error *error) {
    *conventions = (afz_conventions){0};
    return afz_words_read(words, take_convention, conventions, error);
}
