/* Keeps every element's exact value and limit, to draw the map of a failure from them. */
#ifndef AFZ_ORACLE_SURVEY_H
#define AFZ_ORACLE_SURVEY_H

#include "oracle/oracle.h"

/* Of the exam's four optional arrays together; 0 for an output too large to be mapped. */
int64_t afz_survey_bytes(const afz_problem *problem);

/* Points those arrays into `memory`, or at nothing if it is NULL. */
void afz_survey_attach(afz_exam *exam, double *memory);

/* Maps the output, or the LSE if that alone is wrong. Requires that a scan has filled the arrays,
 * and that they and the outputs are in the host's memory. Outputs that are not the witness's give
 * no map. */
void afz_survey_map(afz_result *result, const afz_exam *exam);

/* All three, with one more scan, for an exam in the host's memory. A map is a help, so where there
 * is no room for one, it is left out. */
void afz_survey_host(afz_result *result, const afz_exam *exam);

#endif
