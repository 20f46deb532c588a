#include "runner/script.h"

#include <stdio.h>

static bool make_calls(afz_worker *worker, afz_script *script, const afz_calls *calls,
                       afz_error *error) {
    const bool timed = worker->timed;
    bool made = true;
    worker->script = script;
    for (int i = 0; made && i < calls->count; i++) {
        afz_result unused;
        if (script) script->first = i == 0;
        if (script) script->last = i == calls->count - 1;
        made = afz_worker_try(&unused, worker, &calls->of[i], timed, error);
    }
    worker->script = NULL;
    return made;
}

bool afz_script_write(const char *path, afz_worker *worker, const afz_calls *calls,
                      const afz_result *failure, afz_error *error) {
    const afz_witness *witness = &failure->witness;
    afz_script script = {.got = witness->got, .exact = witness->exact, .limit = witness->limit};
    snprintf(script.path, sizeof script.path, "%s", path);
    snprintf(script.kind, sizeof script.kind, "%s", afz_kind_names[failure->kind]);
    snprintf(script.detail, sizeof script.detail, "%s", failure->detail);
    if (witness->present)
        snprintf(script.element, sizeof script.element, "%s", afz_witness_name(witness).text);
    return make_calls(worker, &script, calls, error) &&
           (failure->kind != AFZ_ERROR || make_calls(worker, NULL, calls, error));
}
