/* What was found: failures first, then known findings and other remarks. */
#include "reports/html/page.h"

/* A shrunk case is often too small to show a pattern, and then a larger one's map is drawn. */
static void put_place(FILE *file, const afz_finding *finding) {
    const afz_example *shown = finding->widest.case_text ? &finding->widest : &finding->example;
    if (!shown->result.map.elements) return;
    fputs("<h4>Where it lies", file);
    if (shown != &finding->example)
        afz_html_between(file, " <span>in a larger case that fails alike: <span class=\"case\">",
                         afz_case_words(shown->case_text), "</span></span>");
    fputs("</h4>", file);
    afz_html_map(file, &shown->result);
}

void afz_html_remark(FILE *file, const afz_kernel_summary *kernel, const afz_remark *remark) {
    static const char *const opening[] = {"", "<code>", "<pre>"};
    static const char *const closing[] = {"", "</code>", "</pre>"};
    fprintf(file, "<article class=\"remark %s\"><h3><span class=\"badge\">%s</span> ",
            afz_html_tone(remark->standing), remark->tag);
    afz_put_markup(file, afz_kernel_name(kernel));
    fprintf(file, "<span>: %s</span></h3><dl>\n", remark->title.text);
    for (const afz_note *note = remark->notes; note < remark->notes + remark->count; note++) {
        fprintf(file, "<dt>%s<dd class=\"%s\">%s", note->label, note->label, opening[note->style]);
        afz_note_write(file, note, 0, afz_put_markup_part);
        fprintf(file, "%s\n", closing[note->style]);
    }
    fputs("</dl>", file);
    if (remark->finding) put_place(file, remark->finding);
    fputs("</article>\n", file);
}

typedef struct round_of_remarks {
    FILE *file;
    long end;
    bool failures;
} round_of_remarks;

static void put_if_due(void *state, const afz_kernel_summary *kernel, const afz_remark *remark) {
    const round_of_remarks *round = state;
    if ((remark->standing == AFZ_FAULTY) == round->failures &&
        afz_html_has_room(round->file, round->end))
        afz_html_remark(round->file, kernel, remark);
}

void afz_html_findings(FILE *file, const afz_summary *summary, long end) {
    for (int i = 0; i < 2; i++)
        AFZ_EACH (afz_kernel_summary, kernel, summary->kernels)
            afz_remarks_write(&(round_of_remarks){file, end, i == 0}, kernel, put_if_due);
}
