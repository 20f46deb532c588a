/* A trial's logical tensors, and the oracle's verdicts on what its launches leave in them. */
#ifndef AFZ_RUNNER_TRIAL_H
#define AFZ_RUNNER_TRIAL_H

#include "core/inputs.h"
#include "oracle/oracle.h"
#include "runner/launch.h"

typedef struct afz_trial {
    afz_call call;
    afz_runner *runner;
    const afz_case *c;
    afz_exam exam;
    afz_recipe recipe;
    afz_inputs saved;     /* the host's copy of inputs that come from a file */
    afz_grad_cell *cells; /* the bounds on the gradients, kept from one launch to the next */
    uint64_t in_batch;    /* the hash of one entry's outputs, to hold against that entry alone */
    bool pending;         /* the referee has yet to give the first launch's verdict */
} afz_trial;

/* Offers the case to the kernel, and generates its inputs. Returns whether it can be launched. The
 * trial is to be closed either way. */
bool afz_trial_open(afz_trial *t, const afz_setting *setting);
void afz_trial_close(afz_trial *t);

/* Makes `judged` the result, which keeps the launches that were traced. */
void afz_trial_adopt(afz_trial *t, afz_result *judged);

/* Takes a pending verdict, which a later launch's failure overrules unless it is one itself.
 * Returns whether all is well. */
bool afz_trial_settle(afz_trial *t);

/* The GPU scans the last launch's outputs, and the referee starts on them. */
bool afz_trial_refer(afz_scan *scan, afz_trial *t);

/* Judges the last launch's outputs. No verdict may be pending. */
bool afz_trial_judge(afz_result *result, afz_trial *t);

#endif
