/* The names and shapes of the GPU launches that a kernel makes, through CUPTI. They are coverage
 * for code that cannot be instrumented, such as a closed library's dispatch. Its waits tell a
 * kernel that hangs the GPU from one that is compiling. */
#ifndef AFZ_RUNNER_TRACE_H
#define AFZ_RUNNER_TRACE_H

#include "core/result.h"

/* Fails if CUPTI is not installed, or has another subscriber, as under a profiler. While a traced
 * call waits for the GPU, `*waiting_since` is the time at which that began, and otherwise 0. */
bool afz_trace_start(_Atomic double *waiting_since, afz_error *error);

/* From now on, each distinct launch puts a hash in the first zero of `launches`, unless it is NULL.
 */
void afz_trace_into(uint32_t launches[AFZ_MAX_LAUNCHES]);

#endif
