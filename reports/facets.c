#include "reports/facets.h"

#include <stdlib.h>

#include "core/keys.h"

static void append_name(char *text, size_t size, const char *before, const char *value) {
    const int length = (int)strspn(value, "abcdefghijklmnopqrstuvwxyz0123456789_-");
    afz_append(text, size, "%s%.*s", before, length, value);
}

/* A list of lengths needs the feature `ragged`. */
static int64_t longest(afz_facets *facets, const char *value, uint32_t ragged) {
    int64_t most = 0;
    for (char *end = NULL;; value = end + 1) {
        most = afz_imax(most, strtoll(value, &end, 10));
        if (*end != ',') return afz_imin(most, AFZ_MAX_LENGTH);
        facets->features |= ragged;
    }
}

static void take(afz_facets *f, const afz_key *key, const char *value) {
    switch (key->offset) {
    case offsetof(afz_case, nq): f->nq = longest(f, value, AFZ_QUERY_LENGTHS); break;
    case offsetof(afz_case, nk): f->nk = longest(f, value, AFZ_LENGTHS); break;
    case offsetof(afz_case, d): f->d = longest(f, value, 0); break;
    case offsetof(afz_case, values): append_name(f->family, sizeof f->family, "", value); break;
    case offsetof(afz_case, dtype): append_name(f->format, sizeof f->format, "", value); break;
    case offsetof(afz_case, kv_dtype):
        append_name(f->format, sizeof f->format, " kv=", value);
        break;
    case offsetof(afz_case, out_dtype):
        append_name(f->format, sizeof f->format, " out=", value);
        break;
    default: break;
    }
    f->features |= key->feature;
}

/* Canonical text has its keys in the table's order, so each search starts where the last ended. */
afz_facets afz_facets_of(const char *case_text) {
    afz_facets facets = {0};
    const afz_key *next = afz_keys;
    AFZ_EACH_WORD (word, afz_case_words(case_text)) {
        const afz_key *key = next;
        while (key->name && !afz_word_sets(word, key->name)) key++;
        if (!key->name) continue;
        take(&facets, key, word + strlen(key->name) + 1);
        next = key + 1;
    }
    return facets;
}

const char *afz_case_words(const char *case_text) {
    const char *space = strchr(case_text, ' ');
    return space && afz_word_sets(case_text, "format") ? space + 1 : case_text;
}
