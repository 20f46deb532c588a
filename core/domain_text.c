/* A domain from its words. */
#include <math.h>
#include <stdio.h>

#include "core/domain.h"
#include "core/words.h"

/* An end of a range: nothing, another key of the same kind, or a value. */
static bool parse_end(double *value, const afz_key **other, const afz_key *key, const char *text,
                      afz_error *error) {
    if (!*text) return true;
    for (const afz_key *k = afz_keys; k->name; k++)
        if (k != key && k->names == key->names && strcmp(k->name, text) == 0) {
            *other = k;
            return true;
        }
    return afz_key_parse_value(value, key, text, error);
}

static bool parse_range(afz_range *range, const afz_key *key, char *text, afz_error *error) {
    *range = (afz_range){.low = key->low, .high = key->high, .step = key->type != AFZ_REAL};
    if (!*text) return afz_fail(error, "a value of %s is missing", key->name);
    char *dots = key->type == AFZ_CHOICE ? NULL : strstr(text, "..");
    char *high = text;
    if (dots) {
        *dots = '\0';
        char *step = dots + 2;
        high = strsep(&step, ":");
        if (step && !(afz_number_parse(&range->step, step) && range->step > 0 &&
                      (key->type == AFZ_REAL || range->step == floor(range->step))))
            return afz_fail(error, "the step of %s must be a positive whole number", key->name);
    }
    if (!parse_end(&range->low, &range->low_key, key, text, error) ||
        !parse_end(&range->high, &range->high_key, key, high, error))
        return false;
    return !(range->low > range->high) || afz_fail(error, "the range of %s is empty", key->name);
}

static bool parse_option(afz_domain *domain, afz_rule *rule, char *text, afz_error *error) {
    const afz_key *key = rule->key;
    int width = 0;
    for (; text; width++) {
        if (domain->range_count == AFZ_MAX_RANGES)
            return afz_fail(error, "a domain has at most %d values and ranges", AFZ_MAX_RANGES);
        if (!parse_range(&domain->ranges[domain->range_count++], key,
                         strsep(&text, afz_key_separator(key)), error))
            return false;
    }
    if (rule->options++ == 0) rule->width = width;
    const bool fits = key->type == AFZ_LIST ? width <= AFZ_MAX_LENGTHS : width == key->count;
    return (fits && width == rule->width) ||
           afz_fail(error, "%s has the wrong number of values between commas", rule->text);
}

static bool add_rule(afz_domain *domain, const afz_key *key, const char *value, afz_error *error) {
    if (domain->rule_count == AFZ_MAX_RULES)
        return afz_fail(error, "a domain has at most %d rules", AFZ_MAX_RULES);
    afz_rule *rule = &domain->rules[domain->rule_count++];
    *rule = (afz_rule){.key = key, .first = domain->range_count};
    afz_append(rule->text, sizeof rule->text, "%s=%s", key->name, value);
    afz_word copy;
    snprintf(copy.value, sizeof copy.value, "%s", value);
    for (char *rest = copy.value; rest;)
        if (!parse_option(domain, rule, strsep(&rest, "|"), error)) return false;
    return true;
}

typedef struct parser {
    afz_domain *domain;
    int first_rule;
    afz_key_set named;
} parser;

/* A key of its own overrides what `layout` said of it. */
static void drop_rule(parser *p, const afz_key *key) {
    afz_domain *domain = p->domain;
    for (int i = p->first_rule; i < domain->rule_count; i++)
        if (domain->rules[i].key == key) domain->rules[i] = domain->rules[--domain->rule_count];
}

static bool take_rule(void *state, const afz_word *word, afz_error *error) {
    parser *p = state;
    if (strcmp(word->key, "format") == 0 && strcmp(word->value, "1") == 0) return true;
    afz_key_set keys = 0;
    if (!afz_keys_for_word(&keys, &p->named, word->key, error)) return false;
    for (const afz_key *key = afz_keys; key->name; key++) {
        if (!(keys & afz_key_bit(key))) continue;
        drop_rule(p, key);
        if (!add_rule(p->domain, key, word->value, error)) return false;
    }
    return true;
}

bool afz_domain_narrow(afz_domain *domain, const char *rules, afz_error *error) {
    parser p = {.domain = domain, .first_rule = domain->rule_count};
    return afz_words_read(rules, take_rule, &p, error);
}

void afz_domain_open(afz_domain *domain) {
    domain->features = AFZ_ALL_FEATURES;
    domain->named = afz_key_bit(AFZ_KEY(kv_dtype));
    domain->alignment = 1;
    domain->rule_count = domain->range_count = 0;
}

static bool take_feature(void *state, const afz_word *word, afz_error *error) {
    const int found = afz_name_require(afz_feature_names, word->key, "feature", error);
    if (found >= 0) *(uint32_t *)state |= 1U << found;
    return found >= 0;
}

static bool take_format(void *state, const afz_word *word, afz_error *error) {
    afz_word *all = state;
    afz_append(all->value, sizeof all->value, all->value[0] ? "|%s" : "%s", word->key);
    return afz_name_require(afz_dtype_names, word->key, "format", error) >= 0;
}

static bool add_default(afz_domain *domain, const afz_key *key, const char *value,
                        afz_error *error) {
    return (domain->named & afz_key_bit(key)) || add_rule(domain, key, value, error);
}

static void note_named(afz_domain *domain, bool declares) {
    for (int i = 0; i < domain->rule_count; i++) {
        const afz_rule *rule = &domain->rules[i];
        domain->named |= afz_key_bit(rule->key);
        if (!declares) continue;
        domain->features |= rule->key->feature & ~(uint32_t)AFZ_STRIDES;
        if (rule->key->type == AFZ_LIST && rule->width > 1)
            domain->features |= rule->key == AFZ_KEY(nk) ? AFZ_LENGTHS : AFZ_QUERY_LENGTHS;
    }
}

bool afz_domain_declare(afz_domain *domain, const char *formats, const char *features,
                        const char *rules, const char *conventions, int64_t alignment,
                        afz_error *error) {
    afz_domain_open(domain);
    domain->features = 0;
    domain->named = 0;
    domain->alignment = afz_imax(alignment, 1);
    if (alignment < 0 || alignment > 4096 || (alignment & (alignment - 1)))
        return afz_fail(error, "its alignment is not a power of two up to 4096");
    afz_word dtypes = {.value = ""};
    if (!afz_words_read(formats, take_format, &dtypes, error)) return false;
    if (!dtypes.value[0]) return afz_fail(error, "it declares no formats");
    if (!afz_words_read(features, take_feature, &domain->features, error) ||
        !add_rule(domain, AFZ_KEY(dtype), dtypes.value, error) ||
        !afz_domain_narrow(domain, rules, error))
        return false;
    note_named(domain, true);
    if (!afz_domain_narrow(domain, conventions, error)) return false;
    note_named(domain, false);
    return add_default(domain, AFZ_KEY(top_left), "bottom-right", error) &&
           add_default(domain, AFZ_KEY(alibi), "none|absolute", error) &&
           add_default(domain, AFZ_KEY(csr), "dense", error) &&
           add_default(domain, AFZ_KEY(descale), "tensor", error);
}
