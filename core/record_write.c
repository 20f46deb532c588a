#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#include "core/record.h"

/* Nine digits tell any two float32 values apart; a failure gets all that a float64 has. */
enum { SHORT_DIGITS = 9, ALL_DIGITS = 17 };
enum { TRACEBACK_BYTES = 1 << 16 };

/* An object being filled in. `ok` is shared with those inside it, and falls if memory runs out. */
typedef struct fields {
    json_t *object;
    bool *ok;
} fields;

static void put(fields to, const char *key, json_t *value) {
    if (json_object_set_new_nocheck(to.object, key, value) != 0) *to.ok = false;
}

static fields put_object(fields to, const char *key) {
    put(to, key, json_object());
    return (fields){json_object_get(to.object, key), to.ok};
}

/* Text that is not UTF-8 keeps its ASCII. */
static void put_text(fields to, const char *key, const char *text) {
    if (!text) return;
    json_t *value = json_string(text);
    char *ascii = value ? NULL : strdup(text);
    for (char *at = ascii; at && *at; at++)
        if ((unsigned char)*at > 0x7F) *at = '?';
    put(to, key, value ? value : json_string(ascii));
    free(ascii);
}

/* Always a number, so that a script can compare it. */
static void put_number(fields to, const char *key, double x) {
    put(to, key, json_real(fmax(fmin(x, AFZ_RECORD_HUGE), -AFZ_RECORD_HUGE)));
}

static void put_value(fields to, const char *key, double x) {
    const char *name = x > 0 ? "inf" : "-inf";
    put(to, key, isfinite(x) ? json_real(x) : json_string(isnan(x) ? "nan" : name));
}

/* "FIRST: COUNT COUNT ...", from the first bin that is not empty to the last. */
static void put_bins(fields to, const char *key, const uint64_t bins[AFZ_BINS]) {
    int first = 0;
    int end = AFZ_BINS;
    while (end > 0 && !bins[end - 1]) end--;
    while (first < end && !bins[first]) first++;
    char text[(AFZ_BINS + 1) * sizeof "18446744073709551615"];
    char *at = text + sprintf(text, "%d:", first);
    for (int bin = first; bin < end; bin++) at += sprintf(at, " %" PRIu64, bins[bin]);
    put(to, key, json_stringn_nocheck(text, (size_t)(at - text)));
}

static void put_errors(fields line, const afz_errors *errors) {
    if (afz_bins_total(errors->ulps) + afz_bins_total(errors->ratios) == 0) return;
    put_bins(line, "ulps", errors->ulps);
    put_bins(line, "ratios", errors->ratios);
    char sums[80];
    snprintf(sums, sizeof sums, "%.4g %.4g %.4g %.4g %.4g", errors->largest, errors->error_squares,
             errors->exact_squares, errors->outward, errors->ulp_sum);
    put(line, "sums", json_string_nocheck(sums));
}

static void put_witness(fields line, const afz_witness *witness) {
    const fields to = put_object(line, "witness");
    put(to, "at", json_string_nocheck(afz_witness_name(witness).text));
    put_value(to, "got", witness->got);
    put_value(to, "exact", witness->exact);
    put_value(to, "limit", witness->limit);
    if (witness->row_is_empty) put(to, "empty_row", json_true());
}

/* A view is its rows, with a space between them, and no empty cell at the end of one. */
static void put_view(fields to, const afz_map *map, afz_map_view view) {
    char text[AFZ_MAP_ROWS * (AFZ_MAP_COLUMNS + 1)];
    size_t length = 0;
    for (int row = 0; row < AFZ_MAP_ROWS; row++) {
        const uint8_t *cells = map->cells[view][row];
        int end = AFZ_MAP_COLUMNS;
        while (end > 0 && !cells[end - 1]) end--;
        for (int column = 0; column < end; column++)
            text[length++] = AFZ_RECORD_CELLS[cells[column]];
        text[length++] = ' ';
    }
    while (length > 0 && text[length - 1] == ' ') length--;
    put(to, AFZ_RECORD_VIEW(view), json_stringn_nocheck(text, length));
}

static void put_map(fields line, const afz_result *result) {
    const afz_map *map = &result->map;
    const fields to = put_object(line, "map");
    const int64_t *n = map->shape;
    put_text(to, "of", *map->tensor ? map->tensor : afz_witness_tensor(&result->witness));
    put(to, "shape",
        json_pack("[IIII]", (json_int_t)n[0], (json_int_t)n[1], (json_int_t)n[2],
                  (json_int_t)n[3]));
    put(to, "elements", json_integer(map->elements));
    put(to, "over", json_integer(map->over));
    for (int view = 0; view < AFZ_MAP_VIEWS; view++) put_view(to, map, view);
}

static void put_gradients(fields line, const afz_result *result) {
    bool any = afz_bins_total(result->gradient_errors.ratios) > 0;
    for (int g = AFZ_IN_DQ; g < AFZ_GRADIENTS; g++) any |= result->gradient_worst[g] != 0;
    if (!any) return;
    const fields to = put_object(line, "gradients");
    for (int g = AFZ_IN_DQ; g < AFZ_GRADIENTS; g++)
        if (result->gradient_worst[g] != 0)
            put_number(to, afz_gradient_names[g], result->gradient_worst[g]);
    put_errors(to, &result->gradient_errors);
}

static void put_timing(fields line, const char *key, const afz_timing *timing) {
    if (timing->samples <= 0) return;
    const fields to = put_object(line, key);
    const double per_tera = timing->median_us > 0 ? 1e-6 / timing->median_us : 0;
    put_number(to, "median_us", timing->median_us);
    put_number(to, "noise", timing->noise);
    put(to, "samples", json_integer(timing->samples));
    put_number(to, "tflops", timing->flops * per_tera);
    put_number(to, "tbps", timing->bytes * per_tera);
    put(to, "graph", json_boolean(timing->graph));
    put(to, "cold", json_boolean(timing->cold));
}

/* A traceback's end says the most. Even with every byte escaped, this much fits in a line. */
static const char *tail_of(const char *text) {
    const size_t length = text ? strlen(text) : 0;
    if (length <= TRACEBACK_BYTES) return text;
    text += length - TRACEBACK_BYTES;
    while (((unsigned char)*text & 0xC0) == 0x80) text++;
    return text;
}

static void put_failure(fields line, const afz_trial_record *trial) {
    const char *kind = afz_kind_names[trial->result.kind];
    put_text(line, "kind", kind);
    put_text(line, "signature", trial->signature ? trial->signature : kind);
    put_text(line, "known", trial->known);
    put_text(line, "finding", trial->finding);
    put_text(line, "needs", trial->needs);
    put_text(line, "replay", trial->replay);
    if (trial->earlier_calls) put(line, "earlier_calls", json_integer(trial->earlier_calls));
    if (trial->shrunk) put(line, "shrunk", json_true());
    put_text(line, "explanation", trial->explanation);
    put_text(line, "conditions", trial->conditions);
    put_text(line, "script", trial->script);
    put_text(line, "traceback", tail_of(trial->traceback));
    if (trial->result.map.elements) put_map(line, &trial->result);
}

static char *finish(fields line, int digits) {
    char *text = NULL;
    if (*line.ok) text = json_dumps(line.object, JSON_COMPACT | JSON_REAL_PRECISION(digits));
    json_decref(line.object);
    char *ended = NULL;
    if (text && asprintf(&ended, "%s\n", text) < 0) ended = NULL;
    free(text);
    return ended;
}

char *afz_run_record_line(const afz_run_record *run) {
    bool ok = true;
    const fields line = {json_object(), &ok};
    put(line, "format", json_integer(AFZ_RUN_FORMAT));
    put_text(line, "version", run->version);
    put_text(line, "command", run->command);
    put_text(line, "gpu", run->gpu);
    put_text(line, "driver", run->driver);
    put_text(line, "mpfr", run->mpfr);
    put_text(line, "arch", run->arch);
    put_text(line, "started", run->started);
    put_text(line, "probe", run->probe);
    if (run->probe_failed) put(line, "probe_failed", json_true());
    put_text(line, "shard", run->shard);
    put_text(line, "missing", run->missing);
    put(line, "seed",
        run->seed <= INT64_MAX ? json_integer((json_int_t)run->seed)
                               : json_sprintf("%" PRIu64, run->seed));
    return finish(line, SHORT_DIGITS);
}

char *afz_trial_record_line(const afz_trial_record *trial) {
    const afz_result *result = &trial->result;
    bool ok = true;
    const fields line = {json_object(), &ok};
    put_text(line, "kernel", trial->kernel);
    put_text(line, "case", trial->case_text);
    put_text(line, "verdict", afz_verdict_names[result->verdict]);
    if (result->verdict == AFZ_FAIL) put_failure(line, trial);
    put_number(line, "worst", result->worst);
    if (result->spread != 0) put_number(line, "spread", result->spread);
    if (result->spread_limit != 0) put_number(line, "spread_limit", result->spread_limit);
    if (result->inconclusive != 0) put_number(line, "inconclusive", result->inconclusive);
    if (result->detail[0]) put_text(line, "detail", result->detail);
    put_text(line, "contract", trial->contract);
    put_text(line, "fixed", trial->fixed);
    if (result->witness.present) put_witness(line, &result->witness);
    put_errors(line, &result->errors);
    put_gradients(line, result);
    put_timing(line, "timing", &result->timing);
    put_timing(line, "backward_timing", &result->backward);
    return finish(line, result->verdict == AFZ_FAIL ? ALL_DIGITS : SHORT_DIGITS);
}
