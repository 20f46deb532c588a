/* Collects cases from words, files, folders and earlier runs. */
#include "cli/cases.h"

#include <errno.h>
#include <float.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "core/shipped.h"
#include "runner/captured.h"

enum { MOST_SWEPT = 100000 };
#define ALL_KEYS (~(afz_key_set)0)

static bool add(afz_case_list *list, const afz_case *c, afz_key_set fixed, afz_error *error) {
    if (list->count == list->capacity) {
        afz_listed *grown = reallocarray(list->of, 2 * (size_t)list->count + 16, sizeof *grown);
        if (!grown) return afz_fail(error, "out of memory");
        list->of = grown;
        list->capacity = 2 * list->count + 16;
    }
    char text[AFZ_CASE_TEXT];
    afz_case_format(text, c);
    list->of[list->count] = (afz_listed){.text = strdup(text), .fixed = fixed};
    return list->of[list->count++].text || afz_fail(error, "out of memory");
}

/* A sweep is a domain whose cases are all wanted. Each has a number, whose digits pick the values.
 */

static double values_in(const afz_range *range, const afz_key *key) {
    if (range->low_key || range->high_key) return range->low_key == range->high_key ? 1 : INFINITY;
    /* The ends of a real range were rounded to float32, which must not cost it its last value. */
    const double slack =
        key->type == AFZ_REAL ? FLT_EPSILON * (fabs(range->low) + fabs(range->high)) : 0;
    return range->low < range->high ? floor((range->high - range->low + slack) / range->step) + 1
                                    : 1;
}

static double values_in_option(const afz_domain *sweep, const afz_rule *rule, int option) {
    double count = 1;
    for (int i = 0; i < rule->width; i++)
        count *= values_in(afz_rule_range(sweep, rule, option, i), rule->key);
    return count;
}

static double values_in_rule(const afz_domain *sweep, const afz_rule *rule) {
    double count = 0;
    for (int option = 0; option < rule->options; option++)
        count += values_in_option(sweep, rule, option);
    return count;
}

/* Gives the rule's key its value number `index`. Returns the key that it is to equal, if any. */
static const afz_key *pick(afz_case *c, const afz_domain *sweep, const afz_rule *rule,
                           int64_t index) {
    int option = 0;
    for (; index >= (int64_t)values_in_option(sweep, rule, option); option++)
        index -= (int64_t)values_in_option(sweep, rule, option);
    if (rule->key->type == AFZ_LIST) afz_key_list(rule->key, c)->count = rule->width;
    for (int i = rule->width - 1; i >= 0; i--) {
        const afz_range *range = afz_rule_range(sweep, rule, option, i);
        const int64_t count = (int64_t)values_in(range, rule->key);
        afz_key_put(rule->key, c, i, range->low + (double)(index % count) * range->step);
        index /= count;
    }
    return afz_rule_range(sweep, rule, option, 0)->low_key;
}

static bool add_swept(afz_case_list *list, const afz_domain *sweep, int64_t number,
                      afz_error *error) {
    const afz_key *others[AFZ_MAX_RULES] = {NULL};
    char words[AFZ_WORDS_SIZE] = "";
    afz_case c;
    afz_case_default(&c);
    for (int i = sweep->rule_count - 1; i >= 0; i--) {
        const int64_t count = (int64_t)values_in_rule(sweep, &sweep->rules[i]);
        others[i] = pick(&c, sweep, &sweep->rules[i], number % count);
        number /= count;
    }
    for (int i = 0; i < sweep->rule_count; i++) {
        const afz_key *key = sweep->rules[i].key;
        if (others[i] && key->type == AFZ_LIST && others[i]->type == AFZ_LIST)
            c.nq = c.nk = key == AFZ_KEY(nk) ? c.nq : c.nk;
        else if (others[i])
            afz_key_put(key, &c, 0, afz_key_get(others[i], &c, 0));
        afz_key_format(words, sizeof words, key, &c);
        afz_append(words, sizeof words, " ");
    }
    afz_key_set typed = 0;
    return afz_case_parse(&c, &typed, words, error) && add(list, &c, typed, error);
}

bool afz_cases_words(afz_case_list *list, const char *words, afz_error *error) {
    static afz_domain sweep;
    afz_case c;
    if (strstr(words, "tensors="))
        return afz_case_parse(&c, NULL, words, error) && add(list, &c, ALL_KEYS, error);
    afz_domain_open(&sweep);
    if (!afz_domain_narrow(&sweep, words, error)) return false;
    double count = 1;
    for (int i = 0; i < sweep.rule_count; i++) {
        count *= values_in_rule(&sweep, &sweep.rules[i]);
        if (count > MOST_SWEPT)
            return afz_fail(error,
                            "with %s the sweep passes the limit of %d cases; give each range "
                            "two ends and a step, as in 256..4096:128",
                            sweep.rules[i].text, MOST_SWEPT);
    }
    for (int64_t number = 0; number < (int64_t)count; number++)
        if (!add_swept(list, &sweep, number, error)) return false;
    return true;
}

static bool add_file(afz_case_list *list, const char *path, afz_key_set fixed, afz_error *error) {
    static afz_calls calls;
    if (!afz_calls_load(&calls, path, error)) return false;
    for (int i = 0; i < calls.count; i++) {
        if (!add(list, &calls.of[i], calls.count > 1 ? ALL_KEYS : fixed, error)) return false;
        list->of[list->count - 1].in_sequence = calls.count > 1;
        list->of[list->count - 1].starts_sequence = i == 0 && calls.count > 1;
    }
    return true;
}

static bool add_fitted_file(void *list, const char *path, afz_error *error) {
    return add_file(list, path, 0, error);
}

static bool add_captured(void *list, const char *path, afz_error *error) {
    afz_case c;
    return afz_captured_case(&c, path, error) && add(list, &c, ALL_KEYS, error);
}

static bool add_path(afz_case_list *list, const char *path, afz_error *error) {
    struct stat file;
    if (stat(path, &file) != 0)
        return afz_fail(error, "'%s' is not key=value, a file or a folder: %s", path,
                        strerror(errno));
    if (!S_ISDIR(file.st_mode))
        return afz_path_ends(path, AFZ_CAPTURED_ENDING) ? add_captured(list, path, error)
                                                        : add_file(list, path, ALL_KEYS, error);
    const int before = list->count;
    return afz_case_files(path, add_fitted_file, list, error) &&
           (list->count > before ||
            afz_files_visit(path, AFZ_CAPTURED_ENDING, add_captured, list, error)) &&
           (list->count > before ||
            afz_fail(error, "%s holds no .case file, and no .safetensors file", path));
}

static bool add_shipped(afz_case_list *list, const char *name, afz_error *error) {
    char path[PATH_MAX];
    char folder[64];
    snprintf(folder, sizeof folder, "corpus/%s", name);
    if (!afz_shipped_find(path, folder))
        return afz_fail(error, "the shipped corpus is not at %s; name some cases", path);
    return add_path(list, path, error);
}

static bool add_recorded(void *list, const afz_trial_record *trial, afz_error *error) {
    afz_case c;
    return trial->fixed ||
           (afz_case_parse(&c, NULL, trial->case_text, error) && add(list, &c, ALL_KEYS, error));
}

bool afz_cases_given(afz_case_list *list, const afz_options *options, const char *otherwise,
                     afz_error *error) {
    const afz_record_reader reader = {.on_trial = add_recorded, .state = list};
    if (options->cases_from && !afz_records_load(&reader, options->cases_from, error)) return false;
    for (int i = 0; i < options->operand_count;) {
        char words[AFZ_WORDS_SIZE];
        if (!(afz_operand_is_word(options, i) ? afz_operands_join(words, options, &i, error) &&
                                                    afz_cases_words(list, words, error)
                                              : add_path(list, options->operands[i++], error)))
            return false;
    }
    if (options->cases_from && !list->count)
        return afz_fail(error, "the run %s holds no case", options->cases_from);
    return list->count || add_shipped(list, otherwise, error);
}

void afz_cases_free(afz_case_list *list) {
    for (int i = 0; i < list->count; i++) free(list->of[i].text);
    free(list->of);
    *list = (afz_case_list){0};
}
