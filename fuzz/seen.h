/* A set of hashes, such as those of cases. */
#ifndef AFZ_FUZZ_SEEN_H
#define AFZ_FUZZ_SEEN_H

#include "core/case.h"

/* afz_text_hash of its canonical text. */
uint64_t afz_case_hash(const afz_case *c);

/* All zero is empty. */
typedef struct afz_seen {
    void *tree;
} afz_seen;

bool afz_seen_has(const afz_seen *seen, uint64_t hash);

/* Returns whether it is new. */
bool afz_seen_add(afz_seen *seen, uint64_t hash);
void afz_seen_free(afz_seen *seen);

#endif
