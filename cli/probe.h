/* The probe, for the commands that run it. */
#ifndef AFZ_CLI_PROBE_H
#define AFZ_CLI_PROBE_H

#include "cli/cli.h"
#include "runner/probe/probe.h"

typedef struct afz_probe_report {
    char text[AFZ_PROBE_TEXT]; /* a profile, with the evidence and the differences in comments */
    bool failed;               /* no profile fits, or what was found is not --arch */
} afz_probe_report;

/* Measures the GPU, or the model of --model, and holds it against --arch or else the nearest
 * shipped profile. */
bool afz_probe_run(afz_probe_report *report, const afz_options *options, afz_error *error);

#endif
