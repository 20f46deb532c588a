/* Starts workers' processes, as children of this one. */
#ifndef AFZ_RUNNER_PROCESS_H
#define AFZ_RUNNER_PROCESS_H

#include <sys/types.h>

#include "core/base.h"

typedef struct afz_birth {
    int socket, watch;    /* become AFZ_WORKER_SOCKET and AFZ_WORKER_WATCH */
    int threads;          /* 0 for all cores */
    const char *selector; /* as for -k, which says whether the worker is Python's */
    double timeout;       /* for Python to import PyTorch */
} afz_birth;

/* The process leads a group of its own, which keeps Ctrl-C from looking like a crash. */
bool afz_process_start(pid_t *pid, const afz_birth *birth, afz_error *error);

/* Kills it and all that it started. Says how it went, if it had ended already. */
void afz_process_end(afz_error *how, pid_t pid);

#endif
