#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "core/record_lines.h"

static const char *text_of(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

/* 0 if it is absent. */
static double number_of(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    if (json_is_string(value)) return strtod(json_string_value(value), NULL);
    const double x = json_number_value(value);
    return fabs(x) >= AFZ_RECORD_HUGE ? copysign(INFINITY, x) : x;
}

static bool flag_of(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

/* -1 if `name` is none of them. */
static int index_of(const char *name, const char *const *names, int count) {
    for (int i = 0; name && i < count; i++)
        if (strcmp(name, names[i]) == 0) return i;
    return -1;
}

static bool read_bins(uint64_t bins[AFZ_BINS], const char *text) {
    if (!text) return true;
    char *at = NULL;
    uint64_t bin = strtoull(text, &at, 10);
    if (*at++ != ':') return false;
    while (bin < AFZ_BINS && at[0] == ' ' && isdigit((unsigned char)at[1]))
        bins[bin++] = strtoull(at, &at, 10);
    return !*at;
}

static bool read_errors(afz_errors *errors, const json_t *line) {
    double *const sums[] = {&errors->largest, &errors->error_squares, &errors->exact_squares,
                            &errors->outward, &errors->ulp_sum};
    char *at = (char *)text_of(line, "sums");
    for (int i = 0; at && i < AFZ_COUNT(sums); i++) *sums[i] = strtod(at, &at);
    return read_bins(errors->ulps, text_of(line, "ulps")) &&
           read_bins(errors->ratios, text_of(line, "ratios"));
}

static void read_witness(afz_witness *witness, const json_t *object) {
    const char *element = text_of(object, "at");
    if (!element) return;
    witness->present = true;
    witness->in_lse = strncmp(element, "lse", 3) == 0;
    witness->row_is_empty = flag_of(object, "empty_row");
    char *at = strchrnul(element, '[');
    for (int g = AFZ_IN_DQ; g < AFZ_GRADIENTS; g++)
        if (strncmp(element, afz_gradient_names[g], strlen(afz_gradient_names[g])) == 0)
            witness->gradient = (afz_gradient)g;
    for (int axis = witness->gradient == AFZ_IN_DSINKS; axis < 4 && (*at == '[' || *at == ',');
         axis++)
        witness->index[axis] = strtoll(at + 1, &at, 10);
    witness->got = number_of(object, "got");
    witness->exact = number_of(object, "exact");
    witness->limit = number_of(object, "limit");
}

static bool read_view(afz_map *map, afz_map_view view, const char *text) {
    static const char symbols[] = AFZ_RECORD_CELLS;
    for (int row = 0, column = 0; text && *text; text++) {
        if (*text == ' ') {
            row++;
            column = 0;
            continue;
        }
        const char *symbol = strchr(symbols, *text);
        if (!symbol || row >= AFZ_MAP_ROWS || column >= AFZ_MAP_COLUMNS) return false;
        map->cells[view][row][column++] = (uint8_t)(symbol - symbols);
    }
    return true;
}

static bool read_map(afz_map *map, const json_t *object) {
    if (!object) return true;
    for (int axis = 0; axis < 4; axis++) {
        map->shape[axis] =
            json_integer_value(json_array_get(json_object_get(object, "shape"), (size_t)axis));
        if (map->shape[axis] < 1 || map->shape[axis] > INT32_MAX) return false;
    }
    const char *tensor = text_of(object, "of");
    if (!tensor || tensor[strspn(tensor, "abcdefghijklmnopqrstuvwxyz")]) return false;
    snprintf(map->tensor, sizeof map->tensor, "%s", tensor);
    map->elements = json_integer_value(json_object_get(object, "elements"));
    map->over = json_integer_value(json_object_get(object, "over"));
    for (int view = 0; view < AFZ_MAP_VIEWS; view++)
        if (!read_view(map, view, text_of(object, AFZ_RECORD_VIEW(view)))) return false;
    return true;
}

static bool read_gradients(afz_result *result, const json_t *object) {
    if (!object) return true;
    for (int g = AFZ_IN_DQ; g < AFZ_GRADIENTS; g++)
        result->gradient_worst[g] = number_of(object, afz_gradient_names[g]);
    return read_errors(&result->gradient_errors, object);
}

static void read_timing(afz_timing *timing, const json_t *object) {
    if (!object) return;
    timing->samples = json_integer_value(json_object_get(object, "samples"));
    timing->median_us = number_of(object, "median_us");
    timing->noise = number_of(object, "noise");
    timing->flops = number_of(object, "tflops") * 1e6 * timing->median_us;
    timing->bytes = number_of(object, "tbps") * 1e6 * timing->median_us;
    timing->graph = flag_of(object, "graph");
    timing->cold = flag_of(object, "cold");
}

/* Cuts a long detail between characters. */
static void read_detail(afz_result *result, const char *text) {
    if (!text) return;
    size_t length = strnlen(text, sizeof result->detail - 1);
    while (length > 0 && ((unsigned char)text[length] & 0xC0) == 0x80) length--;
    memcpy(result->detail, text, length);
}

static bool read_failure(afz_trial_record *trial, const json_t *line, afz_error *error) {
    const char *name = text_of(line, "kind");
    const int kind = index_of(name, afz_kind_names, AFZ_KINDS);
    if (kind < 0) return afz_fail(error, "a failure of unknown kind '%.40s'", name ? name : "");
    trial->result.kind = (afz_kind)kind;
    trial->signature = text_of(line, "signature");
    trial->known = text_of(line, "known");
    trial->finding = text_of(line, "finding");
    trial->needs = text_of(line, "needs");
    trial->replay = text_of(line, "replay");
    trial->earlier_calls = (int)fmin(fmax(number_of(line, "earlier_calls"), 0), INT_MAX);
    trial->shrunk = flag_of(line, "shrunk");
    trial->explanation = text_of(line, "explanation");
    trial->conditions = text_of(line, "conditions");
    trial->script = text_of(line, "script");
    trial->traceback = text_of(line, "traceback");
    return read_map(&trial->result.map, json_object_get(line, "map")) ||
           afz_fail(error, "a map is damaged");
}

static bool read_trial(const afz_record_reader *reader, const json_t *line, int64_t offset,
                       afz_error *error) {
    afz_trial_record trial = {.kernel = text_of(line, "kernel"),
                              .case_text = text_of(line, "case"),
                              .contract = text_of(line, "contract"),
                              .fixed = text_of(line, "fixed"),
                              .offset = offset};
    afz_result *result = &trial.result;
    const int verdict = index_of(text_of(line, "verdict"), afz_verdict_names, AFZ_VERDICTS);
    if (!trial.kernel || !trial.case_text || verdict < 0)
        return afz_fail(error, "a trial needs a kernel, a case and one of the four verdicts");
    if (verdict == AFZ_FAIL && !read_failure(&trial, line, error)) return false;
    if (!read_errors(&result->errors, line) ||
        !read_gradients(result, json_object_get(line, "gradients")))
        return afz_fail(error, "a histogram is damaged");
    result->verdict = (afz_verdict)verdict;
    result->worst = number_of(line, "worst");
    result->spread = number_of(line, "spread");
    result->spread_limit = number_of(line, "spread_limit");
    result->inconclusive = number_of(line, "inconclusive");
    read_detail(result, text_of(line, "detail"));
    read_witness(&result->witness, json_object_get(line, "witness"));
    read_timing(&result->timing, json_object_get(line, "timing"));
    read_timing(&result->backward, json_object_get(line, "backward_timing"));
    return !reader->on_trial || reader->on_trial(reader->state, &trial, error);
}

static bool read_run(const afz_record_reader *reader, const json_t *line, afz_error *error) {
    const json_int_t format = json_integer_value(json_object_get(line, "format"));
    if (format < 1) return afz_fail(error, "not a results file: it does not start with a format");
    if (format > AFZ_RUN_FORMAT)
        return afz_fail(error, "results of format %lld need a later attnfuzz; %s reads format %d",
                        format, AFZ_VERSION, AFZ_RUN_FORMAT);
    const json_t *seed = json_object_get(line, "seed");
    const afz_run_record run = {.version = text_of(line, "version"),
                                .command = text_of(line, "command"),
                                .gpu = text_of(line, "gpu"),
                                .driver = text_of(line, "driver"),
                                .mpfr = text_of(line, "mpfr"),
                                .arch = text_of(line, "arch"),
                                .started = text_of(line, "started"),
                                .probe = text_of(line, "probe"),
                                .probe_failed = flag_of(line, "probe_failed"),
                                .shard = text_of(line, "shard"),
                                .missing = text_of(line, "missing"),
                                .seed = json_is_string(seed)
                                            ? strtoull(json_string_value(seed), NULL, 10)
                                            : (uint64_t)json_integer_value(seed)};
    return !reader->on_run || reader->on_run(reader->state, &run, error);
}

/* Runs that were joined end to end have more than one line with a format. */
static bool read_line(const afz_record_reader *reader, bool *begun, int64_t *end,
                      const afz_parsed_line *line, afz_error *error) {
    if (!line->text) return afz_fail(error, "out of memory");
    const int64_t offset = *end;
    *end += (int64_t)strlen(line->text);
    const bool ended = strchr(line->text, '\n');
    if (!ended && !line->is_last)
        return afz_fail(error, "not a line of text of under %d bytes", AFZ_RECORD_LINE);
    if (!line->text[strspn(line->text, " \t\r\n")]) return true;
    const json_t *json = line->json;
    if (!json && !ended && reader->torn) *reader->torn = true;
    if (!json) return !ended || afz_fail(error, "not JSON: %s", line->why.text);
    const bool is_run = !*begun || (json_object_get(json, "format") && !text_of(json, "kernel"));
    *begun = true;
    return is_run ? read_run(reader, json, error) : read_trial(reader, json, offset, error);
}

bool afz_records_read(const afz_record_reader *reader, FILE *file, const char *name,
                      afz_error *error) {
    afz_line_batch *batch = calloc(1, sizeof *batch);
    bool begun = false;
    bool ok = batch || afz_fail(error, "out of memory");
    long long number = 0;
    int64_t end = 0;
    for (int count = 0; ok && (count = afz_line_batch_read(batch, file));)
        for (int i = 0; ok && i < count; i++, number++)
            ok = read_line(reader, &begun, &end, &batch->lines[i], error);
    afz_line_batch_free(batch);
    if (!ok) return afz_fail(error, "%s:%lld: %s", name, number, error->text);
    if (ferror(file)) return afz_fail(error, "cannot read %s: %s", name, strerror(errno));
    return begun || afz_fail(error, "%s is not a results file: it has no whole line", name);
}

bool afz_records_load(const afz_record_reader *reader, const char *path, afz_error *error) {
    struct stat status;
    const bool is_folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    char name[PATH_MAX + sizeof "/results.jsonl"];
    snprintf(name, sizeof name, "%s%s", path, is_folder ? "/results.jsonl" : "");
    FILE *file = fopen(name, "re");
    if (!file) return afz_fail(error, "cannot read %s: %s", name, strerror(errno));
    const bool ok = afz_records_read(reader, file, name, error);
    fclose(file);
    return ok;
}
