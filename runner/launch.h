/* Calls into the kernel under test. Each returns whether the trial can go on; if not, the result
 * says why, unless it was the harness that failed. */
#ifndef AFZ_RUNNER_LAUNCH_H
#define AFZ_RUNNER_LAUNCH_H

#include "runner/runner.h"

typedef struct afz_call {
    afz_runner *runner;
    afz_result *result;
    afz_error *error;
    bool broken;      /* the harness failed, and `error` says how */
    bool in_backward; /* the last status came from the kernel's `backward` */
    int variant;      /* or -1 */
    int64_t workspace_bytes;
    int launches;              /* since the stage was opened */
    int entry;                 /* the batch entry whose output is also hashed alone */
    const afz_exam *to_scan;   /* if set, its scan is queued right behind the launch */
    uint64_t hash, entry_hash; /* of the last launch's outputs */
} afz_call;

/* Notes the outcome of a step of the harness's own. */
static inline bool afz_call_step(afz_call *call, bool succeeded) {
    call->broken |= !succeeded;
    return succeeded;
}

/* On a stage that is open: picks the variant, and asks whether the kernel declines. */
bool afz_call_offer(afz_call *call, const afz_setting *setting);

/* Lays the inputs out, launches, checks that nothing else was written, and gathers the outputs. */
bool afz_call_launch(afz_call *call, const afz_setting *wanted);

/* The parts of a launch. NULL `starts` are the stage's own. */
void afz_call_problem(afz_problem *problem, const afz_call *call, char *const *starts);
bool afz_call_prepare(afz_call *call, afz_problem *problem);
void afz_call_release(const afz_call *call, afz_problem *problem);
void afz_call_enter(const afz_call *call, afz_phase phase);
/* Waits for the device; `status` is what the kernel's launch returned. */
bool afz_call_wait(afz_call *call, int status, afz_totals *totals);
/* Gathers the outputs and waits. If `watched`, the memory was totalled before the launch. */
bool afz_call_collect(afz_call *call, int status, bool watched);

/* Times the kernel on the stage as the last launch left it, and gathers the outputs again. The
 * backward pass is timed apart, if the case has one. */
bool afz_call_time(afz_timing *timing, afz_timing *backward, afz_call *call);

#endif
