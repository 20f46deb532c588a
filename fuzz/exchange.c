#include "fuzz/exchange.h"

#include <stdlib.h>

#include "core/case_file.h"

/* Listing a folder on a cluster's file system is dear, so it gets a small part of the time. */
#define LEAST_PAUSE 1.0
#define PAUSE_OVER_LOOK 50

static bool note_file(void *state, const char *path, afz_error *error) {
    afz_exchange *x = state;
    if (!afz_seen_add(&x->files, afz_text_hash(basename(path)))) return true;
    char **grown = reallocarray(x->waiting, (size_t)x->count + 1, sizeof *grown);
    if (grown) x->waiting = grown;
    char *copy = grown ? strdup(path) : NULL;
    if (copy) grown[x->count++] = copy;
    return copy || afz_fail(error, "out of memory");
}

/* The search can do without the others' cases, so a look that fails is only tried again later. */
static void look(afz_exchange *x) {
    const double began = afz_seconds();
    if (began < x->next_look) return;
    afz_error ignored;
    afz_case_files(x->folder, note_file, x, &ignored);
    const double ended = afz_seconds();
    x->next_look = ended + fmax(LEAST_PAUSE, PAUSE_OVER_LOOK * (ended - began));
}

bool afz_exchange_take(afz_case *c, afz_exchange *exchange) {
    look(exchange);
    if (!exchange->count) return false;
    char *path = exchange->waiting[--exchange->count];
    afz_calls calls;
    afz_error ignored;
    const bool read = afz_calls_load(&calls, path, &ignored);
    free(path);
    if (read) *c = *afz_calls_last(&calls);
    return read && afz_corpus_fit(c, exchange->domain, exchange->machine);
}

bool afz_exchange_give(afz_exchange *exchange, const afz_case *c, const char *kernel,
                       afz_error *error) {
    afz_seen_add(&exchange->files, afz_text_hash(afz_corpus_name(c).text));
    return afz_corpus_save(exchange->folder, c, kernel, error);
}

void afz_exchange_free(afz_exchange *exchange) {
    while (exchange->count) free(exchange->waiting[--exchange->count]);
    free((void *)exchange->waiting);
    afz_seen_free(&exchange->files);
}
