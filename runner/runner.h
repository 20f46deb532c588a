/* Trials of one kernel, inside the process that calls it. */
#ifndef AFZ_RUNNER_RUNNER_H
#define AFZ_RUNNER_RUNNER_H

#include <fenv.h>

#include "core/profile.h"
#include "runner/python.h"
#include "runner/referee.h"
#include "runner/stage.h"

typedef struct afz_runner_options {
    afz_profile profile; /* all zero for the device's own */
    bool mpfr_only;      /* --oracle mpfr */
    bool trace_launches; /* for the fuzzer's coverage */
    char gpu[64];        /* the worker's CUDA_VISIBLE_DEVICES; empty to inherit it */
} afz_runner_options;

typedef enum afz_phase {
    AFZ_IN_HARNESS,
    AFZ_IN_SETUP,
    AFZ_IN_FIRST_CALL, /* of a Python kernel, on a case */
    AFZ_IN_KERNEL
} afz_phase;

/* Whose code is running, and since when. Another process reads it to tell a kernel's crash or hang
 * from the harness's own. */
typedef struct afz_watch {
    _Atomic int phase;
    _Atomic double since;
    _Atomic double first_call, last_call; /* seconds that a Python kernel took, in this trial */
    _Atomic double waiting_since;         /* for the GPU, within a first call; 0 if it is not */
} afz_watch;

/* It points into itself, so it must not be moved. */
typedef struct afz_runner {
    afz_subject subject;
    afz_kernel kernel;
    afz_runner_options options;
    const afz_profile *profile;
    afz_backend backend;
    afz_watch *watch;
    femode_t kernel_mode;
    afz_stage stage;
    afz_referee referee;
    afz_slot tensors; /* the logical ones, and the GPU oracle's scratch */
    bool spent;       /* the GPU faulted, and this process cannot use it again */
} afz_runner;

/* `subject`, `kernel`, `options` and `watch` are set, and the rest is zero. */
bool afz_runner_open(afz_runner *runner, afz_error *error);
void afz_runner_free(afz_runner *runner);

/* Takes the present floating-point mode as the kernel's, and sets the default one. */
void afz_runner_keep_mode(afz_runner *runner);

/* One trial: launches under each poison, the verdict, and the time if `timed` and nothing is wrong.
 * Fails only if the harness could not reach a verdict. */
bool afz_runner_try(afz_result *result, afz_runner *runner, const afz_case *c, bool timed,
                    afz_error *error);

/* Fails if the case passes a limit on addresses, or the machine's memory. */
bool afz_case_fits(const afz_case *c, const afz_machine *machine, afz_error *error);

#endif
