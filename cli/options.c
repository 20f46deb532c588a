#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cli/cli.h"
#include "core/words.h"

typedef enum option_type { FLAG, TEXT, SELECTOR, WHOLE, SECONDS } option_type;

typedef struct option_row {
    const char *name, *value;
    option_type type;
    size_t offset;
    const char *help;
    double low, high;
} option_row;

#define AT(field) offsetof(afz_options, field)
enum { FIRST_LONG = 256 };

/* clang-format off */
static const option_row rows[] = {
    {"kernel", "KERNEL", SELECTOR, AT(kernels), "a name, 'family/*', x.so[:f], x.py[:f], torch:flash", 0, 0},
    {"output", "PATH", TEXT, AT(output), "where to write (a run: new, in attnfuzz-runs)", 0, 0},
    {"help", "", FLAG, AT(help), "print this", 0, 0},
    {"resume", "", FLAG, AT(resume), "add to the run that the folder holds", 0, 0},
    {"time", "SECONDS", SECONDS, AT(time), "for all kernels together (default: 60; demo: 20)", 1e-3, 1e9},
    {"runs", "N", WHOLE, AT(runs), "cases for each kernel", 1, 1e15},
    {"seed", "N", WHOLE, AT(seed), "the same seed gives the same run (default: new)", 0, 0x1p53 - 1},
    {"corpus", "FOLDER", TEXT, AT(corpus), "start from these cases, and add new ones there", 0, 0},
    {"minimise", "", FLAG, AT(minimise), "only remove corpus cases that add no coverage", 0, 0},
    {"unguided", "", FLAG, AT(unguided), "draw cases from the seed alone", 0, 0},
    {"stop-at-first", "", FLAG, AT(stop_at_first), "end each kernel's search at its first finding", 0, 0},
    {"shard", "I/N", TEXT, AT(shard), "be search I of N that share a seed", 0, 0},
    {"jobs", "N", WHOLE, AT(jobs), "trials at a time (default: 1)", 1, 256},
    {"devices", "LIST", TEXT, AT(devices), "GPUs that get a worker each, as in 0,1,2", 0, 0},
    {"cases-from", "RUN", TEXT, AT(cases_from), "the cases of an earlier run", 0, 0},
    {"shrink", "", FLAG, AT(shrink), "shrink and group failures, as fuzz does", 0, 0},
    {"save-tensors", "FILE", TEXT, AT(save_tensors), "write the case's inputs, exact output and limits", 0, 0},
    {"known", "FILE", TEXT, AT(known), "findings that do not fail the run", 0, 0},
    {"contract", "WORDS", TEXT, AT(contract), "where the kernel rounds, as in 'flash scaled_q'", 0, 0},
    {"conventions", "WORDS", TEXT, AT(conventions), "what the tensors mean, as in 'lse=base2'", 0, 0},
    {"arch", "NAME|FILE", TEXT, AT(arch), "a profile of tensor cores, as in ampere", 0, 0},
    {"model", "NAME|FILE", TEXT, AT(model), "the model of this profile stands in for the GPU", 0, 0},
    {"baseline", "RUN", TEXT, AT(baseline), "an earlier sign-off to compare with", 0, 0},
    {"oracle", "mpfr", TEXT, AT(oracle), "judge every element with MPFR alone; slow", 0, 0},
    {"timeout", "SECONDS", SECONDS, AT(timeout), "for a launch (default: 5, more for a large case)", 1e-3, 1e9},
    {"compile-timeout", "SECONDS", SECONDS, AT(compile_timeout), "for loading, prepare, and compiling (default: 120)", 1e-3, 1e9},
    {"min-judged", "N", WHOLE, AT(min_judged), "exit with 2 unless so many cases pass or fail", 0, 1e15},
    {"format", "FORMAT", TEXT, AT(format), "text (default), html, md, csv or junit", 0, 0},
    {"only", "WHAT", TEXT, AT(only), "precision or time", 0, 0},
    {"pair", "OLD=NEW", SELECTOR, AT(pairs), "kernels to compare (default: those of one name)", 0, 0},
    {"margin", "WORDS", TEXT, AT(margin), "least change (default: error=4% bias=0.03 time=5%)", 0, 0},
};
/* clang-format on */

static const char short_names[] = "koh"; /* of the first rows */

static bool takes(const afz_command *command, const option_row *row) {
    char spaced[32];
    snprintf(spaced, sizeof spaced, " %s ", row->name);
    return row->offset == AT(help) || strstr(command->options, spaced);
}

static bool store(afz_options *options, const option_row *row, const char *value,
                  afz_error *error) {
    void *field = (char *)options + row->offset;
    switch (row->type) {
    case FLAG: *(bool *)field = true; return true;
    case TEXT:
        if (*(const char **)field) return afz_fail(error, "--%s is given twice", row->name);
        *(const char **)field = value;
        return true;
    case SELECTOR: {
        const bool is_pair = row->offset == AT(pairs);
        int *count = is_pair ? &options->pair_count : &options->kernel_count;
        if (*count == AFZ_MAX_SELECTORS)
            return afz_fail(error, "%s is given more than %d times", is_pair ? "--pair" : "-k",
                            AFZ_MAX_SELECTORS);
        ((const char **)field)[(*count)++] = value;
        return true;
    }
    default: {
        double *number = field;
        return (afz_number_parse(number, value) && *number >= row->low && *number <= row->high &&
                (row->type == SECONDS || *number == floor(*number))) ||
               afz_fail(error, "--%s takes a %snumber from %.16g to %.16g, not '%s'", row->name,
                        row->type == WHOLE ? "whole " : "", row->low, row->high, value);
    }
    }
}

static bool refuse(const afz_command *command, const char *word, afz_error *error) {
    const char *names[AFZ_COUNT(rows) + 1] = {NULL};
    for (int i = 0, count = 0; i < AFZ_COUNT(rows); i++)
        if (takes(command, &rows[i])) names[count++] = rows[i].name;
    char name[64];
    word += strspn(word, "-");
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    return afz_name_require(names, name, "option", error) >= 0 &&
           afz_fail(error, "--%s takes no value", name);
}

bool afz_options_parse(afz_options *options, const afz_command *command, int argc, char **argv,
                       afz_error *error) {
    *options = (afz_options){
        .command = command->name, .seed = -1, .compile_timeout = AFZ_COMPILE_TIMEOUT, .jobs = 1};
    struct option longs[AFZ_COUNT(rows) + 1] = {{0}};
    for (int i = 0; i < AFZ_COUNT(rows); i++)
        longs[i] = (struct option){rows[i].name, rows[i].type != FLAG, NULL, FIRST_LONG + i};
    for (int code; (code = getopt_long(argc, argv, ":k:o:h", longs, NULL)) != -1;) {
        if (code == ':') return afz_fail(error, "%s needs a value", argv[optind - 1]);
        if (code == '?' && optopt > 0 && optopt < FIRST_LONG)
            return afz_fail(error, "unknown option -%c; see attnfuzz %s --help", optopt,
                            command->name);
        if (code == '?') return refuse(command, argv[optind - 1], error);
        const option_row *row =
            &rows[code >= FIRST_LONG ? code - FIRST_LONG : strchr(short_names, code) - short_names];
        if (!takes(command, row))
            return afz_fail(error, "%s takes no --%s", command->name, row->name);
        if (!store(options, row, optarg, error)) return false;
    }
    options->operands = argv + optind;
    options->operand_count = argc - optind;
    if (options->arch && !afz_profile_load(&options->profile, options->arch, error)) return false;
    static const char *const oracles[] = {"mpfr", "tiered", NULL};
    return !options->oracle || afz_name_require(oracles, options->oracle, "oracle", error) >= 0;
}

void afz_command_help(const afz_command *command) {
    printf("usage: attnfuzz %s %s\n\n", command->name, command->usage);
    for (int i = 0; i < AFZ_COUNT(rows); i++) {
        char left[64] = "";
        if (!takes(command, &rows[i])) continue;
        if (i < (int)strlen(short_names)) afz_append(left, sizeof left, "-%c, ", short_names[i]);
        afz_append(left, sizeof left, "--%s %s", rows[i].name, rows[i].value);
        printf("  %-25s  %s\n", left, rows[i].help);
    }
    printf("\nexamples:\n%s", command->examples);
}

afz_verify_options afz_options_verifying(const afz_options *options) {
    return (afz_verify_options){.contract = options->contract,
                                .conventions = options->conventions,
                                .profile = options->arch ? &options->profile : NULL,
                                .tier =
                                    afz_options_mpfr_only(options) ? AFZ_TIER_MPFR : AFZ_TIER_CPU};
}

bool afz_operand_is_word(const afz_options *options, int index) {
    const char *word = options->operands[index];
    const char *before = index ? options->operands[index - 1] : "";
    const char *after = index + 1 < options->operand_count ? options->operands[index + 1] : "";
    struct stat file;
    if (stat(word, &file) == 0) return false;
    const bool continues = *before && strchr("=,", before[strlen(before) - 1]);
    return word[strcspn(word, "=/")] == '=' || continues || *after == '=';
}

bool afz_operands_join(char words[AFZ_WORDS_SIZE], const afz_options *options, int *index,
                       afz_error *error) {
    words[0] = '\0';
    for (; *index < options->operand_count && afz_operand_is_word(options, *index); ++*index)
        afz_append(words, AFZ_WORDS_SIZE, "%s\n", options->operands[*index]);
    return strlen(words) < AFZ_WORDS_SIZE - 1 ||
           afz_fail(error, "the key=value words are longer than %d characters", AFZ_WORDS_SIZE);
}
