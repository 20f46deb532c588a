#include "fuzz/engine.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fuzz/libfuzzer.h"
#include "runner/protocol.h"

afz_libfuzzer *afz_engine_libfuzzer;

/* The child's state. An input is a case's text. So that no worker waits for a mutation, the child
 * is one case ahead of libFuzzer: it hands a new case over, and gives libFuzzer the one before. */
static afz_engine *child;
static afz_proposal ahead;
static char given[AFZ_CASE_TEXT];
static bool is_given;

/* What the child hears of a case. */
typedef struct lesson {
    afz_coverage coverage;
    bool has_offer; /* an afz_case follows */
} lesson;

static void make(afz_proposal *p, afz_engine *engine, const afz_case *parent) {
    afz_error why;
    if (engine->next < engine->corpus->count) {
        afz_case_parse(&p->c, NULL, engine->corpus->entries[engine->next].text, &why);
        p->origin = engine->next;
        engine->next += engine->step;
    } else if (engine->has_offer) {
        *p = (afz_proposal){engine->offer, AFZ_OFFERED};
        engine->has_offer = false;
    } else {
        afz_propose(&p->c, &engine->proposer, parent);
        p->origin = AFZ_PROPOSED;
    }
}

static void hand_over(const afz_case *parent) {
    make(&ahead, child, parent);
    if (!afz_socket_send(child->socket, &ahead, sizeof ahead)) _exit(EXIT_SUCCESS);
}

static size_t mutate(uint8_t *data, size_t size, size_t most) {
    char text[AFZ_CASE_TEXT];
    afz_case parent = ahead.c;
    afz_key_set typed = 0;
    afz_error why;
    snprintf(text, sizeof text, "%.*s", (int)size, (const char *)data);
    /* If libFuzzer asks to go on from the last mutation, that is the case ahead. */
    const bool goes_on = *text && strcmp(text, given) == 0;
    const bool has_parent = goes_on || (afz_case_parse(&parent, &typed, text, &why) && typed);
    afz_case_format(given, &ahead.c);
    is_given = true;
    hand_over(has_parent ? &parent : NULL);
    size = strnlen(given, most);
    memcpy(data, given, size);
    return size;
}

static int run_input(const uint8_t *data, size_t size) {
    (void)data, (void)size;
    uint8_t *counters = afz_engine_libfuzzer->counters;
    counters[0] = 1; /* the driver gives up if its first, empty input sets none */
    if (!is_given) return 0;
    is_given = false;
    lesson heard;
    afz_socket_await(child->socket, 0);
    if (!afz_socket_receive(child->socket, &heard, sizeof heard) ||
        (heard.has_offer && !afz_socket_receive(child->socket, &child->offer, sizeof child->offer)))
        _exit(EXIT_SUCCESS);
    child->has_offer |= heard.has_offer;
    for (int i = 0; i < heard.coverage.count; i++) counters[heard.coverage.counters[i]] = 1;
    return 0;
}

static void drive(afz_engine *engine) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpgid(0, 0);
    signal(SIGTERM, SIG_IGN); /* a batch system sends it to all of a job's processes */
    const int nowhere = open("/dev/null", O_WRONLY);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
    child = engine;
    hand_over(NULL);
    char seed[32];
    char length[32];
    snprintf(seed, sizeof seed, "-seed=%u", (unsigned)(engine->proposer.random >> 33) | 1);
    snprintf(length, sizeof length, "-max_len=%d", AFZ_CASE_TEXT);
    char *words[] = {
        "attnfuzz",
        seed,
        length,
        "-timeout=0",
        "-handle_term=0",
        "-rss_limit_mb=0",
        "-detect_leaks=0",
        "-len_control=0",
        "-entropic=0", /* its counts for each input grow for as long as the run lasts */
        "-mutate_depth=2",
        "-verbosity=0",
        "-report_slow_units=999999999",
        NULL};
    char **argv = words;
    int argc = AFZ_COUNT(words) - 1;
    afz_engine_libfuzzer->mutate = mutate;
    afz_engine_libfuzzer->drive(&argc, &argv, run_input);
    _exit(EXIT_FAILURE);
}

bool afz_engine_guide(afz_engine *engine, afz_error *error) {
    int ends[2] = {-1, -1};
    const pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (pid < 0) return afz_fail(error, "cannot start libFuzzer: %s", strerror(errno));
    engine->socket = ends[pid == 0];
    close(ends[pid != 0]);
    if (pid == 0) drive(engine);
    engine->pid = pid;
    return true;
}

bool afz_engine_next(afz_proposal *proposal, afz_engine *engine, afz_error *error) {
    if (!engine->pid) {
        make(proposal, engine, NULL);
        return true;
    }
    afz_socket_await(engine->socket, 0);
    return afz_socket_receive(engine->socket, proposal, sizeof *proposal) ||
           afz_fail(error, "libFuzzer's process ended");
}

void afz_engine_learn(afz_engine *engine, const afz_coverage *coverage, const afz_case *offer) {
    if (!engine->pid) return;
    const lesson told = {*coverage, offer != NULL};
    afz_socket_send(engine->socket, &told, sizeof told);
    if (offer) afz_socket_send(engine->socket, offer, sizeof *offer);
}

void afz_engine_stop(afz_engine *engine) {
    if (!engine->pid) return;
    kill(engine->pid, SIGKILL);
    while (waitpid(engine->pid, NULL, 0) < 0 && errno == EINTR) continue;
    close(engine->socket);
    engine->pid = 0;
}
