#include "reports/report.h"
#include "cli/cli.h"
#include "core/words.h"

static int report(const afz_options *options) {
    const char *names[AFZ_REPORT_FORMATS + 1] = {NULL};
    memcpy(names, afz_report_format_names, sizeof afz_report_format_names);
    afz_error error = {"report needs a run's folder"};
    const int format = options->format ? afz_name_require(names, options->format, "format", &error)
                                       : AFZ_REPORT_TEXT;
    if (format < 0 || options->operand_count == 0) return afz_complain(&error);
    afz_summary *summary =
        afz_summary_read((const char *const *)options->operands, options->operand_count, &error);
    if (summary) afz_summary_warn(stderr, summary);
    const bool written = summary && afz_report_write(stdout, summary, format, &error);
    afz_summary_free(summary);
    return written ? AFZ_EXIT_CLEAN : afz_complain(&error);
}

const afz_command afz_report_command = {
    .name = "report",
    .summary = "print the report of earlier runs",
    .options = " format ",
    .usage = "RUN... [--format text|html|md|csv|junit]",
    .examples = "  attnfuzz report run\n  attnfuzz report shard-* --format html > all.html\n",
    .run = report,
};
