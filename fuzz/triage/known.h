/* The known-findings file. A line is `KERNEL [key=pattern]... [kind=KIND] # reason`. */
#ifndef AFZ_FUZZ_TRIAGE_KNOWN_H
#define AFZ_FUZZ_TRIAGE_KNOWN_H

#include "core/domain.h"
#include "fuzz/triage/cause.h"

typedef struct afz_known_entry {
    const char *plugin; /* a pattern of its path; NULL for any kernel, built-in ones too */
    const char *kernel, *reason;
    uint32_t kinds; /* a bit for each afz_kind that it expects */
    afz_trait_set needs;
    uint32_t themes; /* a bit for each afz_theme that it needs */
    afz_domain pattern;
} afz_known_entry;

/* All zero has no entries. */
typedef struct afz_known {
    char *text;
    afz_known_entry *entries;
    int count;
} afz_known;

enum { AFZ_MAX_KNOWN = 1000 };

bool afz_known_load(afz_known *known, const char *path, afz_error *error);
void afz_known_free(afz_known *known);

/* Whether the entry is about this kernel, or a variant of it, and this case with its traits. */
bool afz_known_covers(const afz_known_entry *entry, const char *kernel, const afz_case *c,
                      afz_trait_set traits);

/* The index of the first entry that expects this failure, or -1. `passes_alone` says that the case
 * passes in a new process. */
int afz_known_find(const afz_known *known, const char *kernel, const afz_case *c,
                   const afz_result *failure, bool passes_alone);

#endif
