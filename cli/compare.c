#include "reports/compare/compare.h"
#include "cli/cli.h"

int afz_compare_runs(const char *before, const char *after, const afz_options *options) {
    const afz_compare_request request = {.before = before,
                                         .after = after,
                                         .only = options->only,
                                         .margins = options->margin,
                                         .pairs = options->pairs,
                                         .pair_count = options->pair_count};
    afz_error error;
    afz_comparison *comparison = afz_comparison_make(&request, &error);
    if (!comparison) return afz_complain(&error);
    afz_comparison_warn(stderr, comparison);
    afz_comparison_write(stdout, comparison);
    const bool regressed = afz_comparison_regressed(comparison);
    afz_comparison_free(comparison);
    return regressed ? AFZ_EXIT_FINDING : AFZ_EXIT_CLEAN;
}

static int compare(const afz_options *options) {
    const afz_error error = {"compare takes two runs, OLD and NEW; or one, with --pair OLD=NEW"};
    const int runs = options->operand_count;
    if (runs != 2 && (runs != 1 || !options->pair_count)) return afz_complain(&error);
    return afz_compare_runs(options->operands[0], options->operands[runs - 1], options);
}

const afz_command afz_compare_command = {
    .name = "compare",
    .summary = "find changes in error, bias and time between two runs or kernels",
    .options = " only pair margin ",
    .usage = "OLD_RUN [NEW_RUN] [OPTION]...",
    .examples = "  attnfuzz check -k ./mine.so --cases-from old -o new\n"
                "  attnfuzz compare old new\n"
                "  attnfuzz compare run --pair flash_mma=./mine.so --only time\n",
    .run = compare,
};
