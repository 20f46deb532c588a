/* A folder of cases that grows across runs: each one covered something that none before it had. */
#ifndef AFZ_FUZZ_CORPUS_H
#define AFZ_FUZZ_CORPUS_H

#include "core/domain.h"
#include "fuzz/shard.h"
#include "runner/device.h"

typedef struct afz_corpus_entry {
    char *text, *path;
    double cost;
    bool is_named;  /* by the user */
    bool removable; /* the fuzzer wrote it, and it is inside the domain as it stands */
} afz_corpus_entry;

/* All zero is empty. */
typedef struct afz_corpus {
    afz_corpus_entry *entries;
    int count;
} afz_corpus;

/* Moves a case into the domain. Fails if it cannot, or if the machine could not run it. */
bool afz_corpus_fit(afz_case *c, const afz_domain *domain, const afz_machine *machine);

/* Makes the folder if need be, and reads its cases, fitted to the domain, cheapest first. */
bool afz_corpus_load(afz_corpus *corpus, const char *folder, const afz_domain *domain,
                     const afz_machine *machine, afz_error *error);

/* Keeps only the cases that the user named, and of those the shard's share. */
void afz_corpus_share(afz_corpus *corpus, afz_shard shard);

/* Counts a folder's cases, and fails if one cannot be read. A folder yet to be made has none. */
bool afz_corpus_check(int *count, const char *folder, afz_error *error);

typedef struct afz_file_name {
    char text[32];
} afz_file_name;

/* A file is named for its case, so runs can share a folder. */
afz_file_name afz_corpus_name(const afz_case *c);
bool afz_corpus_save(const char *folder, const afz_case *c, const char *kernel, afz_error *error);

void afz_corpus_free(afz_corpus *corpus);

#endif
