#include <criterion/criterion.h>
#include <stdlib.h>

#include "core/record.h"

static const char first_line[] = "{\"format\":1}\n";
static const char trial_line[] = "{\"kernel\":\"k\",\"case\":\"\",\"verdict\":\"pass\"}\n";

/* What was read, written again. */
typedef struct seen {
    char lines[4096];
    int trials;
    bool torn;
    afz_result result;
    uint64_t seed;
    afz_error error;
} seen;

static bool keep(seen *s, char *line) {
    afz_append(s->lines, sizeof s->lines, "%s", line);
    free(line);
    return true;
}

static bool on_run(void *state, const afz_run_record *run, afz_error *error) {
    (void)error;
    ((seen *)state)->seed = run->seed;
    return keep(state, afz_run_record_line(run));
}

static bool on_trial(void *state, const afz_trial_record *trial, afz_error *error) {
    (void)error;
    ((seen *)state)->trials++;
    ((seen *)state)->result = trial->result;
    return keep(state, afz_trial_record_line(trial));
}

static bool read_text(seen *s, const char *first, const char *rest) {
    *s = (seen){0};
    FILE *file = tmpfile();
    fputs(first, file);
    fputs(rest, file);
    rewind(file);
    const bool ok =
        afz_records_read(&(afz_record_reader){on_run, on_trial, s, &s->torn}, file, "r", &s->error);
    fclose(file);
    return ok;
}

/* Writes a trial, reads it, and requires that it is written again as it was. */
static afz_result round_trip(const afz_trial_record *trial, const char *expected_part) {
    seen s;
    char *line = afz_trial_record_line(trial);
    cr_assert(strstr(line, expected_part), "%s", line);
    cr_assert(read_text(&s, first_line, line), "%s", s.error.text);
    cr_assert_str_eq(strchr(s.lines, '\n') + 1, line);
    free(line);
    return s.result;
}

Test(record, a_failure_keeps_every_field) {
    const afz_trial_record trial = {
        "a \"kernel\"\n",
        "format=1 nq=3",
        "flash",
        .signature = "s",
        .known = "why",
        .finding = "findings/s.case",
        .needs = "n",
        .replay = "r",
        .earlier_calls = 2,
        .fixed = "f",
        .result = {
            AFZ_FAIL, AFZ_LIMIT, .worst = 1 + 0x1p-50, .spread = 0.25, .spread_limit = 2,
            .inconclusive = 0.5, .witness = {true, false, true, {1, 2, 3, 4}, 0.1, 0.2, 0.3},
            .errors = {.ulps = {[0] = 1, [31] = UINT64_MAX}, .ratios = {[20] = 7}, 1, 2, -3, 4, 5},
            .timing = {9, 2, 0.5, 4e6, 8e6, true, false}, .detail = "d"}};
    const afz_result read =
        round_trip(&trial, "\"signature\":\"s\",\"known\":\"why\",\"finding\":\"findings/s.case\","
                           "\"needs\":\"n\",\"replay\":\"r\",\"earlier_calls\":2");
    cr_assert_eq(read.worst, 1 + 0x1p-50);
    cr_assert_arr_eq(&read.errors, &trial.result.errors, sizeof read.errors);
    cr_assert_arr_eq(read.witness.index, trial.result.witness.index, sizeof read.witness.index);
    cr_assert(read.witness.row_is_empty && read.witness.exact == 0.2 && read.spread == 0.25);
    cr_assert(read.timing.flops == 4e6 && read.timing.bytes == 8e6 && read.timing.graph);
}

Test(record, a_finding_keeps_its_explanation_and_its_map) {
    afz_trial_record trial = {"k",
                              "c",
                              .explanation = "e",
                              .conditions = "c",
                              .script = "s.py",
                              .traceback = "a\nb",
                              .result = {AFZ_FAIL, AFZ_LIMIT, .map = {"out", {2, 1, 40, 3}}}};
    afz_map_add(&trial.result.map, 1, 0, 5, (double[]){0.5, 3, NAN});
    const afz_result read = round_trip(
        &trial,
        "\"explanation\":\"e\",\"conditions\":\"c\",\"script\":\"s.py\",\"traceback\":\"a\\nb\","
        "\"map\":{\"of\":\"out\",\"shape\":[2,1,40,3],\"elements\":3,\"over\":2,"
        "\"by_channel\":\"..j ..m ..v\",\"by_head\":\" ..v\"}");
    cr_assert_arr_eq(&read.map, &trial.result.map, sizeof read.map);
}

Test(record, gradients_keep_their_names_errors_and_time) {
    static const char *const names[] = {"out[0,2,3,4]", "dq[0,2,3,4]",    "dk[0,2,3,4]",
                                        "dv[0,2,3,4]",  "dbias[0,2,3,4]", "dsinks[2]"};
    for (int g = 0; g < AFZ_GRADIENTS; g++) {
        const afz_trial_record trial = {
            "k", "c",
            .result = {.witness = {true, .index = {0, 2, 3, 4}, .gradient = g},
                       .gradient_worst[AFZ_IN_DK] = 0.5,
                       .gradient_errors.ratios[3] = 7,
                       .backward = {9, 2}}};
        const afz_result read = round_trip(&trial, names[g]);
        cr_assert(read.witness.gradient == (afz_gradient)g && read.witness.index[1] == 2);
        cr_assert(read.gradient_worst[AFZ_IN_DK] == 0.5 && read.gradient_errors.ratios[3] == 7);
        cr_assert(read.backward.median_us == 2 && read.timing.samples == 0);
    }
}

Test(record, a_pass_has_no_kind_or_signature) {
    const afz_trial_record trial = {"k", "c", .signature = "s", .result.kind = AFZ_LIMIT};
    round_trip(&trial, "{\"kernel\":\"k\",\"case\":\"c\",\"verdict\":\"pass\",\"worst\":0.0}\n");
}

Test(record, worst_is_a_number_where_values_are_not_finite) {
    afz_trial_record trial = {"k", "c", .result = {AFZ_FAIL, AFZ_NONFINITE, .worst = INFINITY}};
    trial.result.witness = (afz_witness){true, true, .got = NAN, .exact = -INFINITY};
    const afz_result read = round_trip(&trial, "\"got\":\"nan\",\"exact\":\"-inf\"");
    cr_assert(isinf(read.worst) && isnan(read.witness.got) && read.witness.in_lse);
    trial.result.worst = NAN;
    cr_assert(isinf(round_trip(&trial, "e300,").worst));
}

Test(record, text_that_is_not_utf8_is_written) {
    round_trip(&(afz_trial_record){"caf\xE9", .case_text = "caf\xC3\xA9"},
               "\"caf?\",\"case\":\"caf\xC3\xA9\"");
}

Test(record, every_seed_survives) {
    seen s;
    char *line = afz_run_record_line(&(afz_run_record){.gpu = "g", .seed = UINT64_MAX});
    cr_assert(read_text(&s, line, ""));
    cr_assert_eq(s.seed, UINT64_MAX);
    cr_assert_str_eq(s.lines, line);
    free(line);
}

Test(record, a_last_line_cut_anywhere_is_left_out) {
    for (int kept = 0; kept < (int)strlen(trial_line) - 1; kept++) {
        char text[200];
        snprintf(text, sizeof text, "%s%.*s", trial_line, kept, trial_line);
        seen s;
        cr_assert(read_text(&s, first_line, text));
        cr_assert_eq(s.trials, 1);
        cr_assert_eq(s.torn, kept > 0);
    }
}

Test(record, damage_is_refused_with_its_line) {
    static const char *const files[][3] = {
        {"", "", "no whole line"},
        {trial_line, "", "r:1: not a results file"},
        {"{\"format\":2}\n", "", "r:1: results of format 2"},
        {first_line, "{\"kernel\"\n", "r:2: not JSON"},
        {first_line, "[]\n", "r:2: a trial needs"},
        {first_line, "{\"kernel\":\"k\",\"case\":\"\",\"verdict\":\"fine\"}\n", "a trial needs"},
        {first_line, "{\"kernel\":\"k\",\"case\":\"\",\"verdict\":\"fail\"}\n", "unknown kind"},
        {first_line, "{\"kernel\":\"k\",\"case\":\"\",\"verdict\":\"pass\",\"ulps\":\"31: 1 1\"}\n",
         "histogram"},
    };
    for (int i = 0; i < AFZ_COUNT(files); i++) {
        seen s;
        cr_assert_not(read_text(&s, files[i][0], files[i][1]));
        cr_assert(strstr(s.error.text, files[i][2]), "%s", s.error.text);
    }
}

Test(record, an_endless_line_is_refused) {
    char *text = calloc(AFZ_RECORD_LINE + 2, 1);
    memset(text, 'x', AFZ_RECORD_LINE + 1);
    seen s;
    cr_assert_not(read_text(&s, first_line, text));
    cr_assert(strstr(s.error.text, "r:2: not a line of text"));
    free(text);
}
