#include "reports/words.h"

#include <inttypes.h>
#include <stdarg.h>

const afz_cells afz_verdict_heads = {
    {{"cases"}, {"declined"}, {"inconcl."}, {"worst/limit"}, {"spread"}}};
const afz_cells afz_error_heads = {{{"median"}, {"99%"}, {"largest"}, {"bias"}, {"rel. RMS"}}};
const afz_percentile afz_percentiles[AFZ_PERCENTILES] = {{"p50", 0.5},       {"p90", 0.9},
                                                         {"p99", 0.99},      {"p99.9", 0.999},
                                                         {"p99.99", 0.9999}, {"largest", 1}};
const afz_cells afz_timing_heads = {{{"median"}, {"noise"}, {"samples"}, {"TFLOP/s"}, {"TB/s"}}};

afz_phrase afz_phrase_of(const char *format, ...) {
    afz_phrase phrase;
    va_list args;
    va_start(args, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, args);
    va_end(args);
    return phrase;
}

afz_phrase afz_plural(int64_t count, const char *noun) {
    return afz_phrase_of("%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

/* A user's text may have been cut inside a character. */
static afz_phrase whole_characters(afz_phrase phrase) {
    size_t end = strlen(phrase.text);
    if (end < sizeof phrase.text - 1) return phrase;
    while (end > 0 && (unsigned char)phrase.text[end - 1] > 0x7F) phrase.text[--end] = '\0';
    return phrase;
}

static afz_phrase labelled(const char *label, const char *text) {
    return afz_phrase_of("%s%s", text ? label : "", text ? text : "");
}

afz_phrase afz_run_words(const afz_run_record *run) {
    return whole_characters(afz_phrase_of(
        "attnfuzz%s, %s%s%s, seed %" PRIu64 "%s", labelled(" ", run->version).text,
        run->gpu ? run->gpu : "CPU", labelled(", driver ", run->driver).text,
        labelled(", MPFR ", run->mpfr).text, run->seed, labelled(", arch=", run->arch).text));
}

afz_phrase afz_torn_words(const char *run) {
    return whole_characters(afz_phrase_of("a last line that was cut short is left out of %s", run));
}

afz_phrase afz_bin_bound(int bin, int bin_of_one) {
    if (bin < 0) return afz_phrase_of("-");
    const int power = bin - bin_of_one;
    if (bin == AFZ_BINS - 1) return afz_phrase_of(">2^%d", power - 1);
    if (power > 10 || power < -10) return afz_phrase_of("<=2^%d", power);
    return power < 0 ? afz_phrase_of("<=1/%d", 1 << -power) : afz_phrase_of("<=%d", 1 << power);
}

/* A ratio that is over 1 never reads as 1.00. */
afz_phrase afz_ratio_words(double x, bool measured) {
    if (!measured && x == 0) return afz_phrase_of("-");
    return afz_phrase_of(x < 1000 ? "%.2f" : "%.0e", x > 1 ? fmax(x, 1.01) : x);
}

/* Three digits, or as many as the whole part has. */
static afz_phrase figure(double x) {
    return afz_phrase_of(x >= 999.5 && x < 1e6 ? "%.0f" : x < 0.01 ? "%.2g" : "%.3g", x);
}

afz_phrase afz_error_words(double error) {
    return afz_phrase_of(isnan(error) ? "-" : error == 0 ? "0" : "%.2e", error);
}

afz_phrase afz_bias_words(double ulps) {
    if (fabs(ulps) < 0.005) return (afz_phrase){"0.00"};
    return afz_phrase_of(isnan(ulps) ? "-" : fabs(ulps) < 1000 ? "%+.2f" : "%+.0e", ulps);
}

afz_phrase afz_time_words(double us) {
    if (isnan(us)) return (afz_phrase){"-"};
    const double shown = us < 1e3 ? us : us < 1e6 ? us / 1e3 : us / 1e6;
    return afz_phrase_of("%s %s", figure(shown).text, us < 1e3 ? "us" : us < 1e6 ? "ms" : "s");
}

afz_phrase afz_gradient_words(const afz_account *account) {
    afz_phrase all = {""};
    for (int g = AFZ_IN_DQ; g < AFZ_GRADIENTS; g++)
        if (account->gradient_worst[g] > 0)
            afz_append(all.text, sizeof all.text, "%s%s %s", *all.text ? ", " : "",
                       afz_gradient_names[g],
                       afz_ratio_words(account->gradient_worst[g], true).text);
    return all;
}

afz_cells afz_verdict_cells(const afz_tally *tally) {
    return (afz_cells){{afz_phrase_of("%" PRId64, afz_tally_cases(tally)),
                        afz_phrase_of("%" PRId64, tally->verdicts[AFZ_DECLINED]),
                        afz_phrase_of("%" PRId64, tally->verdicts[AFZ_INCONCLUSIVE]),
                        afz_ratio_words(tally->worst, afz_bins_total(tally->errors.ratios) > 0),
                        afz_ratio_words(tally->spread, false)}};
}

afz_cells afz_error_cells(const afz_tally *tally) {
    static const double shares[] = {0.5, 0.99, 1};
    afz_cells cells;
    for (int i = 0; i < AFZ_COUNT(shares); i++)
        cells.at[i] =
            afz_bin_bound(afz_bins_quantile(tally->errors.ulps, shares[i]), AFZ_ULP_BIN_OF_ONE);
    cells.at[3] = afz_bias_words(afz_tally_median(tally, AFZ_BIAS_ULPS));
    cells.at[4] = afz_error_words(afz_tally_median(tally, AFZ_RELATIVE));
    return cells;
}

afz_cells afz_timing_cells(const afz_timing *timing) {
    const double us = timing->median_us;
    return (afz_cells){{afz_time_words(us), afz_phrase_of("%.1f%%", 100 * timing->noise),
                        afz_phrase_of("%" PRId64, timing->samples),
                        figure(timing->flops * 1e-6 / us), figure(timing->bytes * 1e-6 / us)}};
}

afz_phrase afz_timing_marks(const afz_timed *timed) {
    const char *const marks[] = {timed->backward ? "backward" : NULL,
                                 afz_kernel_is_wrong(timed->kernel) ? "fails elsewhere" : NULL,
                                 timed->inconclusive ? "inconclusive" : NULL,
                                 timed->timing.cold ? NULL : "warm",
                                 timed->timing.graph ? NULL : "no graph"};
    afz_phrase all = {""};
    for (int i = 0; i < AFZ_COUNT(marks); i++)
        if (marks[i])
            afz_append(all.text, sizeof all.text, "%s%s", *all.text ? ", " : "", marks[i]);
    return all;
}

afz_standing afz_kernel_standing(const afz_kernel_summary *kernel) {
    if (kernel->findings.count) return AFZ_FAULTY;
    if (kernel->known.count) return AFZ_EXCUSED;
    return afz_tally_judged(&kernel->total.all) ? AFZ_CLEAN : AFZ_UNJUDGED;
}

afz_phrase afz_kernel_verdict(const afz_kernel_summary *kernel) {
    switch (afz_kernel_standing(kernel)) {
    case AFZ_FAULTY:
        return afz_phrase_of("FAIL (%s)", afz_plural(kernel->findings.count, "finding").text);
    case AFZ_EXCUSED: return afz_plural(kernel->known.count, "known finding");
    case AFZ_UNJUDGED: return afz_phrase_of("nothing judged");
    default: return afz_phrase_of("no fault found");
    }
}

afz_phrase afz_summary_headline(const afz_summary *summary) {
    const int64_t judged = afz_summary_judged(summary);
    const int64_t findings = afz_summary_findings(summary);
    if (!judged) return afz_phrase_of("Nothing was judged");
    bool any_known = false;
    AFZ_EACH (afz_kernel_summary, kernel, summary->kernels) any_known |= kernel->known.count > 0;
    const afz_phrase none = afz_phrase_of("No %sfault found", any_known ? "new " : "");
    const afz_phrase found = findings ? afz_plural(findings, "finding") : none;
    return afz_phrase_of("%s in %s", found.text, afz_plural(judged, "judged case").text);
}
