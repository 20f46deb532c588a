/* The page as a whole: the verdict, and the order and size of the sections. */
#include "reports/html/page.h"

#include <stdlib.h>

#include "reports/html/plot.h"

enum { KB = 1000 };

static void put_probes(FILE *file, const afz_summary *summary, long end) {
    AFZ_EACH (afz_probe_summary, probe, summary->probes) {
        if (!afz_html_has_room(file, end)) continue;
        fprintf(file, "<h3 class=\"%s\">%s</h3><pre style=\"max-height:none\">",
                afz_html_tone(probe->failed ? AFZ_FAULTY : AFZ_CLEAN), afz_probe_title(probe));
        afz_probe_write(file, probe, 0, afz_put_markup_part);
        fputs("</pre>\n", file);
    }
}

/* A section may fill the page up to its `end`, so what one leaves goes to the next. */
static const struct section {
    const char *id, *title, *lead;
    void (*write)(FILE *file, const afz_summary *summary, long end);
    long end;
} sections[] = {
    {"probe", "Arithmetic", "As the probe measured it.", put_probes, 100L * KB},
    {"findings", "Findings", "", afz_html_findings, 1000L * KB},
    {"overview", "Kernels", "Errors here mix all formats and inputs.", afz_html_overview,
     1400L * KB},
    {"sweeps", "Against length", "Cases that differ only in a length, N.", afz_html_sweeps,
     1900L * KB},
    {"times", "Error against time", "A best trade is more precise than every faster kernel.",
     afz_html_times, 2400L * KB},
    {"formats", "Side by side",
     "Of the median case. Kernels may have had different cases; attnfuzz compare pairs them.",
     afz_html_formats, 2900L * KB},
    {"kernels", "Each kernel", "", afz_html_kernels, 4400L * KB},
};

static void put_counts(FILE *file, const afz_summary *summary) {
    static const char *const words[AFZ_VERDICTS] = {"passed", "failed", "declined", "inconclusive"};
    fprintf(file, "<div class=\"counts\"><p><b>%d</b>kernel%s</p>", summary->kernels.count,
            summary->kernels.count == 1 ? "" : "s");
    for (int verdict = 0; verdict < AFZ_VERDICTS; verdict++) {
        int64_t count = 0;
        AFZ_EACH (afz_kernel_summary, kernel, summary->kernels)
            count += kernel->total.all.verdicts[verdict];
        fprintf(file, "<p><b>%s</b>%s</p>", afz_html_count(count).text, words[verdict]);
    }
    fputs("</div>", file);
}

static void put_top(FILE *file, const afz_summary *summary) {
    const afz_phrase headline = afz_summary_headline(summary);
    const afz_standing sound = afz_summary_judged(summary) ? AFZ_CLEAN : AFZ_UNJUDGED;
    fprintf(file,
            "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
            "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
            "<link rel=\"icon\" href=\"data:,\">\n"
            "<title>attnfuzz: %s</title>\n<style>\n%s</style></head><body>\n"
            "<header><div><h1 class=\"%s\">%s</h1>\n",
            headline.text, afz_page_style,
            afz_html_tone(afz_summary_findings(summary) ? AFZ_FAULTY : sound), headline.text);
    AFZ_EACH (afz_counted, run, summary->runs) afz_html_between(file, "<p>", run->name, "</p>\n");
    AFZ_EACH (afz_counted, warning, summary->warnings)
        afz_html_between(file, "<p class=\"warning\">Warning: ", warning->name, "</p>\n");
    fputs("</div>", file);
    put_counts(file, summary);
    fputs("</header>\n", file);
    afz_plot_define_marks(file, summary->kernels.count);
}

static void put_section(FILE *file, const struct section *section, const char *body, long size,
                        bool cut) {
    fprintf(file, "<section id=\"%s\"><h2>%s <span>%s</span></h2>\n", section->id, section->title,
            section->lead);
    fwrite(body, 1, (size_t)size, file);
    if (cut)
        fputs("<p class=\"warning\">This section was cut short to keep the page small. "
              "<code>attnfuzz report --format csv</code> has the rest.</p>",
              file);
    fputs("</section>\n", file);
}

/* The sections are written to memory first, to learn their sizes and which of them are empty. */
void afz_html_write(FILE *file, const afz_summary *summary) {
    char *bodies = NULL;
    size_t size = 0;
    long starts[AFZ_COUNT(sections) + 1] = {0};
    FILE *memory = open_memstream(&bodies, &size);
    for (int i = 0; memory && i < AFZ_COUNT(sections); i++) {
        sections[i].write(memory, summary, sections[i].end);
        starts[i + 1] = ftell(memory);
    }
    const bool whole = memory && fclose(memory) == 0 && bodies;
    put_top(file, summary);
    if (!whole) fputs("<p class=\"warning\">Memory ran out while this page was made.</p>", file);
    fputs("<nav>", file);
    for (int i = 0; whole && i < AFZ_COUNT(sections); i++)
        if (starts[i + 1] > starts[i])
            fprintf(file, "<a href=\"#%s\">%s</a>", sections[i].id, sections[i].title);
    fputs("<a href=\"#guide\">How to read it</a></nav>\n", file);
    for (int i = 0; whole && i < AFZ_COUNT(sections); i++)
        if (starts[i + 1] > starts[i] || starts[i] >= sections[i].end)
            put_section(file, &sections[i], bodies + starts[i], starts[i + 1] - starts[i],
                        starts[i + 1] >= sections[i].end);
    fprintf(file, "%s</body></html>\n", afz_page_guide);
    free(bodies);
}
