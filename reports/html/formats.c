/* The kernels side by side, one format at a time. */
#include "reports/html/page.h"
#include "reports/html/plot.h"

enum { OPEN_FORMATS = 2 };
#define NOTABLE_FACTOR 1.2

/* The kernels that ran one format. */
typedef struct field {
    const afz_kernel_summary *kernels[AFZ_MAX_GROUPED_KERNELS];
    const afz_account *accounts[AFZ_MAX_GROUPED_KERNELS];
    int count;
    afz_list families; /* of column */
} field;

typedef struct column {
    char *name;
    afz_digest errors; /* of each kernel that has any */
} column;

static void column_release(void *item) {
    afz_digest_free(&((column *)item)->errors);
}

static bool gather(field *f, const afz_summary *summary, const char *format) {
    AFZ_EACH (afz_kernel_summary, kernel, summary->kernels) {
        const afz_account *account = afz_list_find(&kernel->formats, format);
        if (!account) continue;
        f->kernels[f->count] = kernel;
        f->accounts[f->count++] = account;
        AFZ_EACH (afz_tally, family, account->groups[AFZ_BY_FAMILY]) {
            column *c = afz_list_item(&f->families, family->name, sizeof *c, AFZ_MAX_GROUPS);
            if (!c || !afz_digest_add(&c->errors,
                                      afz_digest_round(afz_tally_median(family, AFZ_RELATIVE))))
                return false;
        }
    }
    return true;
}

/* With an even count, the lower of the two in the middle: so of two kernels, the better. */
static double usual_error(const column *c) {
    const int64_t last = c->errors.total - 1;
    return afz_digest_quantile(&c->errors, last > 0 ? floor((double)last / 2) / (double)last : 0);
}

static void put_error(FILE *file, const afz_tally *family, double usual) {
    const double error = family ? afz_tally_median(family, AFZ_RELATIVE) : NAN;
    const double factor = usual > 0 && error > 0 ? error / usual : 1;
    const bool notable = factor >= NOTABLE_FACTOR || factor <= 1 / NOTABLE_FACTOR;
    fputs(!notable     ? "<td>"
          : factor < 1 ? "<td class=\"less\">"
          : factor < 4 ? "<td class=\"more\">"
                       : "<td class=\"most\">",
          file);
    afz_html_figure(file, error > 0 ? afz_phrase_of("%.1e", error) : afz_error_words(error));
    if (!notable) return;
    fputs("<small>×", file);
    afz_html_figure(file, afz_phrase_of(factor < 9.95  ? "%.2g"
                                        : factor < 1e4 ? "%.0f"
                                                       : "%.0e",
                                        factor));
    fputs("</small>", file);
}

static void put_families(FILE *file, const field *f) {
    if (!f->families.count) return;
    char heads[AFZ_MAX_GROUPS * 32] = "kernel|";
    for (int at = -1; (at = afz_html_next(&f->families, at, afz_html_family_rank)) >= 0;)
        afz_append(heads, sizeof heads, "%s|", ((const column *)f->families.items[at])->name);
    fputs("<h4>Relative RMS error by input family <span>× is against the middle kernel</span></h4>",
          file);
    afz_html_table(file, "legend heat", heads);
    for (int k = 0; k < f->count; k++) {
        afz_html_kernel_head(file, f->kernels[k]);
        for (int at = -1; (at = afz_html_next(&f->families, at, afz_html_family_rank)) >= 0;) {
            const column *c = f->families.items[at];
            put_error(file, afz_list_find(&f->accounts[k]->groups[AFZ_BY_FAMILY], c->name),
                      usual_error(c));
        }
        putc('\n', file);
    }
    afz_html_table_end(file);
}

static void put_field(FILE *file, const field *f) {
    put_families(file, f);
    fputs("<div class=\"charts\">", file);
    afz_plot_accounts(file, f->kernels, f->accounts, f->count);
    fputs("</div>", file);
}

void afz_html_formats(FILE *file, const afz_summary *summary, long end) {
    int shown = 0;
    for (int at = -1; (at = afz_html_next(&summary->formats, at, afz_html_count_rank)) >= 0;) {
        const afz_counted *format = summary->formats.items[at];
        field f = {.count = 0};
        if (afz_html_has_room(file, end) && gather(&f, summary, format->name) && f.count > 1) {
            afz_html_between(
                file, shown++ < OPEN_FORMATS ? "<details open><summary>" : "<details><summary>",
                format->name, "");
            fprintf(file, " <span>%d kernels</span></summary>", f.count);
            put_field(file, &f);
            fputs("</details>\n", file);
        }
        afz_list_free(&f.families, column_release);
    }
}
