/* Workers that are started before they are needed. Each GPU fault costs a process, and shrinking
 * one costs many, so these load the kernel and open the GPU in the meantime. */
#ifndef AFZ_RUNNER_SPARES_H
#define AFZ_RUNNER_SPARES_H

#include "runner/process.h"

/* As afz_process_start, but takes a spare of the same birth if there is one, and ends any that
 * differ in more than their GPU. With `restock` it then starts more for this GPU. */
bool afz_spares_take(afz_process *process, const afz_birth *birth, bool restock, afz_error *error);

#endif
