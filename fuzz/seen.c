#include "fuzz/seen.h"

#include <search.h>
#include <stddef.h>

uint64_t afz_case_hash(const afz_case *c) {
    char text[AFZ_CASE_TEXT];
    afz_case_format(text, c);
    return afz_text_hash(text);
}

static int by_address(const void *a, const void *b) {
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static const void *key_of(uint64_t hash) {
    return (const void *)hash; /* NOLINT(performance-no-int-to-ptr) */
}

bool afz_seen_has(const afz_seen *seen, uint64_t hash) {
    return tfind(key_of(hash), &seen->tree, by_address);
}

bool afz_seen_add(afz_seen *seen, uint64_t hash) {
    if (afz_seen_has(seen, hash)) return false;
    tsearch(key_of(hash), &seen->tree, by_address);
    return true;
}

static void keep_key(void *key) {
    (void)key;
}

void afz_seen_free(afz_seen *seen) {
    tdestroy(seen->tree, keep_key);
    seen->tree = NULL;
}
