#include "runner/referee.h"

#include <errno.h>
#include <omp.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "runner/protocol.h"

static bool hear(bool *word, int socket) {
    afz_socket_await(socket, 0);
    return afz_socket_receive(socket, word, sizeof *word);
}

static void *answer_questions(void *state) {
    afz_referee *r = state;
    /* These threads spin, and each ruling waits for the slowest. So they leave cores over: for the
     * launches, for the driver's threads, and for workers that are starting. */
    omp_set_num_threads((int)afz_imax(omp_get_max_threads() * 3 / 4, 1));
    for (bool ruled = false; hear(&ruled, r->answerer);) {
        r->result = (afz_result){0};
        ruled = afz_judge_rule(&r->result, &r->exam, &r->scan, &r->error);
        afz_socket_send(r->answerer, &ruled, sizeof ruled);
    }
    return NULL;
}

static bool start(afz_referee *r, afz_error *error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return afz_fail(error, "cannot start MPFR's thread: %s", strerror(errno));
    r->asker = ends[0];
    r->answerer = ends[1];
    const int status = pthread_create(&r->thread, NULL, answer_questions, r);
    r->started = status == 0;
    if (r->started) return true;
    close(r->asker);
    close(r->answerer);
    return afz_fail(error, "cannot start MPFR's thread: %s", strerror(status));
}

bool afz_referee_ask(afz_referee *referee, const afz_exam *exam, const afz_scan *scan,
                     afz_error *error) {
    if (!referee->started && !start(referee, error)) return false;
    const size_t entries = (size_t)exam->problem.b;
    free(referee->lengths);
    int32_t *lengths = referee->lengths = malloc(2 * entries * sizeof *lengths);
    if (!lengths) return afz_fail(error, "out of memory");
    memcpy(lengths, exam->problem.host_q_lengths, entries * sizeof *lengths);
    memcpy(lengths + entries, exam->problem.host_k_lengths, entries * sizeof *lengths);
    referee->exam = *exam;
    referee->scan = *scan;
    if (exam->source.recipe) {
        referee->recipe = *exam->source.recipe;
        referee->exam.source = (afz_source){&referee->exam.problem, &referee->recipe};
    }
    referee->exam.problem.host_q_lengths = referee->recipe.q_lengths = lengths;
    referee->exam.problem.host_k_lengths = referee->recipe.k_lengths = lengths + entries;
    const bool asked = true;
    return afz_socket_send(referee->asker, &asked, sizeof asked) ||
           afz_fail(error, "MPFR's thread cannot be reached");
}

bool afz_referee_await(afz_result *result, afz_referee *referee, afz_error *error) {
    bool ruled = false;
    if (!hear(&ruled, referee->asker)) return afz_fail(error, "MPFR's thread cannot be reached");
    if (ruled)
        *result = referee->result;
    else
        *error = referee->error;
    return ruled;
}

void afz_referee_stop(afz_referee *referee) {
    if (!referee->started) return;
    close(referee->asker);
    pthread_join(referee->thread, NULL);
    close(referee->answerer);
    free(referee->lengths);
    *referee = (afz_referee){0};
}
