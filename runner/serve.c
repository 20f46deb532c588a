/* The worker's own side: it loads a kernel, and runs the trials that it is sent. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "runner/protocol.h"
#include "runner/worker.h"

static afz_declared declared[AFZ_MAX_SUBJECTS];
static afz_kernel kernels[AFZ_MAX_SUBJECTS];
static afz_runner runner;
static afz_shown shown;

static bool answer(const afz_reply *reply) {
    runner.watch->phase = AFZ_IN_HARNESS;
    return afz_socket_send(AFZ_WORKER_SOCKET, reply, sizeof *reply) &&
           (!reply->has_traceback ||
            afz_socket_send(AFZ_WORKER_SOCKET, afz_python_host->traceback, AFZ_PYTHON_TEXT)) &&
           reply->ok && !reply->last && afz_shown_send(&shown, AFZ_WORKER_SOCKET);
}

static bool obey(afz_reply *reply, const afz_order *order) {
    return order->showing.wanted
               ? afz_runner_show(&shown, &reply->result, &runner, &order->c, order->showing,
                                 &reply->error)
               : afz_runner_try(&reply->result, &runner, &order->c, order->timed, &reply->error);
}

static bool try_in_python(afz_reply *reply, const afz_order *order) {
    afz_python *host = afz_python_host;
    *host->traceback = *host->script.path = '\0';
    runner.watch->first_call = runner.watch->last_call = 0;
    afz_python_trim();
    const bool tried = (!order->scripted || afz_socket_receive(AFZ_WORKER_SOCKET, &host->script,
                                                               sizeof host->script)) &&
                       obey(reply, order);
    reply->compile = runner.watch->first_call - runner.watch->last_call;
    reply->has_traceback = tried && reply->result.verdict == AFZ_FAIL && *host->traceback;
    return tried;
}

static void serve(afz_reply *reply, const afz_greeting *greeting) {
    runner.kernel = kernels[0];
    runner.options = greeting->options;
    memcpy(declared->conventions, greeting->conventions, sizeof declared->conventions);
    reply->ok =
        reply->ok &&
        afz_subject_make(&runner.subject, &declared[0], greeting->contract, &reply->error) &&
        afz_runner_open(&runner, &reply->error);
    afz_python_lend_from(&runner.backend);
    if (reply->ok && afz_python_host && runner.backend.stream) afz_python_host->warm();
    reply->machine = runner.backend.machine;
    afz_order order;
    while (answer(reply)) {
        afz_socket_await(AFZ_WORKER_SOCKET, 0);
        if (!afz_socket_receive(AFZ_WORKER_SOCKET, &order, sizeof order)) return;
        reply->ok = afz_python_host ? try_in_python(reply, &order) : obey(reply, &order);
        reply->last = runner.spent || !reply->ok;
    }
}

/* `model` is all zero for the GPU. */
static void probe(afz_reply *reply, const afz_profile *model) {
    afz_probed probed;
    reply->ok =
        (model->size || afz_backend_open_gpu(&runner.backend, &reply->error) ||
         afz_fail(&reply->error, "the probe needs a GPU, or --model: %s", reply->error.text)) &&
        afz_probe(&probed, model->size ? model : NULL, &reply->error);
    reply->machine = runner.backend.machine;
    if (answer(reply)) afz_socket_send(AFZ_WORKER_SOCKET, &probed, sizeof probed);
}

/* Unlike SIG_IGN, this is not passed on to a program that the kernel starts. */
static void go_on(int number) {
    (void)number;
}

static void end_own_group(int number) {
    (void)number;
    kill(-getpid(), SIGKILL);
}

/* If the supervisor is killed, what the kernel started goes too, such as compilers. A fork of the
 * nursery has that parent only once it has been greeted. */
static void end_with_supervisor(void) {
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = end_own_group}, NULL);
    prctl(PR_SET_PDEATHSIG, SIGRTMIN);
}

static void make_ready_for_crashes(void) {
    end_with_supervisor();
    /* They are ordinary events: no core file, and no sanitizer's report. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(SIGSEGV, SIG_DFL);
    signal(SIGBUS, SIG_DFL);
    signal(SIGFPE, SIG_DFL);
    signal(SIGTERM,
           go_on); /* a batch system warns all of a job's processes, and that is no crash */
    setvbuf(stdout, NULL, _IOLBF, 0); /* the last lines that a kernel prints matter most */
    /* A program that the kernel starts must not keep the socket open, and so hide the crash. */
    fcntl(AFZ_WORKER_SOCKET, F_SETFD, FD_CLOEXEC);
    close(AFZ_WORKER_WATCH);
}

bool afz_worker_main(void) {
    afz_greeting greeting;
    runner.watch =
        mmap(NULL, sizeof *runner.watch, PROT_READ | PROT_WRITE, MAP_SHARED, AFZ_WORKER_WATCH, 0);
    if (runner.watch == MAP_FAILED ||
        !afz_socket_receive(AFZ_WORKER_SOCKET, &greeting, sizeof greeting))
        return false;
    make_ready_for_crashes();
    if (*greeting.options.gpu) setenv("CUDA_VISIBLE_DEVICES", greeting.options.gpu, 1);
    runner.watch->since = afz_seconds();
    runner.watch->phase = AFZ_IN_SETUP;
    afz_reply reply = {0};
    if (greeting.errand == AFZ_FIND_GPU) {
        reply.ok = afz_backend_open_gpu(&runner.backend, &reply.error);
        reply.machine = runner.backend.machine;
        return answer(&reply);
    }
    if (greeting.errand == AFZ_PROBE) {
        probe(&reply, &greeting.options.profile);
        return true;
    }
    reply.count = afz_kernels_select(declared, kernels, greeting.selector, &reply.error);
    reply.ok = reply.count > 0;
    if (greeting.errand == AFZ_SERVE)
        serve(&reply, &greeting);
    else if (answer(&reply))
        afz_socket_send(AFZ_WORKER_SOCKET, declared, sizeof *declared * (size_t)reply.count);
    return true;
}

bool afz_python_serve(afz_python *host) {
    afz_python_host = host;
    return afz_worker_main();
}
