#include "runner/launch.h"

#include "core/generate.h"
#include "core/inputs.h"
#include "runner/trace.h"

void afz_call_enter(const afz_call *call, afz_phase phase) {
    afz_runner *r = call->runner;
    const bool was_harness = r->watch->phase == AFZ_IN_HARNESS;
    if (was_harness && phase != AFZ_IN_HARNESS) fesetmode(&r->kernel_mode);
    if (!was_harness && phase == AFZ_IN_HARNESS) afz_runner_keep_mode(r);
    r->watch->since = afz_seconds();
    r->watch->phase = phase;
}

void afz_call_problem(afz_problem *problem, const afz_call *call, char *const *starts) {
    const afz_runner *r = call->runner;
    char *own[AFZ_PIECES];
    for (int piece = 0; piece < AFZ_PIECES; piece++) own[piece] = r->stage.pieces[piece].start;
    afz_stage_problem(problem, &r->stage, starts ? starts : own);
    problem->context = r->kernel.context;
    problem->params = call->variant < 0 ? NULL : r->kernel.variants[call->variant].params;
}

static const char *reason_to_decline(afz_call *call, int variant) {
    afz_problem problem;
    call->variant = variant;
    afz_call_problem(&problem, call, NULL);
    return call->runner->kernel.decline ? call->runner->kernel.decline(&problem) : NULL;
}

static void pick_variant(afz_call *call) {
    const afz_kernel *kernel = &call->runner->kernel;
    const afz_declared *declared = &call->runner->subject.declared;
    int first = declared->variant;
    int last = first;
    if (first < 0 && declared->variant_count) {
        afz_problem problem;
        call->variant = -1;
        afz_call_problem(&problem, call, NULL);
        first = kernel->choose ? kernel->choose(&problem) : 0;
        last = kernel->choose ? first : declared->variant_count - 1;
        if (first < 0 || first >= declared->variant_count) {
            afz_result_fail(call->result, AFZ_ERROR, "choose returned %d, which is no variant",
                            first);
            return;
        }
    }
    const char *reason = reason_to_decline(call, first);
    while (reason && first < last) reason = reason_to_decline(call, ++first);
    if (reason) afz_result_decline(call->result, "%s", reason);
}

bool afz_call_offer(afz_call *call, const afz_setting *setting) {
    afz_runner *r = call->runner;
    if (!afz_call_step(call, afz_stage_place(&r->stage, setting, call->error))) return false;
    afz_call_enter(call, AFZ_IN_KERNEL);
    pick_variant(call);
    size_t bytes = 0;
    if (call->result->verdict == AFZ_PASS && r->kernel.workspace_size) {
        afz_problem problem;
        afz_call_problem(&problem, call, NULL);
        bytes = r->kernel.workspace_size(&problem);
    }
    afz_call_enter(call, AFZ_IN_HARNESS);
    const double used = (double)r->tensors.capacity + r->stage.plan.bytes;
    if (bytes && (double)bytes > r->backend.machine.memory - used)
        afz_result_decline(call->result, "its workspace of %.1f GiB does not fit in memory",
                           (double)bytes / 0x1p30);
    call->workspace_bytes = (int64_t)bytes;
    call->launches = 0;
    return call->result->verdict == AFZ_PASS;
}

static void fail_with_status(afz_call *call, const char *function, int status) {
    const afz_backend *backend = &call->runner->backend;
    if (afz_python_host) {
        afz_python_verdict(call->result);
        return;
    }
    afz_result_fail(call->result, AFZ_ERROR, "%s returned %d", function, status);
    if (backend->error_name)
        afz_append(call->result->detail, sizeof call->result->detail, " (%s)",
                   backend->error_name(status));
}

bool afz_call_prepare(afz_call *call, afz_problem *problem) {
    afz_runner *r = call->runner;
    if (!r->kernel.prepare) return true;
    afz_call_enter(call, AFZ_IN_SETUP);
    void *state = NULL;
    const int status = r->kernel.prepare(&state, problem, r->backend.stream);
    problem->state = state;
    if (status && afz_call_wait(call, 0, NULL)) fail_with_status(call, "prepare", status);
    afz_call_enter(call, AFZ_IN_HARNESS);
    return status == 0;
}

void afz_call_release(const afz_call *call, afz_problem *problem) {
    const afz_kernel *kernel = &call->runner->kernel;
    if (!kernel->prepare || !kernel->release || call->runner->spent) return;
    afz_call_enter(call, AFZ_IN_KERNEL);
    kernel->release(problem->state);
    afz_call_enter(call, AFZ_IN_HARNESS);
}

bool afz_call_wait(afz_call *call, int status, afz_totals *totals) {
    afz_runner *r = call->runner;
    afz_error fault;
    const bool alive = r->backend.wait(totals, &fault);
    afz_call_enter(call, AFZ_IN_HARNESS);
    r->spent |= !alive;
    const char *refusal = r->backend.refusal ? r->backend.refusal() : NULL;
    if (refusal)
        return afz_call_step(
            call, afz_fail(call->error, "the GPU refused a launch of attnfuzz's own: %s", refusal));
    if (!alive)
        afz_result_fail(call->result, AFZ_CRASH, "the GPU faulted: %s", fault.text);
    else if (status)
        fail_with_status(call, call->in_backward ? "backward" : "launch", status);
    return alive && status == 0;
}

bool afz_call_collect(afz_call *call, int status, bool watched) {
    const afz_stage *stage = &call->runner->stage;
    if (afz_python_host && !status) status = afz_python_host->gather();
    if (stage->backend->device == AFZ_CPU) afz_call_enter(call, AFZ_IN_HARNESS);
    afz_stage_collect(stage, watched, call->entry);
    afz_totals totals;
    const bool queued = !call->to_scan || afz_judge_queue(call->to_scan, call->error);
    if (!afz_call_wait(call, status, &totals) || !afz_call_step(call, queued)) return false;
    call->hash = totals.hash;
    call->entry_hash = totals.entry_hash;
    for (int piece = 0; piece < AFZ_PIECES; piece++) {
        if (totals.before[piece] == totals.after[piece]) continue;
        const bool writable =
            piece < AFZ_ROLES ? !afz_role_is_input(piece) : piece == AFZ_WORKSPACE;
        afz_result_fail(call->result, AFZ_OVERWRITE,
                        writable ? "it wrote outside %s" : "it wrote to, or beside, the input %s",
                        afz_piece_name(piece));
        return false;
    }
    return true;
}

/* A launch with no poison also starts from a clean workspace. */
static int workspace_poison(const afz_call *call, const afz_setting *setting) {
    switch (call->runner->kernel.workspace_policy) {
    case AFZ_WORKSPACE_DIRTY: return setting->poison;
    case AFZ_WORKSPACE_ZERO_FIRST: return call->launches && setting->poison ? -1 : 0;
    default: return 0;
    }
}

static void dirty_after_prepare(const afz_backend *backend, const afz_setting *setting) {
    const afz_python *host = afz_python_host;
    backend->dirty(&(afz_chores){.spans = host ? host->decoys : NULL,
                                 .span_count = host ? host->decoy_count : 0,
                                 .poison = setting->poison});
}

/* The first launch on a case is traced, and in Python may compile. */
static int start_kernel(afz_call *call, const afz_problem *problem) {
    afz_runner *r = call->runner;
    const bool first = call->launches++ == 0;
    afz_call_enter(call, first && afz_python_host ? AFZ_IN_FIRST_CALL : AFZ_IN_KERNEL);
    afz_trace_into(first ? call->result->launches : NULL);
    int status = r->kernel.launch(problem, r->backend.stream);
    call->in_backward = !status && r->stage.c->grad;
    if (call->in_backward) status = r->kernel.backward(problem, r->backend.stream);
    afz_trace_into(NULL);
    if (afz_python_host) {
        *(first ? &r->watch->first_call : &r->watch->last_call) = afz_seconds() - r->watch->since;
        afz_call_enter(call, AFZ_IN_KERNEL);
    }
    return status;
}

bool afz_call_launch(afz_call *call, const afz_setting *wanted) {
    afz_runner *r = call->runner;
    /* A row that may be left unwritten must hash the same under either poison. */
    afz_setting chosen = *wanted;
    if (r->subject.conventions.empty_rows_any && chosen.poison) chosen.out_poison = 0xFF;
    const afz_setting *setting = &chosen;
    afz_stage *stage = &r->stage;
    const afz_backend *backend = &r->backend;
    if (!afz_call_step(call,
                       afz_stage_place(stage, setting, call->error) &&
                           afz_stage_place_workspace(stage, call->workspace_bytes, call->error)))
        return false;
    const bool idle = setting->traffic == AFZ_IDLE_DEVICE;
    const bool busy = setting->traffic == AFZ_BUSY_STREAM || (stage->c->busy_stream && !idle);
    if (busy && backend->stall) backend->stall();
    afz_stage_fill(stage, workspace_poison(call, setting));
    afz_problem problem;
    afz_call_problem(&problem, call, NULL);
    if (afz_python_host) afz_python_host->poison = setting->out_poison;
    if (!afz_call_prepare(call, &problem)) return false;
    if (r->kernel.prepare) dirty_after_prepare(backend, setting);
    if (idle) afz_call_enter(call, AFZ_IN_SETUP); /* `prepare` may have queued work */
    if (idle && !afz_call_wait(call, 0, NULL)) return false;
    const int status = start_kernel(call, &problem);
    const bool sound =
        (!idle || afz_call_wait(call, status, NULL)) && afz_call_collect(call, status, true);
    afz_call_release(call, &problem);
    return sound;
}
