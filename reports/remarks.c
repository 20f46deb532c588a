#include "reports/remarks.h"

#include <inttypes.h>

static const char *const kind_phrases[AFZ_KINDS] = {
    [AFZ_NO_KIND] = "a failure",
    [AFZ_LIMIT] = "error over the limit",
    [AFZ_SPREAD] = "errors too large on average",
    [AFZ_NONFINITE] = "NaN or infinity",
    [AFZ_UNWRITTEN] = "output left unwritten",
    [AFZ_OVERWRITE] = "a write outside the output",
    [AFZ_STALE] = "use of stale memory",
    [AFZ_UNSTABLE] = "output that does not repeat",
    [AFZ_ERROR] = "a failed launch",
    [AFZ_CRASH] = "a crash",
    [AFZ_HANG] = "a hang",
};

static void note(afz_remark *remark, const char *label, const char *text, afz_note_style style) {
    if (text && *text) remark->notes[remark->count++] = (afz_note){label, text, style};
}

/* With enough digits to show the limit's first two, and the error's first. */
static afz_phrase element_of(const afz_witness *w) {
    const double error = fabs(w->got - w->exact);
    const double finest = fmin(w->limit / 10, error > 0 ? error : INFINITY);
    const int digits = (int)fmin(fmax(ceil(log10(fabs(w->exact) / finest)) + 1, 4), 9);
    return afz_phrase_of("%s is %.*g, should be %.*g +- %.2g (MPFR)%s", afz_witness_name(w).text,
                         digits, w->got, digits, w->exact, w->limit,
                         w->row_is_empty ? "; the row sees no key" : "");
}

/* The detail, less a first clause that only gives the element's value again. */
static const char *beyond_element(const char *detail, const char *element) {
    const char *value = strstr(element, "] is ");
    if (!value || strncmp(detail, element, (size_t)(value - element) + strlen("] is ")) != 0)
        return detail;
    const char *rest = strstr(detail, "; ");
    return rest ? rest + 2 : NULL;
}

static void describe(afz_remark *remark, const afz_example *example) {
    const afz_result *result = &example->result;
    if (result->witness.present) remark->element = element_of(&result->witness);
    if (example->earlier_calls) remark->calls = afz_plural(example->earlier_calls, "earlier call");
    if (result->map.over && result->map.elements > 1)
        remark->extent =
            afz_phrase_of("over the limit in %" PRId64 " of the %" PRId64 " elements of %s",
                          result->map.over, result->map.elements, result->map.tensor);
    note(remark, "known", example->known, AFZ_PROSE);
    note(remark, "case", afz_case_words(example->case_text), AFZ_PROSE);
    note(remark, "after", remark->calls.text, AFZ_PROSE);
    note(remark, "element", remark->element.text, AFZ_PROSE);
    note(remark, "extent", remark->extent.text, AFZ_PROSE);
    note(remark, "detail", beyond_element(result->detail, remark->element.text), AFZ_PROSE);
    note(remark, "cause", example->explanation, AFZ_PROSE);
    note(remark, "when", example->conditions, AFZ_PROSE);
    note(remark, "needs", example->needs, AFZ_PROSE);
    note(remark, "contract", example->contract, AFZ_PROSE);
    note(remark, "file", example->replay ? NULL : example->file, AFZ_CODE);
    note(remark, "replay", example->replay, AFZ_CODE);
    note(remark, "script", example->script, AFZ_CODE);
    note(remark, "traceback", example->traceback, AFZ_LISTING);
}

static void write_findings(void *state, const afz_kernel_summary *kernel, bool known,
                           afz_remark_writer *write) {
    AFZ_EACH (afz_finding, finding, known ? kernel->known : kernel->findings) {
        const afz_example *example = &finding->example;
        const char *one = finding->count > 1 ? "; one of them" : "";
        afz_remark remark = {.tag = known ? "KNOWN" : "FAIL",
                             .standing = known ? AFZ_EXCUSED : AFZ_FAULTY,
                             .title =
                                 afz_phrase_of("%s in %s%s", kind_phrases[example->result.kind],
                                               afz_plural(finding->count, "case").text,
                                               example->shrunk ? "; the smallest" : one),
                             .finding = finding};
        describe(&remark, example);
        write(state, kernel, &remark);
    }
}

static void write_unjudged(void *state, const afz_kernel_summary *kernel,
                           afz_remark_writer *write) {
    const afz_reason *commonest = NULL;
    AFZ_EACH (afz_reason, reason, kernel->declines)
        if (!commonest || reason->counted.count > commonest->counted.count) commonest = reason;
    afz_remark remark = {.tag = "NOTE",
                         .standing = AFZ_UNJUDGED,
                         .title = afz_phrase_of("nothing judged; %" PRId64 " declined, %" PRId64
                                                " inconclusive",
                                                kernel->total.all.verdicts[AFZ_DECLINED],
                                                afz_tally_cases(&kernel->total.all))};
    if (commonest) note(&remark, "declined", commonest->first, AFZ_PROSE);
    if (kernel->closest.case_text)
        note(&remark, "inconcl.", kernel->closest.result.detail, AFZ_PROSE);
    write(state, kernel, &remark);
}

void afz_remarks_write(void *state, const afz_kernel_summary *kernel, afz_remark_writer *write) {
    write_findings(state, kernel, false, write);
    write_findings(state, kernel, true, write);
    AFZ_EACH (afz_counted, reason, kernel->fixed) {
        afz_remark remark = {.tag = "FIXED",
                             .standing = AFZ_CLEAN,
                             .title = {"a known finding did not fail in this run"}};
        note(&remark, "known", reason->name, AFZ_PROSE);
        write(state, kernel, &remark);
    }
    if (afz_kernel_standing(kernel) == AFZ_UNJUDGED) write_unjudged(state, kernel, write);
}

void afz_closest_write(void *state, const afz_kernel_summary *kernel, afz_remark_writer *write) {
    if (!kernel->closest.case_text) return;
    afz_remark remark = {.tag = kernel->closest.result.verdict == AFZ_PASS ? "PASS" : "NOTE",
                         .standing = AFZ_CLEAN,
                         .title = {"the element nearest to its limit"}};
    describe(&remark, &kernel->closest);
    write(state, kernel, &remark);
}

void afz_note_write(FILE *file, const afz_note *note, int indent,
                    void (*put)(FILE *file, const char *text, size_t length)) {
    for (const char *line = note->text; *line;) {
        const size_t length = strcspn(line, note->style == AFZ_LISTING ? "\r\n" : "");
        put(file, line, length);
        line += length + strspn(line + length, "\r\n");
        if (*line) fprintf(file, "\n%*s", indent, "");
    }
}
