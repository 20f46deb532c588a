#include "runner/protocol.h"

#include <errno.h>
#include <omp.h>
#include <poll.h>
#include <sched.h>
#include <sys/socket.h>

#define POLLING_SECONDS 1e-3
enum { PLENTY_OF_CORES = 8 };

bool afz_socket_send(int socket, const void *message, size_t size) {
    for (size_t done = 0; done < size;) {
        const ssize_t sent = send(socket, (const char *)message + done, size - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR) return false;
        if (sent > 0) done += (size_t)sent;
    }
    return true;
}

bool afz_socket_receive(int socket, void *message, size_t size) {
    for (size_t done = 0; done < size;) {
        const ssize_t got = recv(socket, (char *)message + done, size - done, 0);
        if (got == 0 || (got < 0 && errno != EINTR)) return false;
        if (got > 0) done += (size_t)got;
    }
    return true;
}

bool afz_socket_await(int socket, double seconds) {
    static int cores;
    if (!cores) cores = omp_get_num_procs();
    struct pollfd wanted = {.fd = socket, .events = POLLIN};
    const double end = afz_seconds() + POLLING_SECONDS;
    for (; cores >= PLENTY_OF_CORES && afz_seconds() < end; sched_yield())
        if (poll(&wanted, 1, 0) > 0) return true;
    return poll(&wanted, 1, (int)(1000 * seconds)) > 0;
}
