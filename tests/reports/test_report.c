#include <criterion/criterion.h>
#include <malloc.h>
#include <stdlib.h>

#include "reports/words.h"

/* A file of format 1. Every later version must read it, so it never changes. */
static const char *const fixture = "tests/reports/format1.jsonl";

static afz_summary *summary;
static char *report;

static void clear(void) {
    afz_summary_free(summary);
    free(report);
}

TestSuite(report, .fini = clear);

static void start(int fixtures) {
    afz_error error;
    summary = afz_summary_read((const char *[]){fixture, fixture}, fixtures, &error);
    cr_assert(summary, "%s", error.text);
}

static void add(const afz_trial_record *trial, int times) {
    FILE *file = tmpfile();
    char *line = afz_trial_record_line(trial);
    fputs("{\"format\":1}\n", file);
    for (int i = 0; i < times; i++) fputs(line, file);
    free(line);
    rewind(file);
    afz_error error;
    cr_assert(afz_summary_add(summary, file, "added", &error), "%s", error.text);
    fclose(file);
}

static void render(afz_report_format format) {
    free(report);
    size_t size = 0;
    FILE *file = open_memstream(&report, &size);
    afz_error error;
    cr_assert(afz_report_write(file, summary, format, &error));
    fclose(file);
}

static void has(const char *part) {
    cr_expect(strstr(report, part), "no '%s' in:\n%s", part, report);
}

static void lacks(const char *part) {
    cr_expect_not(strstr(report, part), "'%s' in:\n%s", part, report);
}

static void fits_80_columns(void) {
    for (const char *line = report; *line; line = strchr(line, '\n') + 1)
        cr_expect_leq(strcspn(line, "\n"), 80, "%s", line);
}

Test(report, the_text_of_format_1) {
    start(1);
    render(AFZ_REPORT_TEXT);
    has("attnfuzz 0.1.0, Example GPU (sm_90), driver 13.0, MPFR 4.2.0, seed 7,\narch=hopper\n");
    has("sound/64x64      3         0         1         0.97    0.21  no fault found\n");
    has("mine.py:fwd      4         0         0          inf       -  FAIL (1 finding)\n");
    has("narrow           0         3         0            -       -  nothing judged\n");
    has("sound/64x64     <=1/2  <=1      <=4   -0.10  1.00e-04\n");
    has("1.65 ms   3.1%       20     83.3  0.0407");
    has("fails elsewhere, warm, no graph\n");
    has("FAIL mine.py:fwd: error over the limit in 2 cases; the smallest:\n"
        "  case      b=1 hq=1 nq=1 nk=1 d=64 dtype=f16 values=normal seed=0\n"
        "  element   out[0,0,0,3] is 0.0121, should be 0.7734 +- 0.0006 (MPFR)\n"
        "  needs     nk that is no multiple of 64\n");
    has("  replay    attnfuzz check -k mine.py:fwd run/findings/limit-tail.case\n");
    has("KNOWN mine.py:fwd: NaN or infinity in 1 case:\n  known     empty rows give NaN\n");
    has("FIXED sound/64x64");
    has("  declined  d is not 64\n");
    fits_80_columns();
}

Test(report, runs_add_up) {
    start(2);
    cr_assert_eq(afz_summary_judged(summary), 12);
    cr_assert_eq(afz_summary_findings(summary), 1);
    render(AFZ_REPORT_MD);
    has("| `sound/64x64` | 6 | 0 | 2 | 0.97 | 0.21 | no fault found |\n");
}

Test(report, no_format_shows_the_time_of_a_failed_case) {
    start(1);
    for (int format = 0; format < AFZ_REPORT_FORMATS; format++) {
        render(format);
        if (format != AFZ_REPORT_JUNIT) has("83.3");
        lacks("987");
        lacks("correct");
    }
}

Test(report, known_findings_are_skipped_in_junit) {
    start(1);
    render(AFZ_REPORT_JUNIT);
    has("<testsuites name=\"attnfuzz\" tests=\"6\" failures=\"1\" errors=\"0\" skipped=\"2\">");
    has("name=\"known: nonfinite-empty\">\n    <skipped");
    has("name=\"limit-tail\">\n    <failure");
}

Test(report, a_run_that_judged_nothing_is_no_success) {
    start(0);
    add(&(afz_trial_record){"k", "c", .result = {AFZ_INCONCLUSIVE, .detail = "dq is blunt"}}, 2);
    for (int format = 0; format < AFZ_REPORT_FORMATS; format++) {
        render(format);
        has("nothing judged");
        lacks("o fault found");
    }
    has("errors=\"1\"");
    render(AFZ_REPORT_TEXT);
    has("  inconcl.  dq is blunt\n");
}

Test(report, csv_rows_have_the_same_columns) {
    start(1);
    render(AFZ_REPORT_CSV);
    has("kernel,\"sound/64x64\",,\"no fault found\",3,0,1,0,0.97,0.21,0.5,1,4,-0.1,0.0001,");
    int commas = 0;
    for (const char *at = report; *at; at++) {
        commas += *at == ',';
        if (*at != '\n') continue;
        cr_assert_eq(commas, 32);
        commas = 0;
    }
}

Test(report, a_single_pass_shows_its_worst_element) {
    start(0);
    add(&(afz_trial_record){"k", "c",
                            .result.witness = {true, true, false, {0, 3, 9}, 8.5, 8.500097, 1e-4}},
        1);
    render(AFZ_REPORT_TEXT);
    has("lse[0,3,9] is 8.5, should be 8.500097 +- 0.0001 (MPFR)");
}

Test(report, a_few_cases_with_large_values_do_not_hide_the_rest) {
    afz_trial_record trial = {"k", "c", .result.errors = {{1}, {1}, 1e20, 1e30, 1e9, 1e9, 1}};
    start(0);
    add(&trial, 1200);
    trial.result.errors = (afz_errors){{1}, {1}, 1, 100, -3, 1, 1};
    add(&trial, 3000);
    render(AFZ_REPORT_TEXT);
    has("-3.00  1.00e-01\n");
}

Test(report, long_names_and_cases_fit_80_columns) {
    start(1);
    add(&(afz_trial_record){"plugins/a_long_folder/libmine.so:forward/128x128",
                            "b=2 hq=8 hkv=2 nq=77 nk=333 d=64 dtype=bf16 causal=1 window=127,0 "
                            "softcap=30 values=needles seed=7",
                            .result = {AFZ_FAIL, AFZ_UNSTABLE, .worst = 1.001}},
        1);
    render(AFZ_REPORT_TEXT);
    has(" 1.01 ");
    fits_80_columns();
}

Test(report, users_text_stays_text) {
    const char *text = "=<script>&\"'|*[x]\x1B\xC2\x9B\xEF\xBF\xBF\n";
    static const char *const escaped[AFZ_REPORT_FORMATS] = {
        [AFZ_REPORT_TEXT] = "=<script>&\"'|*[x]    ",
        [AFZ_REPORT_HTML] = "=&lt;script&gt;&amp;&quot;&#39;|*[x]    ",
        [AFZ_REPORT_MD] = "| `=<script>&\"'\\|*[x]    ` |",
        [AFZ_REPORT_CSV] = ",\"'=<script>&\"\"'|*[x]    \",",
        [AFZ_REPORT_JUNIT] = "=&lt;script&gt;&amp;&quot;&#39;|*[x]    "};
    start(0);
    afz_trial_record trial = {text, text, text, {.timing = {1, 1}}, text, NULL,
                              text, text, text, .fixed = text};
    snprintf(trial.result.detail, sizeof trial.result.detail, "%s", text);
    add(&trial, 1);
    afz_result_fail(&trial.result, AFZ_ERROR, "%s", text);
    add(&trial, 1);
    trial.known = text;
    add(&trial, 1);
    for (int format = 0; format < AFZ_REPORT_FORMATS; format++) {
        render(format);
        has(escaped[format]);
        cr_expect_null(strpbrk(report, "\x1B\x9B\xBF"));
        if (format == AFZ_REPORT_HTML || format == AFZ_REPORT_JUNIT) lacks("<script");
    }
}

Test(report, memory_does_not_grow_with_the_trials) {
    const afz_trial_record trial = {"k", "format=1 dtype=f16", .result = {AFZ_FAIL, AFZ_LIMIT}};
    start(0);
    add(&trial, 1000);
    const size_t before = mallinfo2().uordblks;
    add(&trial, 20000);
    cr_assert_lt(mallinfo2().uordblks, before + 20000);
    cr_assert_eq(afz_summary_judged(summary), 21000);
}

Test(report, a_full_disk_and_a_missing_run_are_errors) {
    afz_error error;
    cr_assert_null(afz_summary_read((const char *[]){"tests"}, 1, &error));
    cr_assert(strstr(error.text, "tests/results.jsonl: No such file"));
    start(1);
    char small[16];
    FILE *file = fmemopen(small, sizeof small, "w");
    cr_assert_not(afz_report_write(file, summary, AFZ_REPORT_TEXT, &error));
    fclose(file);
}
