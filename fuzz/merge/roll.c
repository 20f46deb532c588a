#include "fuzz/merge/roll.h"

#include <inttypes.h>
#include <stdio.h>

bool afz_roll_add(afz_roll *roll, const char *shards, bool finished, afz_error *error) {
    for (afz_shard shard; shards && (shards = afz_shard_parse(&shard, shards));) {
        afz_roll_entry *grown = reallocarray(roll->entries, (size_t)roll->count + 1, sizeof *grown);
        if (!grown) return afz_fail(error, "out of memory");
        roll->entries = grown;
        grown[roll->count++] = (afz_roll_entry){shard, finished && *shards != '?'};
        shards += *shards == '?';
    }
    return true;
}

char *afz_roll_text(const afz_roll *roll) {
    char *text = NULL;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    if (!file) return NULL;
    for (const afz_roll_entry *e = roll->entries; e < roll->entries + roll->count; e++)
        fprintf(file, "%s%" PRId64 "/%" PRId64 "%s", ftell(file) ? " " : "", e->shard.index,
                e->shard.count, e->finished ? "" : "?");
    if (fclose(file) == 0 && size) return text;
    free(text);
    return NULL;
}

static int by_shard(const void *left, const void *right) {
    const afz_shard *a = &((const afz_roll_entry *)left)->shard;
    const afz_shard *b = &((const afz_roll_entry *)right)->shard;
    return a->count != b->count ? (a->count > b->count) - (a->count < b->count)
                                : (a->index > b->index) - (a->index < b->index);
}

/* The shards from `first` up to `end`. Shard 0 has another name where they count from 1. */
static void name(afz_error *absent, int64_t first, int64_t end, int64_t count, const char *state) {
    char *text = absent->text;
    const size_t size = sizeof absent->text;
    if (first >= end) return;
    const bool one = end - first == 1;
    afz_append(text, size, "%sshard%s %" PRId64 "/%" PRId64, *text ? "; " : "", one ? "" : "s",
               first, count);
    if (first == 0) afz_append(text, size, " (or %" PRId64 "/%" PRId64 ")", count, count);
    if (!one) afz_append(text, size, " to %" PRId64 "/%" PRId64, end - 1, count);
    afz_append(text, size, " %s %s", one ? "is" : "are", state);
}

void afz_roll_call(afz_error *absent, afz_roll *roll) {
    *absent->text = '\0';
    if (roll->count) qsort(roll->entries, (size_t)roll->count, sizeof *roll->entries, by_shard);
    int64_t next = 0;
    for (int i = 0; i < roll->count; i++) {
        const afz_shard shard = roll->entries[i].shard;
        name(absent, next, shard.index, shard.count, "missing");
        next = shard.index + 1;
        if (!roll->entries[i].finished) name(absent, shard.index, next, shard.count, "unfinished");
        if (i + 1 < roll->count && roll->entries[i + 1].shard.count == shard.count) continue;
        name(absent, next, shard.count, shard.count, "missing");
        next = 0;
    }
}

void afz_roll_free(afz_roll *roll) {
    free(roll->entries);
}
