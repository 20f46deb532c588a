#include "reports/compare/parts.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/keys.h"

enum { MAX_PARTS = 256, KEYS_STEP = 16, HEAD_SIZE_STEP = 2, LEAST_KEYS = 16, LEAST_HEAD_SIZE = 32 };

static bool add(afz_list *parts, const char *name, bool is_format, afz_match match) {
    afz_part *part = afz_list_item(parts, name, sizeof *part, MAX_PARTS);
    if (!part) return false;
    if ((part->count & (part->count - 1)) == 0) {
        afz_match *grown = reallocarray(part->matches, 2 * (size_t)part->count + 1, sizeof match);
        if (!grown) return false;
        part->matches = grown;
    }
    part->is_format = is_format;
    part->matches[part->count++] = match;
    return true;
}

static afz_phrase band_of(const char *key, int64_t size, int64_t least, int64_t step) {
    int64_t low = 0;
    int64_t high = least;
    for (; high < size; high *= step) low = high + 1;
    return afz_phrase_of("%s=%" PRId64 "..%" PRId64, key, low, high);
}

bool afz_parts_add(afz_list *parts, afz_match match) {
    const afz_facets f = afz_facets_of(match.after->case_text);
    bool ok = add(parts, "", false, match) &&
              add(parts, afz_phrase_of("dtype=%s", f.format).text, true, match) &&
              add(parts, afz_phrase_of("values=%s", f.family).text, false, match) &&
              add(parts, band_of("nk", f.nk, LEAST_KEYS, KEYS_STEP).text, false, match) &&
              add(parts, band_of("d", f.d, LEAST_HEAD_SIZE, HEAD_SIZE_STEP).text, false, match);
    for (uint32_t left = f.features; ok && left; left &= left - 1)
        ok = add(parts, afz_phrase_of("with %s", afz_feature_names[__builtin_ctz(left)]).text,
                 false, match);
    return ok;
}

static void part_release(void *item) {
    free(((afz_part *)item)->matches);
}

void afz_parts_free(afz_list *parts) {
    afz_list_free(parts, part_release);
}
