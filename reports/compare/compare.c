/* Reads the request, and finds which kernel is held against which. */
#include <stdlib.h>

#include "core/words.h"
#include "reports/compare/comparison.h"

/* A policy, not a bound. Sound kernels differ by a little, and enough cases would show any
 * difference, so a change counts only past these. docs/regressions.md has what twins differ by. */
#define DEFAULT_MARGINS "error=4 bias=0.03 time=5"

static bool take_margin(void *state, const afz_word *word, afz_error *error) {
    static const char *const names[] = {"error", "bias", "time", NULL};
    static const afz_measure measures[] = {AFZ_OF_ERROR, AFZ_OF_BIAS, AFZ_OF_TIME};
    double *margins = state;
    const int found = afz_name_require(names, word->key, "margin", error);
    if (found < 0) return false;
    const bool in_ulps = measures[found] == AFZ_OF_BIAS;
    char *unit = NULL;
    const double size = strtod(word->value, &unit);
    if (unit == word->value || !(size >= 0 && size < INFINITY) ||
        (*unit && (in_ulps || strcmp(unit, "%") != 0)))
        return afz_fail(error, "the margin of %s is a number of %s from 0 up, not '%.40s'",
                        word->key, in_ulps ? "ulps" : "per cent", word->value);
    margins[measures[found]] = in_ulps ? size : log1p(size / 100);
    return true;
}

static bool read_rules(afz_rules *rules, const afz_compare_request *request, afz_error *error) {
    static const char *const halves[] = {"precision", "time", NULL};
    double *margins = rules->margins;
    const int only =
        request->only ? afz_name_require(halves, request->only, "value of --only", error) : 0;
    if (only < 0 || !afz_words_read(DEFAULT_MARGINS, take_margin, margins, error) ||
        !afz_words_read(request->margins, take_margin, margins, error))
        return false;
    margins[AFZ_OF_GRADIENTS] = margins[AFZ_OF_ERROR];
    margins[AFZ_OF_BACKWARD] = margins[AFZ_OF_TIME];
    for (int measure = 0; request->only && measure < AFZ_MEASURES; measure++)
        if (afz_is_time(measure) != only) margins[measure] = NAN;
    return true;
}

static bool lacks(const afz_side *side, const char *name, afz_error *error) {
    afz_error_set(error, "%s has no one kernel called '%s'; it has", side->path, name);
    AFZ_EACH (afz_side_kernel, kernel, side->kernels)
        afz_error_set(error, "%s%s %s", error->text, kernel_at ? "," : "", kernel->name);
    return false;
}

/* A plugin's path may hold an equals sign too, so each is tried. */
static bool pair_as_told(afz_comparison *c, const char *words, afz_error *error) {
    afz_error_set(error, "--pair takes OLD=NEW, two kernels' names, not '%s'", words);
    for (const char *sign = strchr(words, '='); sign; sign = strchr(sign + 1, '=')) {
        char *name = strndup(words, (size_t)(sign - words));
        if (!name) return afz_fail(error, "out of memory");
        afz_pair *pair = &c->pairs[c->count];
        pair->before = afz_side_find(&c->before, name);
        pair->after = afz_side_find(&c->after, sign + 1);
        const bool found = (pair->before || lacks(&c->before, name, error)) &&
                           (pair->after || lacks(&c->after, sign + 1, error));
        free(name);
        c->count += found;
        if (found) return true;
    }
    return false;
}

/* Two runs of one kernel each are paired whatever the names. */
static bool pair_by_name(afz_comparison *c, afz_error *error) {
    const bool alone = c->before.kernels.count == 1 && c->after.kernels.count == 1;
    AFZ_EACH (afz_side_kernel, after, c->after.kernels) {
        const afz_side_kernel *before =
            alone ? c->before.kernels.items[0] : afz_list_find(&c->before.kernels, after->name);
        if (before) c->pairs[c->count++] = (afz_pair){.before = before, .after = after};
    }
    return c->count ||
           afz_fail(error,
                    "%s and %s have no kernel in common; say which to compare with --pair OLD=NEW",
                    c->before.path, c->after.path);
}

static bool find_pairs(afz_comparison *c, const afz_compare_request *request, afz_error *error) {
    c->pairs =
        calloc((size_t)request->pair_count + (size_t)c->after.kernels.count + 1, sizeof *c->pairs);
    if (!c->pairs) return afz_fail(error, "out of memory");
    c->by_name = !request->pair_count;
    for (int i = 0; i < request->pair_count; i++)
        if (!pair_as_told(c, request->pairs[i], error)) return false;
    return !c->by_name || pair_by_name(c, error);
}

static bool compare_pairs(afz_comparison *c, afz_error *error) {
    bool any_common = false;
    bool any_to_tell = !isnan(c->rules.margins[AFZ_OF_ERROR]);
    c->rules.chance = AFZ_COMPARISON_CHANCE / c->count;
    for (afz_pair *pair = c->pairs; pair < c->pairs + c->count; pair++) {
        if (!afz_pair_compare(pair, &c->rules)) return afz_fail(error, "out of memory");
        any_common |= pair->common > 0;
        any_to_tell |= pair->broken || afz_pair_is_timed(pair);
    }
    if (any_common && any_to_tell) return true;
    return afz_fail(
        error,
        "%s and %s have no %scase in common; make the second with `attnfuzz %s --cases-from %s`",
        c->before.path, c->after.path, any_common ? "timed " : "", any_common ? "bench" : "check",
        c->before.path);
}

afz_comparison *afz_comparison_make(const afz_compare_request *request, afz_error *error) {
    afz_comparison *c = calloc(1, sizeof *c);
    if ((c || afz_fail(error, "out of memory")) && read_rules(&c->rules, request, error) &&
        afz_side_read(&c->before, request->before, error) &&
        afz_side_read(&c->after, request->after, error) && find_pairs(c, request, error) &&
        compare_pairs(c, error)) {
        c->same_card = afz_sides_share_card(&c->before, &c->after);
        return c;
    }
    afz_comparison_free(c);
    return NULL;
}

void afz_comparison_free(afz_comparison *comparison) {
    if (!comparison) return;
    afz_side_free(&comparison->before);
    afz_side_free(&comparison->after);
    free(comparison->pairs);
    free(comparison);
}

bool afz_comparison_blames(const afz_comparison *comparison, const afz_pair *pair,
                           afz_measure measure) {
    return afz_comparison_counts(comparison, measure) && afz_changes_are_worse(&pair->of[measure]);
}

bool afz_comparison_regressed(const afz_comparison *comparison) {
    for (const afz_pair *pair = comparison->pairs; pair < comparison->pairs + comparison->count;
         pair++)
        for (int measure = 0; measure < AFZ_MEASURES; measure++)
            if (pair->broken || afz_comparison_blames(comparison, pair, measure)) return true;
    return false;
}
