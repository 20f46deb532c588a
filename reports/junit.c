/* The report for CI: a suite for each kernel, with a test for each finding and one for the rest. */
#include "reports/writers.h"

typedef struct counts {
    int tests, failures, errors, skipped;
} counts;

/* A kernel with nothing judged is skipped, unless that is true of the whole run. */
static void add_counts(counts *n, const afz_kernel_summary *kernel) {
    const bool unjudged = afz_kernel_standing(kernel) == AFZ_UNJUDGED;
    n->tests += kernel->findings.count + kernel->known.count + kernel->fixed.count + unjudged +
                (kernel->total.all.verdicts[AFZ_PASS] > 0);
    n->failures += kernel->findings.count;
    n->skipped += kernel->known.count + unjudged;
}

static void open_suite(FILE *file, const char *element, const char *name, counts n) {
    fprintf(file, "<%s name=\"", element);
    afz_put_markup(file, name);
    fprintf(file, "\" tests=\"%d\" failures=\"%d\" errors=\"%d\" skipped=\"%d\">\n", n.tests,
            n.failures, n.errors, n.skipped);
}

static void open_test(FILE *file, const char *suite, const char *prefix, const char *name) {
    fputs("  <testcase classname=\"", file);
    afz_put_markup(file, suite);
    fprintf(file, "\" name=\"%s", prefix);
    afz_put_markup(file, name);
    fputs("\">\n", file);
}

static void put_remark(void *file, const afz_kernel_summary *kernel, const afz_remark *remark) {
    const char *suite = afz_kernel_name(kernel);
    const char *element = remark->standing == AFZ_FAULTY ? "failure" : "skipped";
    if (remark->standing == AFZ_CLEAN) {
        open_test(file, suite, "fixed: ", remark->count ? remark->notes[0].text : "");
        fprintf(file, "    <system-out>%s</system-out>\n  </testcase>\n", remark->title.text);
        return;
    }
    open_test(file, suite, remark->standing == AFZ_EXCUSED ? "known: " : "",
              remark->finding ? remark->finding->signature : "cases");
    fprintf(file, "    <%s message=\"%s\"", element, remark->title.text);
    if (remark->standing == AFZ_FAULTY)
        fprintf(file, " type=\"%s\"", afz_kind_names[remark->finding->example.result.kind]);
    putc('>', file);
    for (const afz_note *note = remark->notes; note < remark->notes + remark->count; note++) {
        fprintf(file, "%-10s", note->label);
        afz_note_write(file, note, 10, afz_put_markup_part);
        putc('\n', file);
    }
    fprintf(file, "</%s>\n  </testcase>\n", element);
}

static void put_kernel(FILE *file, const afz_kernel_summary *kernel) {
    counts n = {0};
    add_counts(&n, kernel);
    open_suite(file, "testsuite", afz_kernel_name(kernel), n);
    if (kernel->total.all.verdicts[AFZ_PASS]) {
        open_test(file, afz_kernel_name(kernel), "", "cases");
        fprintf(file, "    <system-out>no fault found in %s</system-out>\n  </testcase>\n",
                afz_plural(kernel->total.all.verdicts[AFZ_PASS], "case").text);
    }
    afz_remarks_write(file, kernel, put_remark);
    fputs("</testsuite>\n", file);
}

static void put_probe(FILE *file, const afz_probe_summary *probe) {
    open_suite(file, "testsuite", "probe", (counts){.tests = 1, .failures = probe->failed});
    open_test(file, "probe", "", "arithmetic");
    fprintf(file, probe->failed ? "    <failure message=\"%s\">" : "    <system-out>%s\n",
            afz_probe_title(probe));
    afz_probe_write(file, probe, 0, afz_put_markup_part);
    fprintf(file, "</%s>\n  </testcase>\n</testsuite>\n", probe->failed ? "failure" : "system-out");
}

static void put_shortfall(FILE *file, const afz_summary *summary, counts own) {
    open_suite(file, "testsuite", "attnfuzz", own);
    open_test(file, "attnfuzz", "", "run");
    fprintf(file, "    <error message=\"%s\">",
            summary->lacks_shards ? "shards are lacking" : "nothing was judged");
    AFZ_EACH (afz_counted, warning, summary->warnings) {
        afz_put_markup(file, warning->name);
        putc('\n', file);
    }
    fputs("</error>\n  </testcase>\n</testsuite>\n", file);
}

void afz_junit_write(FILE *file, const afz_summary *summary) {
    const int falls_short = summary->lacks_shards || afz_summary_judged(summary) == 0;
    const counts own = {.tests = falls_short, .errors = falls_short};
    counts all = own;
    all.tests += summary->probes.count;
    all.failures += afz_probes_failed(summary);
    AFZ_EACH (afz_kernel_summary, kernel, summary->kernels) add_counts(&all, kernel);
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n", file);
    open_suite(file, "testsuites", "attnfuzz", all);
    AFZ_EACH (afz_kernel_summary, kernel, summary->kernels) put_kernel(file, kernel);
    AFZ_EACH (afz_probe_summary, probe, summary->probes) put_probe(file, probe);
    if (falls_short) put_shortfall(file, summary, own);
    fputs("</testsuites>\n", file);
}
