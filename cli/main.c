#include <errno.h>
#include <mpfr.h>
#include <signal.h>
#include <stdio.h>

#include "cli/cli.h"
#include "core/words.h"
#include "runner/worker.h"

enum { COMMANDS = 12 };
static const afz_command *const commands[COMMANDS] = {
    &afz_fuzz_command,   &afz_check_command,   &afz_explain_command, &afz_bench_command,
    &afz_verify_command, &afz_report_command,  &afz_compare_command, &afz_merge_command,
    &afz_probe_command,  &afz_signoff_command, &afz_list_command,    &afz_demo_command};

int afz_complain(const afz_error *error) {
    fprintf(stderr, "attnfuzz: %s\n", error->text);
    return AFZ_EXIT_ERROR;
}

static void print_usage(FILE *to) {
    fputs("attnfuzz fuzzes attention kernels against an MPFR oracle, and reports their\n"
          "errors beside their timing.\n\n"
          "usage: attnfuzz COMMAND [OPTION]... [key=value]...\n\n",
          to);
    for (int i = 0; i < COMMANDS; i++)
        fprintf(to, "  %-9s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\nexamples:\n"
          "  attnfuzz fuzz -k ./mine.so --time 60\n"
          "  attnfuzz check -k flash_mma nq=77 nk=333 d=64 dtype=bf16 causal=1\n"
          "  attnfuzz bench -k 'flash_mma/*' hq=16 nq=1024..4096:1024 d=128\n\n"
          "`attnfuzz COMMAND --help` says more. The exit status is 0 if nothing wrong was\n"
          "found, 1 for a finding, and 2 for an error or a run that judged nothing.\n",
          to);
}

static int run_command(int argc, char **argv) {
    const char *names[COMMANDS + 1] = {NULL};
    for (int i = 0; i < COMMANDS; i++) names[i] = commands[i]->name;
    afz_error error;
    afz_options options;
    const int found = afz_name_require(names, argv[0], "command", &error);
    if (argv[0][0] == '-')
        afz_error_set(&error, "a command comes before %s; see attnfuzz --help", argv[0]);
    if (found < 0 || !afz_options_parse(&options, commands[found], argc, argv, &error))
        return afz_complain(&error);
    if (!options.help) return commands[found]->run(&options);
    afz_command_help(commands[found]);
    return AFZ_EXIT_CLEAN;
}

static int dispatch(int argc, char **argv) {
    static const char *const calls_for_help[] = {"--help -h help", NULL};
    if (argc < 2) {
        print_usage(stderr);
        return AFZ_EXIT_ERROR;
    }
    if (strcmp(argv[1], "--version") == 0)
        printf("attnfuzz %s, MPFR %s\n", AFZ_VERSION, mpfr_get_version());
    else if (afz_name_find(calls_for_help, argv[1]) < 0)
        return run_command(argc - 1, argv + 1);
    else if (argc > 2)
        return run_command(2, (char *[]){argv[2], "--help", NULL});
    else
        print_usage(stdout);
    return AFZ_EXIT_CLEAN;
}

int afz_main(int argc, char **argv, afz_libfuzzer *libfuzzer) {
    afz_engine_libfuzzer = libfuzzer;
    signal(SIGXFSZ, SIG_IGN); /* a limit on file sizes is reported as a full disk is */
    if (argc == 2 && strcmp(argv[1], AFZ_WORKER_ARGUMENT) == 0)
        return afz_worker_main() ? AFZ_EXIT_CLEAN : AFZ_EXIT_ERROR;
    const int status = dispatch(argc, argv);
    if (status == AFZ_EXIT_ERROR || (fflush(stdout) == 0 && !ferror(stdout))) return status;
    afz_error error;
    afz_error_set(&error, "cannot write to standard output: %s", strerror(errno));
    return afz_complain(&error);
}
