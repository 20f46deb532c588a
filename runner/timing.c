/* Times a kernel. One sample is one launch on each of several copies of the stage, so that no
 * launch finds its inputs in the cache, and a short kernel's are replayed from a graph. */
#include <stdlib.h>

#include "runner/launch.h"

enum { MOST_COPIES = 512, LEAST_SAMPLES = 5, MOST_SAMPLES = 200, COPY_ALIGNMENT = 4096 };
#define WARM_UP_SECONDS 0.05
#define MEASURED_SECONDS 0.25
#define SHORT_SECONDS 1e-3 /* under this, the cost of launching would show */

typedef struct rotation {
    afz_call *call;
    afz_slot slot;
    afz_problem problems[MOST_COPIES];
    int count;     /* that are prepared; the first is the stage itself */
    bool backward; /* the pass that is timed */
    void *graph;   /* of that pass */
} rotation;

/* The bytes of one copy; 0 if the stage is scattered, and cannot be copied. */
static int64_t copy_bytes(const afz_stage *stage) {
    int64_t bytes = 0;
    for (const afz_piece *p = stage->pieces; p < stage->pieces + AFZ_PIECES; p++) {
        if (p->start && p->start == p->far.base) return 0;
        bytes += afz_round_up(p->bytes, COPY_ALIGNMENT);
    }
    return bytes;
}

static bool add_copy(rotation *r) {
    const afz_stage *stage = &r->call->runner->stage;
    char *starts[AFZ_PIECES] = {NULL};
    char *at = r->count ? r->slot.base + (r->count - 1) * copy_bytes(stage) : NULL;
    for (int i = 0; at && i < AFZ_PIECES; i++) {
        const afz_piece *p = &stage->pieces[i];
        if (!p->start) continue;
        stage->backend->copy(starts[i] = at, p->start, p->bytes);
        at += afz_round_up(p->bytes, COPY_ALIGNMENT);
    }
    afz_problem *problem = &r->problems[r->count];
    afz_call_problem(problem, r->call, r->count ? starts : NULL);
    if (!afz_call_prepare(r->call, problem)) return false;
    r->count++;
    return true;
}

static int launch_all(const rotation *r, bool backward) {
    const afz_runner *runner = r->call->runner;
    int status = 0;
    for (int i = 0; i < r->count && !status; i++) {
        afz_call_enter(r->call, AFZ_IN_KERNEL);
        status = (backward ? runner->kernel.backward
                           : runner->kernel.launch)(&r->problems[i], runner->backend.stream);
    }
    r->call->in_backward = backward;
    return status;
}

/* Runs one pass on every copy, and gives the seconds of one launch. */
static bool run_pass(double *seconds, const rotation *r, bool backward) {
    void *graph = backward == r->backward ? r->graph : NULL;
    const afz_runner *runner = r->call->runner;
    const afz_backend *backend = &runner->backend;
    const bool cleared = runner->kernel.workspace_policy == AFZ_WORKSPACE_ZERO_EACH && !backward;
    for (int i = 0; cleared && i < r->count; i++)
        if (r->problems[i].workspace)
            backend->zero(r->problems[i].workspace, (int64_t)r->problems[i].workspace_size);
    afz_call_enter(r->call, AFZ_IN_KERNEL);
    if (afz_python_host && !backward) afz_python_host->reset();
    if (graph) backend->stall(); /* so that the clock does not count the graph's own launch */
    backend->clock_start();
    if (graph) backend->replay(graph);
    const int status = graph ? 0 : launch_all(r, backward);
    *seconds = backend->clock_stop() / r->count;
    return afz_call_wait(r->call, status, NULL);
}

/* A backward pass may use up what the forward pass left it, so each follows one of its own. */
static bool sample(double *seconds, const rotation *r) {
    return run_pass(seconds, r, false) && (!r->backward || run_pass(seconds, r, true));
}

static void drop_graph(rotation *r) {
    if (r->graph) r->call->runner->backend.forget(r->graph);
    r->graph = NULL;
}

static void capture(rotation *r) {
    const afz_backend *backend = &r->call->runner->backend;
    backend->capture_start();
    const int status = launch_all(r, r->backward);
    r->graph = backend->capture_stop();
    afz_call_enter(r->call, AFZ_IN_HARNESS);
    if (status) drop_graph(r);
}

static bool arrange(rotation *r, afz_timing *timing) {
    const afz_stage *stage = &r->call->runner->stage;
    const afz_backend *backend = stage->backend;
    double once = 0;
    if (!add_copy(r) || !sample(&once, r)) return false;
    const int64_t bytes = copy_bytes(stage);
    const double for_cold = 3 * backend->machine.cache / fmax(timing->bytes, 1);
    double copies = ceil(fmax(for_cold, SHORT_SECONDS / 4 / once));
    copies = fmin(copies, fmin(MOST_COPIES, MEASURED_SECONDS / once));
    copies = bytes ? fmax(floor(fmin(copies, backend->machine.memory / 8 / (double)bytes)), 1) : 1;
    timing->cold = copies >= for_cold;
    if (!afz_call_step(r->call, afz_slot_fit(&r->slot, backend, ((int64_t)copies - 1) * bytes,
                                             r->call->error)))
        return false;
    while (r->count < copies)
        if (!add_copy(r)) return false;
    if (once < SHORT_SECONDS && backend->capture_start) capture(r);
    timing->graph = r->graph;
    return true;
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static bool measure(afz_timing *timing, const rotation *r) {
    double seconds[MOST_SAMPLES];
    for (const double end = afz_seconds() + WARM_UP_SECONDS; afz_seconds() < end;)
        if (!sample(seconds, r)) return false;
    size_t n = 0;
    for (const double end = afz_seconds() + MEASURED_SECONDS;
         n < LEAST_SAMPLES || (n < MOST_SAMPLES && afz_seconds() < end); n++)
        if (!sample(&seconds[n], r)) return false;
    qsort(seconds, n, sizeof *seconds, by_value);
    const double median = (seconds[(n - 1) / 2] + seconds[n / 2]) / 2;
    timing->samples = (int64_t)n;
    timing->median_us = 1e6 * median;
    timing->noise = (seconds[3 * n / 4] - seconds[n / 4]) / median;
    return true;
}

/* The bytes that any kernel must move: Q, the output, a mask and a bias once, and the keys and
 * values that some query can see. */
static double least_bytes(const afz_problem *p) {
    const afz_geometry geometry = afz_problem_geometry(p);
    double bytes = (double)(afz_tensor_bytes(&p->mask) + afz_tensor_bytes(&p->bias));
    for (int b = 0; b < p->b; b++) {
        const int nq = p->host_q_lengths[b];
        if (nq == 0) continue;
        const afz_sight first = afz_sight_of(&geometry, 0, nq, p->host_k_lengths[b]);
        const afz_sight last = afz_sight_of(&geometry, nq - 1, nq, p->host_k_lengths[b]);
        const double keys = last.hi - first.lo + first.first_hi - first.first_lo;
        bytes += keys * p->hkv * (p->d + p->dv) * afz_dtype_size((int)p->k.dtype) +
                 (double)nq * p->hq *
                     (p->d * afz_dtype_size((int)p->q.dtype) +
                      p->dv * afz_dtype_size((int)p->out.dtype));
    }
    return bytes;
}

/* For one pair, in the products that the wanted gradients need: the scores again, dP, and their
 * own. With all of them that is the customary five products to the forward pass's two. */
static double backward_channels(const afz_case *c) {
    const bool dq = c->grad & afz_grad_bit(AFZ_GRAD_Q), dk = c->grad & afz_grad_bit(AFZ_GRAD_K);
    const bool dv = c->grad & afz_grad_bit(AFZ_GRAD_V), dp = c->grad != afz_grad_bit(AFZ_GRAD_V);
    return (double)((1 + dq + dk) * c->d + (dp + dv) * c->dv);
}

/* The backward pass reads what the forward pass reads and writes, and writes as much again.
 * Autograd launches from a thread of its own, which a graph does not capture. */
static bool measure_backward(afz_timing *timing, const afz_timing *forward, rotation *r) {
    const afz_runner *runner = r->call->runner;
    const afz_case *c = runner->stage.c;
    double once = 0;
    drop_graph(r);
    r->backward = true;
    if (!sample(&once, r)) return false;
    if (once < SHORT_SECONDS && runner->backend.capture_start && !afz_python_host) {
        if (!run_pass(&once, r, false)) return false;
        capture(r);
    }
    *timing = (afz_timing){.flops = 2 * afz_case_pairs(c) * backward_channels(c),
                           .bytes = 2 * forward->bytes,
                           .graph = r->graph,
                           .cold = forward->cold};
    return measure(timing, r);
}

bool afz_call_time(afz_timing *timing, afz_timing *backward, afz_call *call) {
    const afz_stage *stage = &call->runner->stage;
    rotation *r = calloc(1, sizeof *r);
    if (!r) return afz_call_step(call, afz_fail(call->error, "out of memory"));
    r->call = call;
    if (afz_python_host) afz_python_host->poison = AFZ_PYTHON_TIMED;
    timing->flops = 2 * afz_case_pairs(stage->c) * (double)(stage->c->d + stage->c->dv);
    timing->bytes = least_bytes(stage->logical);
    /* Collecting poisons the outputs, so what is judged comes from one more sample alone. */
    double unused = 0;
    const bool timed = arrange(r, timing) && measure(timing, r) &&
                       (!stage->c->grad || measure_backward(backward, timing, r)) &&
                       afz_call_collect(call, 0, false) && sample(&unused, r) &&
                       afz_call_collect(call, 0, false);
    drop_graph(r);
    for (int i = 0; i < r->count; i++) afz_call_release(call, &r->problems[i]);
    afz_slot_free(&r->slot, stage->backend);
    free(r);
    return timed;
}
