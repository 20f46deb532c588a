/* What a Python kernel's finding gets beyond a C one's: a script for a bug report, and a traceback.
 */
#ifndef AFZ_RUNNER_SCRIPT_H
#define AFZ_RUNNER_SCRIPT_H

#include "runner/worker.h"

/* Writes to `path` a PyTorch script that makes the calls and shows the failure. If that is an
 * exception, leaves the traceback of these very calls in the worker. */
bool afz_script_write(const char *path, afz_worker *worker, const afz_calls *calls,
                      const afz_result *failure, afz_error *error);

#endif
