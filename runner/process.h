/* Starts workers' processes, as children of this one. */
#ifndef AFZ_RUNNER_PROCESS_H
#define AFZ_RUNNER_PROCESS_H

#include <sys/types.h>

#include "runner/protocol.h"

typedef struct afz_process {
    pid_t pid;
    int socket;
    afz_watch *watch;
} afz_process;

typedef struct afz_birth {
    afz_greeting greeting; /* its selector says whether the worker is Python's */
    int threads;           /* 0 for all cores */
    double timeout;        /* for Python to import PyTorch */
} afz_birth;

/* Starts it, and sends the greeting. It leads a process group of its own, which keeps Ctrl-C from
 * looking like a crash. */
bool afz_process_start(afz_process *process, const afz_birth *birth, afz_error *error);

/* Kills it and all that it started, and says how it went if it had ended already. If `how` is NULL
 * it does not wait, as giving up a GPU takes a while. */
void afz_process_end(afz_error *how, const afz_process *process);

#endif
