#include "reports/sweeps.h"

#include <limits.h>
#include <stdlib.h>

#include "core/keys.h"

enum { MAX_UNTIMED = 20000, NAME_SIZE = 1024 };

/* A case with nq = nk may lie on a sweep of each kind. */
static const struct kind {
    const char *axis;
    bool nq, nk; /* whether it varies */
} kinds[] = {{"queries and keys", true, true}, {"keys", false, true}, {"queries", true, false}};

/* Returns the case's length on this kind of sweep; 0 if it can lie on none. */
static double place(char name[NAME_SIZE], const struct kind *kind, const char *case_text,
                    const afz_facets *facets) {
    const bool ragged = (facets->features & (AFZ_LENGTHS | AFZ_QUERY_LENGTHS)) != 0;
    if (ragged || (kind->nq && kind->nk && facets->nq != facets->nk)) return 0;
    if (strlen(case_text) >= NAME_SIZE) return 0;
    name[0] = '\0';
    AFZ_EACH_WORD (word, afz_case_words(case_text)) {
        if (afz_word_sets(word, "seed")) continue;
        const bool varies =
            (kind->nq && afz_word_sets(word, "nq")) || (kind->nk && afz_word_sets(word, "nk"));
        afz_append(name, NAME_SIZE, "%s%.*s%s", *name ? " " : "",
                   (int)strcspn(word, varies ? "=" : " "), word, varies ? "=N" : "");
    }
    return (double)(kind->nk ? facets->nk : facets->nq);
}

static bool point_add(afz_length_sweep *sweep, const afz_sweep_point *point) {
    afz_sweep_point *points = reallocarray(sweep->points, (size_t)sweep->count + 1, sizeof *points);
    if (!points) return false;
    const double length = point->length;
    if (!sweep->count) sweep->shortest = sweep->longest = length;
    sweep->is_curve |=
        sweep->shortest < sweep->longest && length != sweep->shortest && length != sweep->longest;
    sweep->shortest = fmin(sweep->shortest, length);
    sweep->longest = fmax(sweep->longest, length);
    sweep->points = points;
    points[sweep->count++] = *point;
    return true;
}

bool afz_sweeps_add(afz_sweeps *sweeps, int kernel, const char *case_text, const afz_facets *facets,
                    const afz_result *result) {
    const double us = afz_time_of(result, &result->timing);
    afz_sweep_point point = {kernel,
                             0,
                             {[AFZ_SWEPT_RELATIVE] = afz_figure_of(&result->errors, AFZ_RELATIVE),
                              [AFZ_SWEPT_BIAS] = afz_figure_of(&result->errors, AFZ_BIAS_ULPS),
                              [AFZ_SWEPT_US] = us,
                              [AFZ_SWEPT_TFLOPS] = result->timing.flops * 1e-6 / us,
                              [AFZ_SWEPT_BACKWARD_US] = afz_time_of(result, &result->backward)}};
    if (isnan(us) && sweeps->untimed++ >= MAX_UNTIMED) return true;
    for (const struct kind *kind = kinds; kind < kinds + AFZ_COUNT(kinds); kind++) {
        char name[NAME_SIZE];
        point.length = place(name, kind, case_text, facets);
        if (point.length == 0) continue;
        afz_length_sweep *sweep = afz_list_item(&sweeps->all, name, sizeof *sweep, INT_MAX);
        if (!sweep || !point_add(sweep, &point)) return false;
        sweep->axis = kind->axis;
    }
    return true;
}

bool afz_sweeps_pass_through(const afz_sweeps *sweeps, const char *case_text) {
    const afz_facets facets = afz_facets_of(case_text);
    for (const struct kind *kind = kinds; kind < kinds + AFZ_COUNT(kinds); kind++) {
        char name[NAME_SIZE];
        const double length = place(name, kind, case_text, &facets);
        const afz_length_sweep *sweep = length > 0 ? afz_list_find(&sweeps->all, name) : NULL;
        if (sweep && sweep->is_curve && length < sweep->longest) return true;
    }
    return false;
}

static void sweep_release(void *item) {
    free(((afz_length_sweep *)item)->points);
}

void afz_sweeps_free(afz_sweeps *sweeps) {
    afz_list_free(&sweeps->all, sweep_release);
}
