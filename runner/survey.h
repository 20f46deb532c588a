/* Maps a trial's failure, from a scan that the search for its cause makes anyway. */
#ifndef AFZ_RUNNER_SURVEY_H
#define AFZ_RUNNER_SURVEY_H

#include "runner/trial.h"

typedef struct afz_survey {
    double *host;
    afz_slot device; /* where the GPU's scan writes */
} afz_survey;

/* The trial's scans keep their values from here on, if there is room. */
void afz_survey_begin(afz_survey *survey, afz_trial *t);

/* Maps the last launch's outputs, if the result is a wrong value among them. */
void afz_survey_end(afz_survey *survey, afz_trial *t);

#endif
