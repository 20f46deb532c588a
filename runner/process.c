#include "runner/process.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/shipped.h"

enum { CANNOT_EXECUTE = 127, MOST_DYING = 4 };

/* What a child starts with. */
typedef struct endowment {
    int socket, watch; /* become AFZ_WORKER_SOCKET and AFZ_WORKER_WATCH */
    const afz_birth *birth;
} endowment;

/* Importing PyTorch takes seconds. So a Python process does that and nothing else, and every
 * Python worker is a fork of one, made before OpenMP or CUDA has started. */
typedef struct nursery {
    char request; /* with a `t` it also imports what PyTorch's back ends need */
    pid_t pid;
    int socket;
} nursery;

/* They are two, as the back ends import Triton, whose settings a user's file may yet change. */
static nursery for_files = {.request = 'f'}, for_torch = {.request = 't'};

static void kill_group(pid_t pid) {
    kill(-pid, SIGKILL);
    kill(pid, SIGKILL);
}

static void reap(afz_error *how, pid_t pid) {
    int status = 0;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR) continue;
    while (waitpid(-pid, NULL, 0) > 0) continue;
    if (WIFSIGNALED(status))
        afz_error_set(how, "signal %d (%s)", WTERMSIG(status), strsignal(WTERMSIG(status)));
    else
        afz_error_set(how, "a call of exit(%d)", WEXITSTATUS(status));
}

/* Runs in the child. */
static void become(const char *program, char *const *arguments, const endowment *e) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpgid(0, 0);
    signal(SIGTTOU, SIG_IGN);
    const int moved[] = {fcntl(e->socket, F_DUPFD_CLOEXEC, 10),
                         fcntl(e->watch, F_DUPFD_CLOEXEC, 10)};
    dup2(moved[0], AFZ_WORKER_SOCKET);
    dup2(moved[1], AFZ_WORKER_WATCH);
    dup2(STDERR_FILENO, STDOUT_FILENO); /* what a kernel prints is not a result */
    char count[16];
    snprintf(count, sizeof count, "%d", e->birth->threads);
    if (e->birth->threads) setenv("OMP_NUM_THREADS", count, 0);
    /* Threads that spin for milliseconds starve the supervisor, and each other on a busy machine.
     */
    setenv("GOMP_SPINCOUNT", sysconf(_SC_NPROCESSORS_ONLN) >= 8 ? "100000" : "1000", 0);
    execvp(program, arguments);
    _exit(CANNOT_EXECUTE);
}

static bool start(pid_t *pid, const char *program, char *const *arguments, const endowment *e,
                  afz_error *error) {
    *pid = fork();
    if (*pid == 0) become(program, arguments, e);
    return *pid > 0 || afz_fail(error, "cannot start a worker: %s", strerror(errno));
}

static char *python_program(void) {
    char *named = getenv("ATTNFUZZ_PYTHON");
    return named && *named ? named : "python3";
}

/* The package is the one that came with this program, or else the one that Python has. */
static bool open_nursery(nursery *n, endowment e, afz_error *error) {
    char script[PATH_MAX];
    Dl_info library = {0};
    dladdr(n, &library);
    char *path = (char *)library.dli_fname;
    char *const shipped[] = {python_program(), script, path, NULL};
    char *const installed[] = {python_program(), "-m", "attnfuzz._nursery", path, NULL};
    const bool is_shipped = afz_shipped_find(script, "python/attnfuzz/_nursery.py");
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return afz_fail(error, "cannot start a worker: %s", strerror(errno));
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* the nursery orphans its forks, and they become ours */
    n->socket = ends[0];
    e.socket = ends[1];
    const bool started =
        start(&n->pid, python_program(), is_shipped ? shipped : installed, &e, error);
    close(ends[1]);
    return started;
}

static void send_descriptors(nursery *n, const endowment *e) {
    const int descriptors[] = {e->socket, e->watch};
    _Alignas(struct cmsghdr) char room[CMSG_SPACE(sizeof descriptors)] = {0};
    const struct msghdr message = {.msg_iov = &(struct iovec){&n->request, 1},
                                   .msg_iovlen = 1,
                                   .msg_control = room,
                                   .msg_controllen = sizeof room};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(sizeof descriptors);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), descriptors, sizeof descriptors);
    sendmsg(n->socket, &message, MSG_NOSIGNAL);
}

static bool ask_nursery(pid_t *pid, const endowment *e, afz_error *error) {
    const bool torch = strncmp(e->birth->greeting.selector, "torch:", strlen("torch:")) == 0;
    nursery *n = torch ? &for_torch : &for_files;
    if (n->pid <= 0 && !open_nursery(n, *e, error)) return false;
    send_descriptors(n, e);
    bool answered = false;
    /* Seconds are counted, as the clock also runs while a job is suspended. */
    for (int64_t waited = 0; !answered && (double)waited < e->birth->timeout; waited++)
        answered = afz_socket_await(n->socket, 1);
    if (answered && afz_socket_receive(n->socket, pid, sizeof *pid)) return true;
    kill_group(n->pid);
    reap(error, n->pid);
    close(n->socket);
    n->pid = 0;
    if (!answered)
        return afz_fail(error, "%s did not import PyTorch in %.3g s; --compile-timeout allows more",
                        python_program(), e->birth->timeout);
    return afz_fail(error,
                    "cannot run the Python '%s' (it ended with %s); name one that has PyTorch in "
                    "ATTNFUZZ_PYTHON",
                    python_program(), error->text);
}

bool afz_process_start(afz_process *process, const afz_birth *birth, afz_error *error) {
    int ends[2] = {-1, -1};
    const int watch = memfd_create("attnfuzz-watch", MFD_CLOEXEC);
    void *shared = watch >= 0 && ftruncate(watch, sizeof(afz_watch)) == 0
                       ? mmap(NULL, sizeof(afz_watch), PROT_READ, MAP_SHARED, watch, 0)
                       : MAP_FAILED;
    if (shared == MAP_FAILED || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return afz_fail(error, "cannot start a worker: %s", strerror(errno));
    *process = (afz_process){.socket = ends[0], .watch = shared};
    const endowment e = {ends[1], watch, birth};
    char *const arguments[] = {"attnfuzz", AFZ_WORKER_ARGUMENT, NULL};
    const bool started = afz_selector_is_python(birth->greeting.selector)
                             ? ask_nursery(&process->pid, &e, error)
                             : start(&process->pid, "/proc/self/exe", arguments, &e, error);
    close(watch);
    close(ends[1]);
    afz_socket_send(process->socket, &birth->greeting, sizeof birth->greeting);
    return started;
}

void afz_process_end(afz_error *how, const afz_process *process) {
    static pid_t dying[MOST_DYING];
    static int next;
    kill_group(process->pid);
    close(process->socket);
    munmap(process->watch, sizeof *process->watch);
    if (how) {
        reap(how, process->pid);
        return;
    }
    afz_error ignored;
    if (dying[next]) reap(&ignored, dying[next]);
    dying[next] = process->pid;
    next = (next + 1) % MOST_DYING;
}
