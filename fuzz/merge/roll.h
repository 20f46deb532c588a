/* The roll of the shards that are being merged. */
#ifndef AFZ_FUZZ_MERGE_ROLL_H
#define AFZ_FUZZ_MERGE_ROLL_H

#include "fuzz/shard.h"

typedef struct afz_roll_entry {
    afz_shard shard;
    bool finished;
} afz_roll_entry;

/* All zero is empty. */
typedef struct afz_roll {
    afz_roll_entry *entries;
    int count;
} afz_roll;

/* `shards` is that field of a run's first line, and may be NULL. */
bool afz_roll_add(afz_roll *roll, const char *shards, bool finished, afz_error *error);

/* The shards, as that field has them, with `?` after each that is unfinished; to be freed. NULL if
 * there are none. */
char *afz_roll_text(const afz_roll *roll);

/* Names the shards that are missing or unfinished. Leaves the text empty if none is. */
void afz_roll_call(afz_error *absent, afz_roll *roll);
void afz_roll_free(afz_roll *roll);

#endif
