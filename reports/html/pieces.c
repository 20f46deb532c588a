#include <inttypes.h>
#include <limits.h>

#include "core/keys.h"
#include "core/words.h"
#include "reports/html/page.h"
#include "reports/html/plot.h"

void afz_html_between(FILE *file, const char *before, const char *text, const char *after) {
    fputs(before, file);
    afz_put_markup(file, text);
    fputs(after, file);
}

void afz_html_figure(FILE *file, afz_phrase figure) {
    const char *at = figure.text;
    if (at[0] == '<' && at[1] == '=') {
        fputs("≤", file);
        at += 2;
    }
    for (; *at; at++) {
        const bool is_exponent = at[0] == 'e' && at[1] && strchr("+-", at[1]);
        if (*at == '-')
            fputs(at[1] ? "−" : "–", file);
        else if (*at == '^')
            fputs("<sup>", file);
        else if (at[0] == 'u' && at[1] == 's')
            fputs("µ", file);
        else
            afz_put_markup_part(file, at, 1);
        if (is_exponent) fputs(at[1] == '-' ? "−" : "", file);
        if (is_exponent) at += 1 + (at[2] == '0');
    }
    if (strchr(figure.text, '^')) fputs("</sup>", file);
}

void afz_html_cell(FILE *file, afz_phrase figure) {
    fputs("<td>", file);
    afz_html_figure(file, figure);
}

void afz_html_table(FILE *file, const char *style, const char *heads) {
    fprintf(file, "<div class=\"scroll\"><table class=\"%s\"><thead><tr>", style);
    for (const char *head = heads; *head; head += strcspn(head, "|") + 1) {
        const bool left = *head == '<';
        fputs(left ? "<th class=\"left\">" : "<th>", file);
        afz_put_markup_part(file, head + left, strcspn(head + left, "|"));
    }
    fputs("<tbody>\n", file);
}

void afz_html_table_end(FILE *file) {
    fputs("</table></div>\n", file);
}

void afz_html_gauge(FILE *file, double share, bool wrong) {
    fprintf(file, "<td class=\"gauge%s\"><i style=\"--w:%.0f%%\"></i>", wrong ? " over" : "",
            100 * fmin(fmax(share, 0), 1));
}

void afz_html_worst(FILE *file, const afz_tally *tally) {
    fputs(tally->worst > 1 ? "<td class=\"over\">" : "<td>", file);
    afz_html_figure(file, afz_verdict_cells(tally).at[AFZ_WORST_CELL]);
    afz_html_gauge(file, tally->worst, tally->worst > 1);
}

const char *afz_html_tone(afz_standing standing) {
    static const char *const tones[] = {[AFZ_CLEAN] = "clean",
                                        [AFZ_FAULTY] = "faulty",
                                        [AFZ_EXCUSED] = "excused",
                                        [AFZ_UNJUDGED] = "unjudged"};
    return tones[standing];
}

void afz_html_badge(FILE *file, const afz_kernel_summary *kernel) {
    fprintf(file, "<span class=\"badge %s\">%s</span>", afz_html_tone(afz_kernel_standing(kernel)),
            afz_kernel_verdict(kernel).text);
}

void afz_html_kernel_head(FILE *file, const afz_kernel_summary *kernel) {
    fputs("<tr><th>", file);
    afz_plot_key(file, kernel);
    afz_put_markup(file, afz_kernel_name(kernel));
    if (afz_kernel_is_wrong(kernel)) fputs(" <b class=\"wrong\">wrong</b>", file);
}

afz_phrase afz_html_count(int64_t count) {
    const afz_phrase digits = afz_phrase_of("%" PRId64, count);
    afz_phrase grouped = {""};
    for (const char *at = digits.text; *at; at++)
        afz_append(grouped.text, sizeof grouped.text, "%s%c",
                   at > digits.text && strlen(at) % 3 == 0 ? "," : "", *at);
    return grouped;
}

static bool ranks_before(const afz_list *list, int a, int b, double (*key)(const void *item)) {
    const double lead = key(list->items[a]) - key(list->items[b]);
    return lead > 0 ||
           (lead == 0 && strcmp(*(char **)list->items[a], *(char **)list->items[b]) < 0);
}

int afz_html_next(const afz_list *list, int previous, double (*key)(const void *item)) {
    int next = -1;
    for (int i = 0; i < list->count; i++)
        if ((previous < 0 || ranks_before(list, previous, i, key)) &&
            (next < 0 || ranks_before(list, i, next, key)))
            next = i;
    return next;
}

double afz_html_family_rank(const void *named) {
    const int place = afz_name_find(AFZ_KEY(values)->names, *(const char *const *)named);
    return place < 0 ? -INT_MAX : -place;
}

double afz_html_count_rank(const void *counted) {
    return (double)((const afz_counted *)counted)->count;
}
