/* The supervisor's side of runner/explain.h. */
#ifndef AFZ_RUNNER_EXPLAIN_SPECIMEN_H
#define AFZ_RUNNER_EXPLAIN_SPECIMEN_H

#include "core/inputs.h"
#include "oracle/meanings/exhibit.h"
#include "runner/worker.h"

/* An exhibit, and all that it points into. */
typedef struct afz_specimen {
    afz_case c;
    afz_exhibit exhibit;
    afz_inputs inputs;
    afz_tables tables;
    afz_profile profile;
    afz_conventions conventions; /* under which it was launched */
} afz_specimen;

enum { AFZ_MOST_SPECIMENS = 256 };

typedef struct afz_specimens {
    int count;
    double bytes;
    afz_specimen *of[AFZ_MOST_SPECIMENS];
} afz_specimens;

/* Launches the case once, and judges its outputs by the kernel's declarations. `*specimen` is NULL
 * if the launch left none, and `result` then says why. */
bool afz_specimen_take(afz_specimen **specimen, afz_result *result, afz_worker *worker,
                       const afz_case *c, int poison, afz_error *error);

/* Judges the same outputs by other declarations. */
bool afz_specimen_judge(afz_result *result, const afz_specimen *specimen,
                        const afz_contract *contract, const afz_conventions *conventions,
                        afz_error *error);

/* Whether the outputs of the first batch entry have the same bits in both. */
bool afz_specimens_agree(const afz_specimen *a, const afz_specimen *b);

void afz_specimen_free(afz_specimen *specimen);
void afz_specimens_free(afz_specimens *specimens);

#endif
