#include "runner/turns.h"

#include <poll.h>
#include <stdlib.h>

enum { GLANCE_MILLISECONDS = 20 };

bool afz_turns_open(afz_turns *turns, const afz_subject *subject, const afz_crew *crew,
                    afz_error *error) {
    turns->lanes = calloc((size_t)crew->count, sizeof *turns->lanes);
    if (!turns->lanes) return afz_fail(error, "out of memory");
    turns->count = crew->count;
    for (int i = 0; i < crew->count; i++) {
        afz_worker *worker = &turns->lanes[i].worker;
        worker->subject = subject;
        worker->options = crew->options;
        if (crew->gpu_count)
            memcpy(worker->options.runner.gpu, crew->gpus[i % crew->gpu_count], sizeof *crew->gpus);
    }
    return true;
}

bool afz_turns_submit(afz_turns *turns, int lane, const afz_case *c, bool timed, afz_error *error) {
    afz_lane *l = &turns->lanes[lane];
    l->busy = true;
    l->ticket = turns->tickets++;
    return afz_worker_submit(&l->worker, c, timed, error);
}

static bool comes_before(const afz_lane *a, const afz_lane *b) {
    return !b || (a->due != b->due ? a->due < b->due : a->ticket < b->ticket);
}

/* Waits for a busy lane that has answered, died or passed its timeout. */
static afz_lane *first_ready(const afz_turns *turns) {
    struct pollfd sockets[AFZ_MAX_LANES];
    for (int i = 0; i < turns->count; i++) {
        const afz_lane *l = &turns->lanes[i];
        sockets[i] = (struct pollfd){.fd = l->busy ? l->worker.socket : -1, .events = POLLIN};
    }
    afz_lane *first = NULL;
    while (!first) {
        poll(sockets, (nfds_t)turns->count, GLANCE_MILLISECONDS);
        for (int i = 0; i < turns->count; i++) {
            afz_lane *l = &turns->lanes[i];
            if (l->busy && (sockets[i].revents || afz_worker_is_late(&l->worker)) &&
                (!first || l->ticket < first->ticket))
                first = l;
        }
    }
    return first;
}

/* NULL if all are idle. */
static afz_lane *next_lane(const afz_turns *turns) {
    afz_lane *first = NULL;
    for (afz_lane *l = turns->lanes; l < turns->lanes + turns->count; l++)
        if (l->busy && comes_before(l, first)) first = l;
    return first && turns->by_readiness && turns->count > 1 ? first_ready(turns) : first;
}

bool afz_turns_take(afz_turns *turns, afz_error *error) {
    for (;;) {
        for (int i = 0; i < turns->count; i++)
            if (!turns->lanes[i].busy && !turns->start(turns->state, i, error)) return false;
        afz_lane *next = next_lane(turns);
        if (!next) return true;
        next->busy = false;
        if (!turns->finish(turns->state, (int)(next - turns->lanes), error)) return false;
    }
}

void afz_turns_close(afz_turns *turns) {
    for (int i = 0; i < turns->count; i++) afz_worker_stop(&turns->lanes[i].worker);
    free(turns->lanes);
}
