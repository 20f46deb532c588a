#include "reports/compare/side.h"

#include <limits.h>
#include <stdlib.h>

#define NORMAL_QUARTILE_RANGE 1.349 /* in standard deviations */

static afz_reading reading_of(double value, double scatter, double samples) {
    return (afz_reading){isfinite((float)value) ? (float)value : NAN,
                         scatter >= 0 ? (float)scatter : INFINITY,
                         (int)fmin(fmax(samples - 1, 0), INT_MAX)};
}

/* A sum of squares e^2 varies by about the root of the sum of e^4, which is at most its largest
 * term times itself. No error at all says nothing of how near there was to being some. */
static afz_reading error_reading(const afz_errors *errors) {
    const double relative = afz_figure_of(errors, AFZ_RELATIVE);
    if (relative == 0) return reading_of(AFZ_LOG_OF_NO_ERROR, INFINITY, 0);
    return reading_of(log(relative), errors->largest / sqrt(errors->error_squares) / 2,
                      afz_bins_total(errors->ulps));
}

static afz_reading bias_reading(const afz_errors *errors) {
    return reading_of(afz_figure_of(errors, AFZ_BIAS_ULPS),
                      sqrt(errors->error_squares) / errors->ulp_sum, afz_bins_total(errors->ulps));
}

/* A case's samples drift together, so their median is taken to be no surer than one of them. */
static afz_reading time_reading(const afz_result *result, const afz_timing *timing) {
    return reading_of(log(afz_time_of(result, timing)), timing->noise / NORMAL_QUARTILE_RANGE,
                      (double)timing->samples);
}

static bool make_room(afz_side_kernel *kernel) {
    if (kernel->count < kernel->capacity) return true;
    const int capacity = kernel->capacity + kernel->capacity / 2 + 16;
    afz_outcome *grown = reallocarray(kernel->outcomes, (size_t)capacity, sizeof *grown);
    if (!grown) return false;
    kernel->outcomes = grown;
    kernel->capacity = capacity;
    return true;
}

static bool on_trial(void *state, const afz_trial_record *trial, afz_error *error) {
    afz_side *side = state;
    const afz_result *r = &trial->result;
    if (afz_is_no_trial(trial)) return true;
    afz_side_kernel *kernel = afz_list_item(&side->kernels, trial->kernel, sizeof *kernel, INT_MAX);
    char *text = kernel && make_room(kernel) ? strdup(trial->case_text) : NULL;
    if (!text) return afz_fail(error, "out of memory");
    kernel->outcomes[kernel->count] =
        (afz_outcome){text,
                      r->verdict,
                      trial->known != NULL,
                      kernel->count,
                      {[AFZ_OF_ERROR] = error_reading(&r->errors),
                       [AFZ_OF_BIAS] = bias_reading(&r->errors),
                       [AFZ_OF_GRADIENTS] = error_reading(&r->gradient_errors),
                       [AFZ_OF_TIME] = time_reading(r, &r->timing),
                       [AFZ_OF_BACKWARD] = time_reading(r, &r->backward)}};
    kernel->count++;
    return true;
}

static bool on_run(void *state, const afz_run_record *run, afz_error *error) {
    afz_side *side = state;
    if (!*side->machine.text) side->machine = afz_run_words(run);
    return afz_list_item(&side->cards, run->gpu ? run->gpu : "", sizeof(char *), INT_MAX) ||
           afz_fail(error, "out of memory");
}

static int weight_of(const afz_outcome *outcome) {
    return outcome->verdict == AFZ_FAIL ? 2 : !isnan(outcome->of[AFZ_OF_TIME].value);
}

static int by_case_then_weight(const void *left, const void *right) {
    const afz_outcome *a = left;
    const afz_outcome *b = right;
    const int by_case = strcmp(a->case_text, b->case_text);
    const int by_weight = weight_of(b) - weight_of(a);
    return by_case ? by_case : by_weight ? by_weight : a->order - b->order;
}

static void keep_one_of_each(afz_side_kernel *kernel) {
    afz_outcome *all = kernel->outcomes;
    qsort(all, (size_t)kernel->count, sizeof *all, by_case_then_weight);
    int kept = 0;
    for (int i = 0; i < kernel->count; i++)
        if (kept && strcmp(all[i].case_text, all[kept - 1].case_text) == 0)
            free(all[i].case_text);
        else
            all[kept++] = all[i];
    kernel->count = kept;
}

bool afz_side_read(afz_side *side, const char *path, afz_error *error) {
    side->path = path;
    if (!afz_records_load(&(afz_record_reader){on_run, on_trial, side, &side->torn}, path, error))
        return false;
    for (int i = 0; i < side->kernels.count; i++) keep_one_of_each(side->kernels.items[i]);
    return true;
}

static void kernel_release(void *item) {
    afz_side_kernel *kernel = item;
    for (int i = 0; i < kernel->count; i++) free(kernel->outcomes[i].case_text);
    free(kernel->outcomes);
}

void afz_side_free(afz_side *side) {
    afz_list_free(&side->kernels, kernel_release);
    afz_list_free(&side->cards, NULL);
}

static bool has_part(const char *whole, const char *part) {
    const char *colon = strrchr(whole, ':');
    if (!colon) return false;
    const size_t length = (size_t)(colon - whole);
    return strcmp(colon + 1, part) == 0 ||
           (strlen(part) == length && !strncmp(whole, part, length));
}

const afz_side_kernel *afz_side_find(const afz_side *side, const char *name) {
    const afz_side_kernel *found = afz_list_find(&side->kernels, name);
    if (found) return found;
    AFZ_EACH (afz_side_kernel, kernel, side->kernels) {
        if (!has_part(kernel->name, name)) continue;
        if (found) return NULL;
        found = kernel;
    }
    return found;
}

bool afz_sides_share_card(const afz_side *a, const afz_side *b) {
    return a->cards.count == 1 && b->cards.count == 1 &&
           afz_list_find(&b->cards, *(const char **)a->cards.items[0]);
}
