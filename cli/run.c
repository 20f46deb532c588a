#include "cli/run.h"

#include <errno.h>
#include <mpfr.h>
#include <omp.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "core/inputs.h"
#include "core/shell.h"
#include "reports/report.h"

volatile sig_atomic_t afz_interrupted;

static void on_interrupt(int number) {
    (void)number;
    afz_interrupted = 1;
}

bool afz_run_has_gpu(afz_run *run, afz_error *why_not) {
    afz_machine *gpu = &run->machines[AFZ_CUDA];
    return *gpu->gpu ||
           afz_devices_find(gpu, &run->devices, run->options->compile_timeout, why_not);
}

static bool add_subject(afz_run *run, const afz_declared *declared, afz_error *error) {
    for (int i = 0; i < run->subject_count; i++)
        if (strcmp(run->subjects[i].declared.name, declared->name) == 0) return true;
    if (declared->device == AFZ_CUDA && !afz_run_has_gpu(run, error))
        return afz_fail(error, "%s needs a GPU: %s", declared->name, error->text);
    afz_subject *grown = reallocarray(run->subjects, (size_t)run->subject_count + 1, sizeof *grown);
    if (!grown) return afz_fail(error, "out of memory");
    run->subjects = grown;
    return afz_subject_make(&grown[run->subject_count++], declared, run->options->contract, error);
}

/* A pattern that selects kernels of both devices takes those that this machine can run. */
static bool add_selected(afz_run *run, const char *selector, afz_error *error) {
    static afz_declared declared[AFZ_MAX_SUBJECTS];
    const int count = afz_worker_select(declared, selector, &run->worker, error);
    afz_error no_gpu;
    int on_cpu = 0;
    for (int i = 0; i < count; i++) on_cpu += declared[i].device == AFZ_CPU;
    const bool cpu_only = on_cpu && on_cpu < count && !afz_run_has_gpu(run, &no_gpu);
    if (cpu_only)
        fprintf(stderr, "attnfuzz: leaving out %d GPU kernels: %s\n", count - on_cpu, no_gpu.text);
    for (int i = 0; i < count; i++)
        if ((!cpu_only || declared[i].device == AFZ_CPU) && !add_subject(run, &declared[i], error))
            return false;
    return count > 0;
}

static void note_for_replay(afz_run *run, const char *option, const char *value) {
    if (!value) return;
    afz_append(run->replay_options, sizeof run->replay_options, " %s", option);
    afz_append_quoted(run->replay_options, sizeof run->replay_options, value);
}

static void note_seconds(afz_run *run, const char *option, double seconds, double by_default) {
    char text[32];
    snprintf(text, sizeof text, "%g", seconds);
    note_for_replay(run, option, seconds == by_default ? NULL : text);
}

/* Where cores are plenty, two are left to the supervisor and libFuzzer, which poll. */
static int threads_for_each(int workers) {
    const int cores = omp_get_num_procs();
    return (int)afz_imax((cores >= 8 ? cores - 2 : cores) / workers, 1);
}

afz_crew afz_run_crew(const afz_run *run, const afz_subject *subject, bool timed) {
    const int gpus = run->devices.count;
    const int jobs = run->options->jobs > 1 || !gpus ? (int)run->options->jobs : gpus;
    afz_crew crew = {.count = timed ? 1 : jobs,
                     .options = run->worker,
                     .gpus = run->devices.names,
                     .gpu_count = gpus};
    if (gpus && subject->declared.device == AFZ_CUDA) crew.count = gpus;
    crew.options.threads = threads_for_each(crew.count);
    return crew;
}

static bool read_options(afz_run *run, afz_error *error) {
    const afz_options *o = run->options;
    if (o->devices && !afz_devices_read(&run->devices, o->devices, error)) return false;
    run->worker = (afz_worker_options){.runner.profile = o->profile,
                                       .runner.mpfr_only = afz_options_mpfr_only(o),
                                       .timeout = o->timeout,
                                       .compile_timeout = o->compile_timeout,
                                       .threads = threads_for_each(1)};
    memcpy(run->worker.runner.gpu, run->devices.names[0], sizeof run->worker.runner.gpu);
    run->machines[AFZ_CPU].memory = afz_host_memory();
    note_for_replay(run, "--contract", o->contract);
    note_for_replay(run, "--arch", o->arch);
    note_for_replay(run, "--oracle", o->oracle);
    note_seconds(run, "--timeout", o->timeout, 0);
    note_seconds(run, "--compile-timeout", o->compile_timeout, AFZ_COMPILE_TIMEOUT);
    return !o->known || afz_known_load(&run->known, o->known, error);
}

bool afz_run_select(afz_run *run, const char *const *selectors, int count, afz_error *error) {
    if (!read_options(run, error)) return false;
    for (int i = 0; i < count; i++)
        if (!add_selected(run, selectors[i], error)) return false;
    if (count) return true;
    afz_error no_gpu;
    return afz_run_has_gpu(run, &no_gpu)
               ? add_selected(run, "naive", error) && add_selected(run, "flash_mma/*", error)
               : add_selected(run, "cpu_flash", error);
}

bool afz_run_open_as(afz_run *run, const afz_run_record *record, afz_error *error) {
    const afz_options *o = run->options;
    const time_t now = time(NULL);
    char path[96];
    strftime(path, sizeof path, "attnfuzz-runs/%Y%m%d-%H%M%S", gmtime(&now));
    afz_append(path, sizeof path, "-%s-%d", o->command, (int)getpid());
    run->is_open =
        afz_folder_open(&run->folder, o->output ? o->output : path, o->resume, record, error);
    return run->is_open;
}

/* What a resumed run adds must not pass for the work of another machine or seed. */
static bool note_change(afz_run *run, afz_run_record record, afz_error *error) {
    record.seed = run->seed;
    record.shard = NULL; /* the first line has it */
    return (record.seed == run->folder.seed && !run->folder.has_moved) ||
           afz_folder_add_run(&run->folder, &record, error);
}

bool afz_run_open(afz_run *run, afz_error *error) {
    const afz_options *o = run->options;
    if (o->resume && !o->output) return afz_fail(error, "--resume needs the run's folder: -o RUN");
    const afz_machine *gpu = &run->machines[AFZ_CUDA];
    const time_t now = time(NULL);
    char started[32];
    strftime(started, sizeof started, "%Y-%m-%dT%H:%M:%SZ", gmtime(&now));
    const char *own_arch = *gpu->gpu ? afz_profile_of_card(gpu->capability)->name : NULL;
    if (own_arch && !o->arch && strcmp(own_arch, "any") == 0)
        fprintf(stderr,
                "attnfuzz: %s has no profile, so it is judged by the most cautious, `any`; "
                "`attnfuzz probe` writes one for --arch\n",
                gpu->gpu);
    const afz_run_record record = {.version = AFZ_VERSION,
                                   .command = o->command,
                                   .gpu = *gpu->gpu ? gpu->gpu : NULL,
                                   .driver = *gpu->gpu ? gpu->driver : NULL,
                                   .mpfr = mpfr_get_version(),
                                   .arch = o->arch ? o->arch : own_arch,
                                   .started = started,
                                   .seed = run->seed,
                                   .probe = run->probe,
                                   .probe_failed = run->probe_failed,
                                   .shard = *run->shard ? run->shard : NULL};
    const struct sigaction once = {.sa_handler = on_interrupt,
                                   .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &once, NULL);
    sigaction(SIGTERM, &once, NULL);
    if (!afz_run_open_as(run, &record, error)) return false;
    if (o->seed < 0) run->seed = run->folder.seed;
    return note_change(run, record, error);
}

void afz_run_ledger(afz_ledger *ledger, afz_run *run, const afz_subject *subject) {
    *ledger = (afz_ledger){.folder = &run->folder,
                           .subject = subject,
                           .known = &run->known,
                           .replay_options = run->replay_options,
                           .interrupted = &afz_interrupted};
}

/* The file appears whole or not at all; one from before the run was resumed does not stay. */
static bool save_report(const afz_run *run, const afz_summary *summary, const char *name,
                        afz_report_format format, afz_error *error) {
    char path[PATH_MAX];
    char partial[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", run->folder.path, name);
    snprintf(partial, sizeof partial, "%s/%s.partial", run->folder.path, name);
    remove(path);
    FILE *file = fopen(partial, "we");
    const bool written = file && afz_report_write(file, summary, format, error);
    if (file && fclose(file) == 0 && written && rename(partial, path) == 0) return true;
    afz_error_set(error, "cannot write %s: %s", path, strerror(errno));
    remove(partial);
    return false;
}

/* The files come first, as a reader of standard output may have gone. */
static bool report(afz_run *run, int64_t *judged, afz_error *error) {
    const char *path = run->folder.path;
    afz_summary *summary = afz_summary_read(&path, 1, error);
    if (!summary) return false;
    *judged = afz_summary_judged(summary);
    run->findings = afz_summary_findings(summary);
    const bool has_junit = save_report(run, summary, "junit.xml", AFZ_REPORT_JUNIT, error);
    const bool has_page = save_report(run, summary, "report.html", AFZ_REPORT_HTML, error);
    const bool printed = afz_report_write(stdout, summary, AFZ_REPORT_TEXT, error);
    if (has_page) printf("\nreport: %s/report.html\n", path);
    afz_summary_free(summary);
    fflush(stdout);
    return has_junit && has_page && printed;
}

int afz_run_end(afz_run *run, const afz_error *error) {
    afz_error trouble;
    int64_t judged = 0;
    afz_progress_clear();
    if (run->is_open) afz_folder_close(&run->folder);
    if (run->is_open && !report(run, &judged, &trouble) && !error) error = &trouble;
    free(run->subjects);
    afz_known_free(&run->known);
    if (error) return afz_complain(error);
    if (run->findings) return AFZ_EXIT_FINDING;
    if (afz_interrupted && !run->may_end_early)
        afz_error_set(&trouble, "interrupted before the run was complete");
    else if (judged == 0)
        afz_error_set(&trouble, "nothing was judged: no case got a pass or a fail");
    else if ((double)judged < run->options->min_judged)
        afz_error_set(&trouble, "--min-judged is %.0f, and only %lld got a pass or a fail",
                      run->options->min_judged, (long long)judged);
    else
        return AFZ_EXIT_CLEAN;
    return afz_complain(&trouble);
}
