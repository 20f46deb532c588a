/* The commands, and the options that they share. */
#ifndef AFZ_CLI_CLI_H
#define AFZ_CLI_CLI_H

#include "core/profile.h"
#include "fuzz/libfuzzer.h"
#include "runner/verify.h"

enum { AFZ_EXIT_CLEAN = 0, AFZ_EXIT_FINDING = 1, AFZ_EXIT_ERROR = 2 };
enum { AFZ_MAX_SELECTORS = 256, AFZ_WORDS_SIZE = 16384, AFZ_COMPILE_TIMEOUT = 120 };

typedef struct afz_options {
    const char *command;
    const char *kernels[AFZ_MAX_SELECTORS], *pairs[AFZ_MAX_SELECTORS];
    char **operands;
    int kernel_count, pair_count, operand_count;

    const char *output, *known, *contract, *conventions, *arch, *oracle, *corpus, *shard;
    const char *cases_from, *save_tensors, *model, *baseline, *format, *only, *margin, *devices;
    double time, runs, seed, timeout, compile_timeout, min_judged, jobs;
    bool resume, unguided, stop_at_first, minimise, shrink, help;
    afz_profile profile; /* of --arch; all zero without it */
} afz_options;

typedef struct afz_command {
    const char *name, *summary;
    const char *options; /* the long names of those that it takes, each between spaces */
    const char *usage, *examples;
    int (*run)(const afz_options *options); /* returns the exit status */
} afz_command;

extern const afz_command afz_list_command, afz_check_command, afz_fuzz_command, afz_bench_command,
    afz_verify_command, afz_report_command, afz_compare_command, afz_demo_command,
    afz_probe_command, afz_signoff_command, afz_explain_command, afz_merge_command;

/* The options of every command that runs kernels. */
#define AFZ_RUN_OPTIONS                                                                            \
    " kernel output resume known contract arch oracle timeout compile-timeout min-judged "

/* argv[0] is the command's name. */
bool afz_options_parse(afz_options *options, const afz_command *command, int argc, char **argv,
                       afz_error *error);
void afz_command_help(const afz_command *command);

static inline bool afz_options_mpfr_only(const afz_options *options) {
    return options->oracle && strcmp(options->oracle, "mpfr") == 0;
}

/* How outputs that no worker made are to be judged. */
afz_verify_options afz_options_verifying(const afz_options *options);

/* Whether an operand is part of `key=value` words, and not a path. */
bool afz_operand_is_word(const afz_options *options, int index);

/* Joins the words from operand `*index` on, up to the next path, and moves `*index` past them. */
bool afz_operands_join(char words[AFZ_WORDS_SIZE], const afz_options *options, int *index,
                       afz_error *error);

/* The whole program. Returns its exit status. */
AFZ_EXPORT int afz_main(int argc, char **argv, afz_libfuzzer *libfuzzer);

/* Prints how run `after` differs from `before`, as the options say, and returns the exit status. */
int afz_compare_runs(const char *before, const char *after, const afz_options *options);

/* Prints the line, and returns AFZ_EXIT_ERROR. */
int afz_complain(const afz_error *error);

#endif
