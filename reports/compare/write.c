/* A comparison, for a terminal. */
#include <inttypes.h>

#include "reports/compare/comparison.h"
#include "reports/flow.h"

enum { LABEL = 18, INDENT = 6 };

static const char *const measure_names[AFZ_MEASURES] = {"RMS error", "bias", "gradient error",
                                                        "time", "backward time"};

static afz_phrase level(double value, afz_measure measure) {
    if (measure == AFZ_OF_BIAS) return afz_bias_words(value);
    if (afz_is_time(measure)) return afz_time_words(exp(value));
    return afz_error_words(value > AFZ_LOG_OF_NO_ERROR ? exp(value) : 0);
}

static afz_phrase step(double by, afz_measure measure) {
    if (measure == AFZ_OF_BIAS)
        return afz_phrase_of(fabs(by) < 10 ? "%+.3f" : fabs(by) < 1e5 ? "%+.0f" : "%+.0e", by);
    const double factor = exp(by);
    if (factor < 2) return afz_phrase_of("%+.1f%%", 100 * expm1(by));
    return afz_phrase_of(factor < 1000 ? "x%.3g" : "x%.0e", factor);
}

static afz_phrase interval(const afz_estimate *by, afz_measure measure) {
    if (isinf(by->low)) return (afz_phrase){""};
    return afz_phrase_of(" %s..%s", step(by->low, measure).text, step(by->high, measure).text);
}

/* A part that is named may be worse, though not by enough to count alone. */
static const char *verdict(const afz_change *c, bool counts) {
    static const char *const words[] = {"same", "unclear", "better", "WORSE"};
    if (c->trend == AFZ_WORSE && !counts) return "slower";
    return c->trend != AFZ_WORSE && (*c->part || c->case_text) ? "" : words[c->trend];
}

static void print_change(FILE *file, const char *indent, const char *label, const afz_change *c,
                         afz_measure measure, bool counts) {
    const int width = fprintf(file, "%s%s", indent, label);
    if (width > LABEL + 1) putc('\n', file);
    const int cases_width = width > LABEL + 1 ? LABEL + 7 : LABEL + 7 - width;
    afz_phrase row = afz_phrase_of("%*" PRId64 "%10s%10s%8s %-19s%s", cases_width, c->cases,
                                   level(c->before, measure).text, level(c->after, measure).text,
                                   step(c->by.middle, measure).text, interval(&c->by, measure).text,
                                   verdict(c, counts));
    int length = (int)strlen(row.text);
    while (row.text[length - 1] == ' ') length--;
    fprintf(file, "%.*s\n", length, row.text);
}

static void print_case(FILE *file, const char *case_text) {
    afz_flow(file, afz_case_words(case_text), fprintf(file, "%*s", INDENT, ""), INDENT);
    putc('\n', file);
}

static void print_measure(FILE *file, const afz_changes *changes, afz_measure measure,
                          bool counts) {
    if (!changes->whole.cases) return;
    print_change(file, "  ", measure_names[measure], &changes->whole, measure, counts);
    for (const afz_change *c = changes->places; c < changes->places + AFZ_PLACES && c->cases; c++)
        print_change(file, "    ", c->part, c, measure, counts);
    if (!changes->extreme.cases || !afz_changes_are_worse(changes)) return;
    print_change(file, "    ", "most of all", &changes->extreme, measure, counts);
    print_case(file, changes->extreme.case_text);
}

static void print_pair(FILE *file, const afz_comparison *c, const afz_pair *pair) {
    putc('\n', file);
    if (strcmp(pair->before->name, pair->after->name) != 0) {
        afz_put_plain(file, pair->before->name, strlen(pair->before->name));
        fputs(" -> ", file);
    }
    afz_put_plain(file, pair->after->name, strlen(pair->after->name));
    fprintf(file, ": %s in common\n", afz_plural(pair->common, "case").text);
    if (pair->broken) {
        fprintf(file, "  FAILS %s that it did not fail before; the first:\n",
                afz_plural(pair->broken, "case").text);
        print_case(file, pair->first_broken->case_text);
    }
    if (pair->mended)
        fprintf(file, "  passes %s that failed before\n", afz_plural(pair->mended, "case").text);
    if (pair->dropped)
        fprintf(file, "  declines %s that ran before\n", afz_plural(pair->dropped, "case").text);
    if (pair->common)
        fprintf(file, "%*s%10s%10s%8s  %s\n", LABEL + 7, "cases", "old", "new", "change",
                "interval");
    for (int measure = 0; measure < AFZ_MEASURES; measure++)
        print_measure(file, &pair->of[measure], measure, afz_comparison_counts(c, measure));
}

static void print_unpaired(FILE *file, const afz_comparison *c, const afz_side *side) {
    AFZ_EACH (afz_side_kernel, kernel, side->kernels) {
        bool paired = false;
        for (int i = 0; i < c->count; i++)
            paired |= c->pairs[i].before == kernel || c->pairs[i].after == kernel;
        if (paired) continue;
        afz_flow(file, kernel->name,
                 fprintf(file, "only in the %s run: ", side == &c->after ? "new" : "old"), 0);
        putc('\n', file);
    }
}

static void print_side(FILE *file, const char *label, const afz_side *side) {
    const int indent = fprintf(file, "%s  ", label);
    afz_put_plain(file, side->path, strlen(side->path));
    fprintf(file, "\n%*s", indent, "");
    afz_flow(file, side->machine.text, indent, indent);
    putc('\n', file);
}

static void print_rules(FILE *file, const afz_comparison *c, bool timed) {
    const double *margins = c->rules.margins;
    char text[600] = "";
    afz_append(text, sizeof text,
               "All intervals hold together with a chance of %g%%. A change counts if its whole "
               "interval is past the margin:",
               100 * (1 - AFZ_COMPARISON_CHANCE));
    if (!isnan(margins[AFZ_OF_ERROR]))
        afz_append(text, sizeof text, " %g%% of error, %g ulp of bias%s",
                   100 * expm1(margins[AFZ_OF_ERROR]), margins[AFZ_OF_BIAS], timed ? "," : "");
    if (timed) afz_append(text, sizeof text, " %g%% of time", 100 * expm1(margins[AFZ_OF_TIME]));
    afz_append(text, sizeof text, "; %d times that in a part other than a format.",
               AFZ_PART_MARGINS);
    if (timed && !c->same_card)
        afz_append(text, sizeof text,
                   " The runs were not made on the same kind of card, so times do not count.");
    putc('\n', file);
    afz_flow(file, text, 0, 0);
    putc('\n', file);
}

static void print_conclusion(FILE *file, const afz_comparison *c) {
    char text[200] = "";
    bool broken = false;
    bool unclear = false;
    for (int measure = 0; measure < AFZ_MEASURES; measure++) {
        bool blamed = false;
        for (const afz_pair *pair = c->pairs; pair < c->pairs + c->count; pair++) {
            blamed |= afz_comparison_blames(c, pair, measure);
            broken |= pair->broken > 0;
            unclear |= pair->of[measure].whole.trend == AFZ_UNCLEAR;
        }
        if (blamed) afz_append(text, sizeof text, ", %s", measure_names[measure]);
    }
    if (broken) afz_append(text, sizeof text, ", new failures");
    if (*text)
        fprintf(file, "\nREGRESSION:%s\n", text + 1);
    else
        fprintf(file, "\nno regression found%s\n",
                unclear ? "; more cases would settle what is unclear" : "");
}

void afz_comparison_write(FILE *file, const afz_comparison *comparison) {
    const afz_comparison *c = comparison;
    bool timed = isnan(c->rules.margins[AFZ_OF_ERROR]);
    print_side(file, "old", &c->before);
    print_side(file, "new", &c->after);
    if (c->by_name) print_unpaired(file, c, &c->before);
    if (c->by_name) print_unpaired(file, c, &c->after);
    for (const afz_pair *pair = c->pairs; pair < c->pairs + c->count; pair++) {
        print_pair(file, c, pair);
        timed |= afz_pair_is_timed(pair);
    }
    print_rules(file, c, timed);
    print_conclusion(file, c);
}

void afz_comparison_warn(FILE *file, const afz_comparison *comparison) {
    for (int i = 0; i < 2; i++) {
        const afz_side *side = i ? &comparison->after : &comparison->before;
        if (side->torn) afz_warning_write(file, afz_torn_words(side->path).text);
    }
}
