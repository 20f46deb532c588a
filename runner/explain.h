/* A kernel's outputs, brought from its worker to the supervisor, to be judged there in many ways.
 */
#ifndef AFZ_RUNNER_EXPLAIN_H
#define AFZ_RUNNER_EXPLAIN_H

#include "runner/runner.h"

/* Asks a worker for one launch and its outputs, in place of a trial. */
typedef struct afz_showing {
    bool wanted;
    int poison; /* the byte in all memory that the kernel has no right to use */
} afz_showing;

/* What follows the worker's reply, if the launch left outputs: the profile that it judges by, and
 * then each output, by role. */
typedef struct afz_shown {
    char *bytes;
    size_t size;
} afz_shown;

/* The worker's side. The verdict is `pass` if there are outputs to send, as none is judged. */
bool afz_runner_show(afz_shown *shown, afz_result *result, afz_runner *runner, const afz_case *c,
                     afz_showing showing, afz_error *error);

/* Sends them, if there are any, and forgets them. */
bool afz_shown_send(afz_shown *shown, int socket);

#endif
