#include "cli/cases.h"
#include "cli/search.h"

#define DEMO_SECONDS 20

/* The planted fault comes last. */
static bool select_kernels(afz_run *run, bool *gpu, afz_error *error) {
    static const char *const on_gpu[] = {"naive", "flash_mma/*", "planted/cuda_tail_unmasked"};
    static const char *const on_cpu[] = {"cpu_flash", "sound/forward", "planted/tail_unmasked"};
    *gpu = afz_run_has_gpu(run, error);
    if (!*gpu) fprintf(stderr, "attnfuzz: running on the CPU: %s\n", error->text);
    return afz_run_select(run, *gpu ? on_gpu : on_cpu, AFZ_COUNT(on_gpu), error);
}

static int demo(const afz_options *options) {
    afz_run run = {.options = options, .seed = afz_search_seed(options)};
    afz_case_list timed = {0};
    afz_error error;
    bool gpu = false;
    bool fine = (!options->operand_count || afz_fail(&error, "demo takes no cases")) &&
                select_kernels(&run, &gpu, &error) &&
                afz_cases_words(&timed,
                                gpu ? "b=4 hq=16 nq=2048 d=128 dtype=bf16 causal=0|1"
                                    : "hq=4 nq=1024 d=64 dtype=bf16 causal=0|1",
                                &error) &&
                afz_run_open(&run, &error);
    const int sound = run.subject_count - 1;
    for (int i = 0; fine && i <= sound && !afz_interrupted; i++) {
        const double seconds = options->time > 0 ? options->time : DEMO_SECONDS;
        const afz_campaign plan = {
            .seed = run.seed, .seconds = seconds / sound, .stop_at_first = i == sound};
        fine = afz_search(&run, &run.subjects[i], &plan, "", &error) &&
               (i == sound || afz_cases_run(&timed, &run, &run.subjects[i], true, &error));
    }
    afz_cases_free(&timed);
    const int status = afz_run_end(&run, fine ? NULL : &error);
    if (status == AFZ_EXIT_ERROR) return status;
    const bool as_planted = run.findings == 1 && run.last_findings == 1;
    puts(as_planted ? "The one finding is a planted fault, there to show what a finding looks like."
                    : "The demo expects exactly one finding: the planted fault.");
    return as_planted ? AFZ_EXIT_CLEAN : AFZ_EXIT_FINDING;
}

const afz_command afz_demo_command = {
    .name = "demo",
    .summary = "fuzz and time the built-in kernels and one planted fault",
    .options = " output time seed ",
    .usage = "[-o RUN]",
    .examples = "  attnfuzz demo --time 5\n",
    .run = demo,
};
