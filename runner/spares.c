#include "runner/spares.h"

enum { SPARES = 3 /* for each GPU */, MOST_SPARES = 16 * SPARES };

typedef struct spare {
    afz_process process;
    char gpu[sizeof((afz_runner_options *)0)->gpu];
} spare;

static spare spares[MOST_SPARES]; /* the oldest first */
static int count;
static afz_birth stocked; /* theirs, but for the GPU */

/* Padding that differs would only cost the spares. */
static void end_others(const afz_birth *birth) {
    afz_birth anywhere;
    memcpy(&anywhere, birth, sizeof anywhere);
    memset(anywhere.greeting.options.gpu, 0, sizeof spares->gpu);
    if (memcmp((const char *)&anywhere, (const char *)&stocked, sizeof stocked) != 0)
        while (count) afz_process_end(NULL, &spares[--count].process);
    memcpy(&stocked, &anywhere, sizeof stocked);
}

static bool take_oldest(afz_process *process, const char *gpu) {
    for (int i = 0; i < count; i++) {
        if (strcmp(spares[i].gpu, gpu) != 0) continue;
        *process = spares[i].process;
        memmove(spares + i, spares + i + 1, sizeof *spares * (size_t)(--count - i));
        return true;
    }
    return false;
}

static void start_more(const afz_birth *birth) {
    const char *gpu = birth->greeting.options.gpu;
    int lacking = SPARES;
    for (int i = 0; i < count; i++) lacking -= strcmp(spares[i].gpu, gpu) == 0;
    afz_error ignored;
    for (; lacking > 0 && count < MOST_SPARES; lacking--) {
        if (!afz_process_start(&spares[count].process, birth, &ignored)) return;
        memcpy(spares[count++].gpu, gpu, sizeof spares->gpu);
    }
}

bool afz_spares_take(afz_process *process, const afz_birth *birth, bool restock, afz_error *error) {
    end_others(birth);
    if (!take_oldest(process, birth->greeting.options.gpu) &&
        !afz_process_start(process, birth, error))
        return false;
    if (restock) start_more(birth);
    return true;
}
