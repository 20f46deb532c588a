/* What the supervisor and a worker say to each other. Both run the same library, so the structs
 * cross as they are. */
#ifndef AFZ_RUNNER_PROTOCOL_H
#define AFZ_RUNNER_PROTOCOL_H

#include "runner/explain.h"

#define AFZ_WORKER_ARGUMENT "--worker"

/* The descriptors that a worker starts with: a socket, and a file that holds an afz_watch. */
enum { AFZ_WORKER_SOCKET = 3, AFZ_WORKER_WATCH = 4 };

typedef enum afz_errand {
    AFZ_SELECT,   /* reply, then `count` afz_declared */
    AFZ_FIND_GPU, /* reply with `machine` */
    AFZ_PROBE,    /* reply with `machine`, then an afz_probed */
    AFZ_SERVE     /* reply with `machine`, then a reply with `result` for each afz_order */
} afz_errand;

typedef struct afz_greeting {
    afz_errand errand;
    char selector[AFZ_NAME_SIZE];
    char contract[sizeof((afz_declared *)0)->contract];
    char conventions[sizeof((afz_declared *)0)->conventions];
    afz_runner_options options;
} afz_greeting;

typedef struct afz_order {
    afz_case c;
    bool timed;
    afz_showing showing;
    bool scripted; /* an afz_script follows, which is written in place of the trial */
} afz_order;

typedef struct afz_reply {
    bool ok, last;      /* after the last reply the worker ends */
    bool has_traceback; /* AFZ_PYTHON_TEXT bytes follow */
    int count;
    afz_error error;
    afz_machine machine;
    afz_result result;
    double compile; /* seconds by which a Python kernel's first call was slower than its last */
} afz_reply;

/* Whole messages over a socket. Both fail if the other end is gone. */
bool afz_socket_send(int socket, const void *message, size_t size);
bool afz_socket_receive(int socket, void *message, size_t size);

/* Waits up to `seconds` for something to read. An answer often takes less time than waking a
 * sleeping process does, so where cores are plenty it polls for a moment first. */
bool afz_socket_await(int socket, double seconds);

#endif
