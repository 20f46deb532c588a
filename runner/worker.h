/* The supervisor's handle on a worker: the process in which a kernel runs, and may die. */
#ifndef AFZ_RUNNER_WORKER_H
#define AFZ_RUNNER_WORKER_H

#include <sys/types.h>

#include "core/case_file.h"
#include "runner/probe/probe.h"
#include "runner/protocol.h"

/* A program that starts workers must call afz_worker_main when its one argument is
 * AFZ_WORKER_ARGUMENT. */
bool afz_worker_main(void);

typedef struct afz_worker_options {
    afz_runner_options runner;
    double timeout;         /* seconds for one launch; 0 for a default that grows with the case */
    double compile_timeout; /* for loading the kernel, and for `prepare` */
    int threads;            /* 0 for all cores */
} afz_worker_options;

/* With `subject` and `options` set and the rest zero, it starts when it is first needed. */
typedef struct afz_worker {
    const afz_subject *subject;
    afz_worker_options options;
    afz_machine machine;
    bool hasty;     /* allows a launch a small part of the timeout */
    int64_t served; /* trials since the process started */
    bool is_python;
    double compile, longest_compile; /* seconds, in the last trial and in any */
    char traceback[AFZ_PYTHON_TEXT]; /* of the last failure that had one */
    afz_showing showing;             /* if wanted, a trial is one launch, and outputs follow it */
    const afz_script *script;        /* if set, a trial only writes it */

    pid_t pid;
    int socket;
    afz_watch *watch;
    afz_case recent[AFZ_MAX_CALLS]; /* the case of trial t is at t % AFZ_MAX_CALLS */
    bool timed;
    double patience;                         /* the present trial's timeout */
    double silent_since, last_look, watched; /* how much of the present silence has been seen */
} afz_worker;

bool afz_worker_start(afz_worker *worker, afz_error *error);
void afz_worker_stop(afz_worker *worker);

/* A trial in two halves, so that several workers can run at once. A crash or a hang is a result,
 * after which the next trial starts a fresh process. */
bool afz_worker_submit(afz_worker *worker, const afz_case *c, bool timed, afz_error *error);
bool afz_worker_collect(afz_result *result, afz_worker *worker, afz_error *error);
bool afz_worker_try(afz_result *result, afz_worker *worker, const afz_case *c, bool timed,
                    afz_error *error);

/* Whether the trial that was submitted has passed its timeout. */
bool afz_worker_is_late(afz_worker *worker);

/* The last trials of the process that ran the last one, oldest first. */
void afz_worker_history(afz_calls *calls, const afz_worker *worker);

/* afz_kernels_select, in a process of its own, as a plugin may crash while it loads. */
int afz_worker_select(afz_declared declared[AFZ_MAX_SUBJECTS], const char *selector,
                      const afz_worker_options *options, afz_error *error);

bool afz_worker_find_gpu(afz_machine *machine, const afz_worker_options *options, afz_error *error);

/* afz_probe, of the model of `options->runner.profile`, or of the GPU if that is all zero. */
bool afz_worker_probe(afz_probed *probed, afz_machine *machine, const afz_worker_options *options,
                      afz_error *error);

#endif
