/* A thread in which MPFR rules on a GPU's scan, while the trial goes on with its next launches. */
#ifndef AFZ_RUNNER_REFEREE_H
#define AFZ_RUNNER_REFEREE_H

#include <pthread.h>

#include "core/recipe.h"
#include "oracle/scan.h"

/* All zero, it starts when it is first asked. It must not be moved after that. */
typedef struct afz_referee {
    bool started;
    pthread_t thread;
    int asker, answerer; /* the ends of a socket */

    /* The question, which borrows nothing but inputs that came from a file. */
    afz_exam exam;
    afz_recipe recipe;
    int32_t *lengths;
    afz_scan scan;

    afz_result result;
    afz_error error;
} afz_referee;

/* afz_judge_rule in two halves, for an exam whose source is on the host. Each question that was
 * taken must be awaited before the next. */
bool afz_referee_ask(afz_referee *referee, const afz_exam *exam, const afz_scan *scan,
                     afz_error *error);
bool afz_referee_await(afz_result *result, afz_referee *referee, afz_error *error);

void afz_referee_stop(afz_referee *referee);

#endif
