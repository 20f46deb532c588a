/* One of several searches that make a run together. */
#ifndef AFZ_FUZZ_SHARD_H
#define AFZ_FUZZ_SHARD_H

#include <stdlib.h>

#include "core/base.h"

typedef struct afz_shard {
    int64_t index, count; /* the index is from 0, and shard N of N is shard 0 */
} afz_shard;

/* Reads "I/N" from the start of `text`. Returns what follows it, or NULL if it is no shard. */
static inline const char *afz_shard_parse(afz_shard *shard, const char *text) {
    char *end = NULL;
    const long index = strtol(text, &end, 10);
    const long count = end != text && *end == '/' ? strtol(end + 1, &end, 10) : 0;
    if (count < 1 || index < 0 || index > count) return NULL;
    *shard = (afz_shard){index % count, count};
    return end;
}

#endif
