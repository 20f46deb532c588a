#include "runner/spares.h"

enum { SPARES = 3 };

static afz_process spares[SPARES]; /* the oldest first */
static int count;
static afz_birth stocked;

bool afz_spares_take(afz_process *process, const afz_birth *birth, bool restock, afz_error *error) {
    /* Padding that differs would only cost the spares. */
    if (memcmp((const char *)birth, (const char *)&stocked, sizeof stocked) != 0)
        while (count) afz_process_end(NULL, &spares[--count]);
    memcpy(&stocked, birth, sizeof stocked);
    if (count) {
        *process = spares[0];
        memmove(spares, spares + 1, sizeof *spares * (size_t)--count);
    } else if (!afz_process_start(process, birth, error)) {
        return false;
    }
    afz_error ignored;
    while (restock && count < SPARES && afz_process_start(&spares[count], birth, &ignored)) count++;
    return true;
}
