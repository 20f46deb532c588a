#include "runner/explain.h"

#include <stdlib.h>

#include "core/generate.h"
#include "runner/protocol.h"
#include "runner/trial.h"

/* Finite in every format, and unlike any result. */
enum { OUT_POISON = 0x7A };

static size_t output_bytes(const afz_problem *p, int role) {
    return afz_role_is_input(role) ? 0 : (size_t)afz_tensor_bytes(afz_problem_tensor(p, role));
}

static bool gather(afz_shown *shown, const afz_trial *t) {
    const afz_runner *r = t->runner;
    const afz_problem *p = &t->exam.problem;
    size_t size = sizeof *r->profile;
    for (int role = 0; role < AFZ_ROLES; role++) size += output_bytes(p, role);
    *shown = (afz_shown){malloc(size), sizeof *r->profile};
    if (!shown->bytes) return afz_fail(t->call.error, "out of memory");
    memcpy(shown->bytes, r->profile, sizeof *r->profile);
    for (int role = 0; role < AFZ_ROLES; role++) {
        if (!output_bytes(p, role)) continue;
        r->backend.copy(shown->bytes + shown->size, afz_problem_tensor(p, role)->data,
                        (int64_t)output_bytes(p, role));
        shown->size += output_bytes(p, role);
    }
    return r->backend.wait(NULL, t->call.error);
}

bool afz_runner_show(afz_shown *shown, afz_result *result, afz_runner *runner, const afz_case *c,
                     afz_showing showing, afz_error *error) {
    const afz_setting setting = {.poison = showing.poison, .out_poison = OUT_POISON};
    afz_trial t = {
        .call = {.runner = runner, .result = result, .error = error}, .runner = runner, .c = c};
    *result = (afz_result){0};
    if (afz_trial_open(&t, &setting) && afz_call_launch(&t.call, &setting))
        afz_call_step(&t.call, gather(shown, &t));
    afz_trial_close(&t);
    return !t.call.broken;
}

bool afz_shown_send(afz_shown *shown, int socket) {
    const bool sent = !shown->bytes || afz_socket_send(socket, shown->bytes, shown->size);
    free(shown->bytes);
    shown->bytes = NULL;
    return sent;
}
