/* Several workers of one kernel, each with a trial at a time. */
#ifndef AFZ_RUNNER_TURNS_H
#define AFZ_RUNNER_TURNS_H

#include "runner/worker.h"

enum { AFZ_MAX_LANES = 256 };

typedef char afz_gpu_name[sizeof((afz_runner_options *)0)->gpu];

/* Where a kernel's workers run. */
typedef struct afz_crew {
    int count;
    afz_worker_options options;
    const afz_gpu_name *gpus; /* that they take in rotation */
    int gpu_count;            /* 0 to leave the choice to CUDA */
} afz_crew;

/* How many of them share the memory of the kernel's device. */
static inline int afz_crew_sharing(const afz_crew *crew, const afz_subject *subject) {
    return subject->declared.device == AFZ_CUDA && crew->gpu_count ? 1 : crew->count;
}

typedef struct afz_lane {
    afz_worker worker;
    bool busy;
    double due;     /* when its trial should end, on any clock that follows from the cases alone */
    int64_t ticket; /* its trial's place in the order of starting */
} afz_lane;

typedef bool afz_lane_step(void *state, int lane, afz_error *error);

/* The caller sets the fields down to `by_readiness`. */
typedef struct afz_turns {
    afz_lane_step *start;  /* calls afz_turns_submit, if there is a case for this idle lane */
    afz_lane_step *finish; /* collects the result; the lane is idle, and it may start it again */
    void *state;
    /* Serves whichever lane has an answer. Otherwise the order is that of `due`, and then of
     * starting, so that it repeats. */
    bool by_readiness;

    afz_lane *lanes;
    int count;
    int64_t tickets;
} afz_turns;

bool afz_turns_open(afz_turns *turns, const afz_subject *subject, const afz_crew *crew,
                    afz_error *error);
bool afz_turns_submit(afz_turns *turns, int lane, const afz_case *c, bool timed, afz_error *error);

/* Until no lane has a trial, or gets one. */
bool afz_turns_take(afz_turns *turns, afz_error *error);
void afz_turns_close(afz_turns *turns);

#endif
