#include "runner/worker.h"

#include <stdio.h>
#include <sys/socket.h>

#include "runner/spares.h"

/* The default timeout: this, and the case's arithmetic at a rate that any kernel reaches. */
#define BASE_TIMEOUT 5.0
#define SLOWEST_CPU_FLOPS 2e7
#define SLOWEST_GPU_FLOPS 2e8
#define BOTH_PASSES 3.5 /* times the forward pass's arithmetic */
#define HASTE 25
#define LEAST_IMPORT_TIMEOUT 120.0
#define LONGEST_STALL 30.0
#define LITTLE_MEMORY 0.02 /* of the device's */
#define GLANCE_SECONDS 0.02
#define LONGEST_GLANCE 0.1

static const afz_case *last_case(const afz_worker *w) {
    return &w->recent[(w->served - 1) % AFZ_MAX_CALLS];
}

/* Ends the process. `how` is as for afz_process_end. */
static void reap(afz_error *how, afz_worker *w) {
    afz_process_end(how, &(afz_process){w->pid, w->socket, w->watch});
    w->pid = 0;
}

/* Where a new process is dearest. A spare that is starting would disturb a timing. */
static bool keeps_spares(const afz_worker *w) {
    return w->is_python && *w->machine.gpu && !w->timed;
}

/* Whether the next process need not wait for this one's memory. */
static bool holds_little(const afz_worker *w) {
    afz_problem unused;
    return w->served && afz_case_problem(&unused, last_case(w)) < LITTLE_MEMORY * w->machine.memory;
}

void afz_worker_stop(afz_worker *worker) {
    if (!worker->pid) return;
    if (keeps_spares(worker) && holds_little(worker)) {
        reap(NULL, worker);
        return;
    }
    /* A moment to end by itself, so that profilers and sanitizers can write their reports. */
    shutdown(worker->socket, SHUT_WR);
    afz_socket_await(worker->socket, 2);
    afz_error ignored;
    reap(&ignored, worker);
}

typedef enum outcome { ANSWERED, DIED, TIMED_OUT } outcome;

/* A Python kernel's first call on a case may compile. How long that call took also shows how slow
 * the kernel can be, as under an interpreter. A driver may compile PTX in any call. */
static double allowed_seconds(const afz_worker *w, afz_phase phase) {
    const bool by_default = w->options.timeout == 0 && !w->hasty;
    const double more =
        2 * w->watch->first_call + (w->machine.translates ? w->options.compile_timeout : 0);
    if (phase == AFZ_IN_KERNEL) return w->patience + (by_default ? more : 0);
    if (phase == AFZ_IN_SETUP) return w->options.compile_timeout;
    const double usual = fmax(2 * w->longest_compile, *w->machine.gpu ? BASE_TIMEOUT : 1);
    return fmax(w->patience, fmin(w->options.compile_timeout, w->hasty ? usual : INFINITY));
}

/* The timeout that the trial has passed, or 0. A first call that waits for the GPU is not
 * compiling, but an autotuner may have queued many launches. */
static double timeout_passed(const afz_worker *w) {
    const afz_phase phase = w->watch->phase;
    const double now = afz_seconds(), waiting_since = w->watch->waiting_since;
    if (phase == AFZ_IN_HARNESS) return 0;
    const double to_wait = fmax(allowed_seconds(w, AFZ_IN_KERNEL), w->hasty ? 0 : BASE_TIMEOUT);
    if (phase == AFZ_IN_FIRST_CALL && waiting_since > 0 && now - waiting_since > to_wait)
        return to_wait;
    const double allowed = allowed_seconds(w, phase);
    return now - w->watch->since > allowed ? allowed : 0;
}

/* As timeout_passed, but the silence must have been watched for that long: the clock also runs
 * while a job is suspended. */
static double look(afz_worker *w) {
    const double passed = timeout_passed(w), since = w->watch->since, now = afz_seconds();
    if (since != w->silent_since) w->watched = 0;
    w->watched += fmin(now - fmax(w->last_look, since), LONGEST_GLANCE);
    w->silent_since = since;
    w->last_look = now;
    return w->watched >= passed ? passed : 0;
}

bool afz_worker_is_late(afz_worker *worker) {
    return look(worker) > 0;
}

/* Another process can hold up a GPU or its driver for seconds. That would hold up a new process
 * too, so this waits until one has been served. Returns false if it does not apply. */
static bool wait_for_gpu(const afz_worker *w) {
    if (!*w->machine.gpu || w->hasty || w->options.timeout > 0) return false;
    const afz_birth birth = {.greeting = {.errand = AFZ_FIND_GPU, .options = w->options.runner}};
    afz_process newcomer;
    afz_error ignored;
    if (!afz_process_start(&newcomer, &birth, &ignored)) return false;
    afz_socket_await(newcomer.socket, LONGEST_STALL);
    afz_process_end(NULL, &newcomer);
    return true;
}

/* Waits for something to read, and returns 0; or else the timeout that passed. */
static double watch_for_hang(afz_phase *phase, afz_worker *w) {
    for (bool waited = false; !afz_socket_await(w->socket, GLANCE_SECONDS);) {
        const double passed = look(w);
        *phase = w->watch->phase;
        if (passed > 0 && (waited || !wait_for_gpu(w))) return passed;
        waited = passed > 0;
    }
    return 0;
}

static outcome await_reply(afz_reply *reply, afz_phase *phase, afz_worker *w, afz_error *how) {
    const double passed = watch_for_hang(phase, w);
    const bool late = passed > 0;
    if (late) afz_error_set(how, "no answer in %.3g s", passed);
    if (!late && afz_socket_receive(w->socket, reply, sizeof *reply)) return ANSWERED;
    afz_error death;
    if (!late) *phase = w->watch->phase;
    reap(late ? &death : how, w);
    return late ? TIMED_OUT : DIED;
}

static bool greet(afz_reply *reply, afz_worker *w, afz_errand errand, const char *selector,
                  afz_error *error) {
    afz_birth birth = {.greeting = {.errand = errand, .options = w->options.runner},
                       .threads = w->options.threads,
                       .timeout = fmax(w->options.compile_timeout, LEAST_IMPORT_TIMEOUT)};
    afz_greeting *greeting = &birth.greeting;
    if (snprintf(greeting->selector, AFZ_NAME_SIZE, "%s", selector) > AFZ_NAME_SIZE - 256)
        return afz_fail(error, "a kernel's name is longer than %d characters", AFZ_NAME_SIZE - 256);
    if (w->subject) {
        memcpy(greeting->contract, w->subject->declared.contract, sizeof greeting->contract);
        memcpy(greeting->conventions, w->subject->declared.conventions,
               sizeof greeting->conventions);
    }
    afz_process process;
    if (!afz_spares_take(&process, &birth, keeps_spares(w), error)) return false;
    w->pid = process.pid;
    w->socket = process.socket;
    w->watch = process.watch;
    w->served = 0;
    w->is_python = afz_selector_is_python(selector);
    afz_phase phase = AFZ_IN_SETUP;
    const outcome end = await_reply(reply, &phase, w, error);
    if (end != ANSWERED)
        return afz_fail(error, "%s failed while it was loading: %s%s", selector, error->text,
                        end == TIMED_OUT ? "; --compile-timeout allows more" : "");
    if (reply->ok) return true;
    *error = reply->error;
    afz_worker_stop(w);
    return false;
}

bool afz_worker_start(afz_worker *worker, afz_error *error) {
    afz_reply reply;
    if (worker->pid) return true;
    if (!greet(&reply, worker, AFZ_SERVE, worker->subject->declared.name, error)) return false;
    worker->machine = reply.machine;
    return true;
}

static bool send_order(afz_worker *w, const afz_case *c, afz_error *error) {
    const afz_order order = {
        .c = *c, .timed = w->timed, .showing = w->showing, .scripted = w->script};
    if (!afz_worker_start(w, error)) return false;
    afz_socket_send(w->socket, &order, sizeof order); /* if it is gone, collecting will tell */
    if (w->script) afz_socket_send(w->socket, w->script, sizeof *w->script);
    w->recent[w->served++ % AFZ_MAX_CALLS] = order.c;
    return true;
}

bool afz_worker_submit(afz_worker *worker, const afz_case *c, bool timed, afz_error *error) {
    const double flops = 2 * (double)c->b * (double)c->hq * (double)afz_lengths_max(&c->nq) *
                         (double)afz_lengths_max(&c->nk) * (double)(c->d + c->dv) *
                         (c->grad ? BOTH_PASSES : 1);
    const bool gpu = worker->subject->declared.device == AFZ_CUDA;
    const double by_default = BASE_TIMEOUT + flops / (gpu ? SLOWEST_GPU_FLOPS : SLOWEST_CPU_FLOPS);
    worker->patience = worker->options.timeout > 0 ? worker->options.timeout : by_default;
    if (worker->hasty) worker->patience = fmin(worker->patience, by_default / HASTE);
    worker->timed = timed;
    return send_order(worker, c, error);
}

static bool fail_on_case(const afz_worker *w, const afz_error *cause, afz_error *error) {
    char text[AFZ_CASE_TEXT];
    afz_case_format(text, last_case(w));
    return afz_fail(error, "%s, on %s", cause->text, text);
}

bool afz_worker_collect(afz_result *result, afz_worker *worker, afz_error *error) {
    afz_reply reply;
    afz_phase phase = AFZ_IN_HARNESS;
    worker->compile = 0;
    outcome end = await_reply(&reply, &phase, worker, error);
    if (end == DIED && phase == AFZ_IN_HARNESS) {
        /* An earlier call of the kernel may have spoiled the process, so a fresh one decides. */
        if (!send_order(worker, last_case(worker), error)) return false;
        end = await_reply(&reply, &phase, worker, error);
        if (end == DIED && phase == AFZ_IN_HARNESS) {
            afz_error_set(error, "the worker was ended outside the kernel by %s", error->text);
            return fail_on_case(worker, error, error);
        }
    }
    if (end != ANSWERED) {
        *result = (afz_result){0};
        afz_result_fail(result, end == DIED ? AFZ_CRASH : AFZ_HANG,
                        end == DIED ? "its process was ended by %s" : "%s", error->text);
        return true;
    }
    if (reply.has_traceback)
        afz_socket_receive(worker->socket, worker->traceback, sizeof worker->traceback);
    if (reply.last) afz_worker_stop(worker);
    *result = reply.result;
    worker->compile = reply.compile;
    worker->longest_compile = fmax(worker->longest_compile, reply.compile);
    return reply.ok || fail_on_case(worker, &reply.error, error);
}

bool afz_worker_try(afz_result *result, afz_worker *worker, const afz_case *c, bool timed,
                    afz_error *error) {
    return afz_worker_submit(worker, c, timed, error) && afz_worker_collect(result, worker, error);
}

void afz_worker_history(afz_calls *calls, const afz_worker *worker) {
    calls->count = (int)afz_imin(worker->served, AFZ_MAX_CALLS);
    for (int i = 0; i < calls->count; i++)
        calls->of[i] = worker->recent[(worker->served - calls->count + i) % AFZ_MAX_CALLS];
}

int afz_worker_select(afz_declared declared[AFZ_MAX_SUBJECTS], const char *selector,
                      const afz_worker_options *options, afz_error *error) {
    afz_worker w = {.options = *options};
    afz_reply reply;
    if (!greet(&reply, &w, AFZ_SELECT, selector, error)) return 0;
    const bool whole =
        afz_socket_receive(w.socket, declared, sizeof *declared * (size_t)reply.count);
    afz_worker_stop(&w);
    if (!whole) afz_error_set(error, "%s failed while it was loading", selector);
    return whole ? reply.count : 0;
}

bool afz_worker_find_gpu(afz_machine *machine, const afz_worker_options *options,
                         afz_error *error) {
    afz_worker w = {.options = *options};
    afz_reply reply;
    if (!greet(&reply, &w, AFZ_FIND_GPU, "the GPU", error)) return false;
    *machine = reply.machine;
    afz_worker_stop(&w);
    return true;
}

bool afz_worker_probe(afz_probed *probed, afz_machine *machine, const afz_worker_options *options,
                      afz_error *error) {
    afz_worker w = {.options = *options};
    afz_reply reply;
    if (!greet(&reply, &w, AFZ_PROBE, "the probe", error)) return false;
    *machine = reply.machine;
    const bool whole = afz_socket_receive(w.socket, probed, sizeof *probed);
    afz_worker_stop(&w);
    return whole || afz_fail(error, "the probe ended before it had answered");
}
