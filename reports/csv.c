/* The report for a spreadsheet: one table, whose first column says what each row is. */
#include <inttypes.h>

#include "reports/writers.h"

static const char heads[] = "row,kernel,name,verdict,"
                            "cases,declined,inconclusive,failed,worst,spread,"
                            "median_ulps,p99_ulps,largest_ulps,bias_ulps,relative_rms,"
                            "median_us,noise,samples,tflops,tbps,graph,cold,case,replay,"
                            "format,rms,p90_ulps,p99.9_ulps,p99.99_ulps,"
                            "explanation,conditions,script,traceback\n";
enum { TALLY_COLUMNS = 11, TIMING_COLUMNS = 7, LATER_TALLY_COLUMNS = 4 };

static void put_text(FILE *file, const char *text) {
    putc(',', file);
    if (text) afz_put_csv(file, text);
}

static void put_numbers(FILE *file, const double *numbers, int count) {
    for (int i = 0; i < count; i++) {
        putc(',', file);
        if (numbers && !isnan(numbers[i]))
            fprintf(file, numbers[i] == floor(numbers[i]) ? "%.15g" : "%.7g", numbers[i]);
    }
}

/* Any but `what` may be NULL. */
typedef struct row {
    const char *what, *name, *verdict;
    const double *tally, *timing;
    const char *case_text, *format;
    const afz_example *example;
} row;

static void put_row(FILE *file, const afz_kernel_summary *kernel, row r) {
    static const afz_example none;
    const afz_example *e = r.example ? r.example : &none;
    fputs(r.what, file);
    put_text(file, afz_kernel_name(kernel));
    put_text(file, r.name);
    put_text(file, r.verdict);
    put_numbers(file, r.tally, TALLY_COLUMNS);
    put_numbers(file, r.timing, TIMING_COLUMNS);
    put_text(file, r.case_text);
    put_text(file, e->replay);
    put_text(file, r.format);
    put_numbers(file, r.tally ? r.tally + TALLY_COLUMNS : NULL, LATER_TALLY_COLUMNS);
    const char *const texts[] = {e->explanation, e->conditions, e->script, e->traceback};
    for (int i = 0; i < AFZ_COUNT(texts); i++) put_text(file, texts[i]);
    putc('\n', file);
}

static double ulps_at(const afz_errors *errors, double share) {
    const int bin = afz_bins_quantile(errors->ulps, share);
    return bin < 0 ? NAN : bin == AFZ_BINS - 1 ? INFINITY : ldexp(1, bin - AFZ_ULP_BIN_OF_ONE);
}

static void put_tally(FILE *file, const afz_kernel_summary *kernel, row r, const afz_tally *t) {
    const double numbers[TALLY_COLUMNS + LATER_TALLY_COLUMNS] = {
        (double)afz_tally_cases(t),
        (double)t->verdicts[AFZ_DECLINED],
        (double)t->verdicts[AFZ_INCONCLUSIVE],
        (double)t->verdicts[AFZ_FAIL],
        t->worst,
        t->spread,
        ulps_at(&t->errors, 0.5),
        ulps_at(&t->errors, 0.99),
        ulps_at(&t->errors, 1),
        afz_tally_median(t, AFZ_BIAS_ULPS),
        afz_tally_median(t, AFZ_RELATIVE),
        afz_tally_median(t, AFZ_RMS),
        ulps_at(&t->errors, 0.9),
        ulps_at(&t->errors, 0.999),
        ulps_at(&t->errors, 0.9999)};
    r.tally = numbers;
    put_row(file, kernel, r);
}

static void put_timed(FILE *file, const char *case_text, const afz_timed *timed) {
    const afz_timing *t = &timed->timing;
    const double numbers[TIMING_COLUMNS] = {t->median_us,
                                            t->noise,
                                            (double)t->samples,
                                            t->flops * 1e-6 / t->median_us,
                                            t->bytes * 1e-6 / t->median_us,
                                            t->graph,
                                            t->cold};
    const char *verdict = afz_verdict_names[timed->inconclusive ? AFZ_INCONCLUSIVE : AFZ_PASS];
    put_row(file, timed->kernel,
            (row){timed->backward ? "backward_timing" : "timing", .verdict = verdict,
                  .timing = numbers, .case_text = case_text});
}

static void put_findings(FILE *file, const afz_kernel_summary *kernel, const char *what,
                         const afz_list *findings) {
    AFZ_EACH (afz_finding, finding, *findings) {
        const afz_example *e = &finding->example;
        afz_tally tally = {.verdicts[AFZ_FAIL] = finding->count,
                           .worst = e->result.worst,
                           .spread = e->result.spread};
        put_tally(file, kernel,
                  (row){what, finding->signature, afz_kind_names[e->result.kind],
                        .case_text = e->case_text, .example = e},
                  &tally);
    }
}

static void put_format(FILE *file, const afz_kernel_summary *kernel, const afz_account *account) {
    static const char *const groupings[AFZ_GROUPINGS] = {"values", "keys", "head_size"};
    const char *format = account->all.name;
    put_tally(file, kernel, (row){"dtype", format, .format = format}, &account->all);
    if (afz_tally_cases(&account->gradients))
        put_tally(file, kernel, (row){"gradients", format, .format = format}, &account->gradients);
    for (int by = 0; by < AFZ_GROUPINGS; by++)
        AFZ_EACH (afz_tally, group, account->groups[by])
            put_tally(file, kernel, (row){groupings[by], group->name, .format = format}, group);
}

void afz_csv_write(FILE *file, const afz_summary *summary) {
    fputs(heads, file);
    AFZ_EACH (afz_kernel_summary, kernel, summary->kernels) {
        const afz_phrase verdict = afz_kernel_verdict(kernel);
        put_tally(file, kernel, (row){"kernel", .verdict = verdict.text}, &kernel->total.all);
        AFZ_EACH (afz_account, format, kernel->formats) put_format(file, kernel, format);
        put_findings(file, kernel, "finding", &kernel->findings);
        put_findings(file, kernel, "known", &kernel->known);
        AFZ_EACH (afz_counted, reason, kernel->fixed)
            put_row(file, kernel, (row){"fixed", .name = reason->name});
    }
    AFZ_EACH (afz_timed_case, c, summary->timed)
        for (int i = 0; i < c->count; i++) put_timed(file, c->case_text, &c->rows[i]);
}
