/* The cases that other searches have put in a corpus folder, and go on putting there. */
#ifndef AFZ_FUZZ_EXCHANGE_H
#define AFZ_FUZZ_EXCHANGE_H

#include "fuzz/corpus.h"
#include "fuzz/seen.h"

/* The caller sets the first three fields, and the rest start as zero. */
typedef struct afz_exchange {
    const char *folder;
    const afz_domain *domain;
    const afz_machine *machine;

    afz_seen files; /* that have been listed, or that this search wrote */
    char **waiting; /* paths, the last to be listed on top */
    int count;
    double next_look;
} afz_exchange;

/* Gives a case, fitted to the domain, if one is waiting. A file that has gone is passed over. */
bool afz_exchange_take(afz_case *c, afz_exchange *exchange);

/* afz_corpus_save, of a case that afz_exchange_take is not to give back. */
bool afz_exchange_give(afz_exchange *exchange, const afz_case *c, const char *kernel,
                       afz_error *error);
void afz_exchange_free(afz_exchange *exchange);

#endif
