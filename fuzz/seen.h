/* A set of hashes, such as those of cases. */
#ifndef AFZ_FUZZ_SEEN_H
#define AFZ_FUZZ_SEEN_H

#include <stdbool.h>
#include <stdint.h>

/* All zero is empty. */
typedef struct afz_seen {
    void *tree;
} afz_seen;

bool afz_seen_has(const afz_seen *seen, uint64_t hash);

/* Returns whether it is new. */
bool afz_seen_add(afz_seen *seen, uint64_t hash);
void afz_seen_free(afz_seen *seen);

#endif
