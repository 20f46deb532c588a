/* A worker that is a Python process. The package gives each Python kernel an afz_kernel, and
 * tells through this struct what one cannot. python/attnfuzz/_abi.py mirrors it. */
#ifndef AFZ_RUNNER_PYTHON_H
#define AFZ_RUNNER_PYTHON_H

#include "runner/device.h"

enum { AFZ_PYTHON_TIMED = -1, AFZ_PYTHON_TEXT = 4096, AFZ_PYTHON_DECOYS = 8 };

/* A finding to be written as a script: one call of it, of which the last is the one that fails. */
typedef struct afz_script {
    char path[AFZ_PYTHON_TEXT]; /* empty for none */
    char kind[16], detail[240];
    char element[96]; /* as in out[0,2,5,3]; empty if no value is wrong */
    double got, exact, limit;
    bool first, last;
} afz_script;

/* A function that returns other than 0 has filled in `outcome`, `detail` and `traceback`. */
typedef struct afz_python {
    int (*load)(const char *path); /* a file, or `torch` */
    const afz_kernel *(*list)(int index);
    void (*warm)(void);  /* starts PyTorch on the GPU */
    int (*gather)(void); /* moves what the kernel returned to the problem's outputs */
    void (*reset)(void); /* clears the workspaces that must be zero, before a timed launch */

    int32_t poison;    /* of the next `prepare`, or AFZ_PYTHON_TIMED */
    afz_script script; /* if set, `prepare` writes it and declines */

    /* Memory that `prepare` holds until the launch, to be poisoned before PyTorch has it back. */
    afz_span decoys[AFZ_PYTHON_DECOYS];
    int32_t decoy_count;

    char outcome[16]; /* `declined`, or a kind of failure */
    char detail[400], traceback[AFZ_PYTHON_TEXT];
} afz_python;

/* NULL unless this process is Python's. */
extern afz_python *afz_python_host;

/* Is the worker, until the supervisor has done with it. */
AFZ_EXPORT bool afz_python_serve(afz_python *host);

/* Workspace number `index`, which ends at the edge of a mapping; NULL if there is no room. */
AFZ_EXPORT void *afz_python_workspace(int index, int64_t bytes);

/* Comes before the first workspace. */
void afz_python_lend_from(const afz_backend *backend);

/* Takes back the workspaces that are large. */
void afz_python_trim(void);

/* Gives the result the verdict that the host has filled in. */
void afz_python_verdict(afz_result *result);

/* Whether a -k argument is for a Python worker. */
bool afz_selector_is_python(const char *selector);

#endif
