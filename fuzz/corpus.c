#include "fuzz/corpus.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "core/case_file.h"
#include "fuzz/cost.h"
#include "fuzz/seen.h"

typedef struct loader {
    afz_corpus *corpus;
    const afz_domain *domain;
    const afz_machine *machine;
    afz_calls calls;
} loader;

afz_file_name afz_corpus_name(const afz_case *c) {
    afz_file_name name;
    snprintf(name.text, sizeof name.text, "%016llx.case", (unsigned long long)afz_case_hash(c));
    return name;
}

static bool is_named_for(const char *path, const afz_case *c) {
    return strcmp(basename(path), afz_corpus_name(c).text) == 0;
}

bool afz_corpus_fit(afz_case *c, const afz_domain *domain, const afz_machine *machine) {
    afz_error why;
    return afz_domain_fit(c, domain, &why) && isfinite(afz_case_cost(c, machine));
}

static bool take_file(void *state, const char *path, afz_error *error) {
    loader *l = state;
    if (!afz_calls_load(&l->calls, path, error)) return false;
    afz_case *c = afz_calls_last(&l->calls);
    const bool is_named = !is_named_for(path, c);
    if (!afz_corpus_fit(c, l->domain, l->machine)) return true;
    char text[AFZ_CASE_TEXT];
    afz_case_format(text, c);
    afz_corpus *corpus = l->corpus;
    afz_corpus_entry *grown =
        reallocarray(corpus->entries, (size_t)corpus->count + 1, sizeof *grown);
    if (!grown) return afz_fail(error, "out of memory");
    corpus->entries = grown;
    afz_corpus_entry *entry = &grown[corpus->count++];
    *entry = (afz_corpus_entry){strdup(text), strdup(path), afz_case_cost(c, l->machine), is_named,
                                is_named_for(path, c)};
    return (entry->text && entry->path) || afz_fail(error, "out of memory");
}

static int by_cost(const void *left, const void *right) {
    const afz_corpus_entry *a = left;
    const afz_corpus_entry *b = right;
    return a->cost != b->cost ? (a->cost > b->cost) - (a->cost < b->cost)
                              : strcmp(a->path, b->path);
}

bool afz_corpus_load(afz_corpus *corpus, const char *folder, const afz_domain *domain,
                     const afz_machine *machine, afz_error *error) {
    loader l = {.corpus = corpus, .domain = domain, .machine = machine};
    if (!afz_folder_make(folder, error) || !afz_case_files(folder, take_file, &l, error))
        return false;
    if (corpus->count)
        qsort(corpus->entries, (size_t)corpus->count, sizeof *corpus->entries, by_cost);
    return true;
}

static void free_entry(afz_corpus_entry *entry) {
    free(entry->text);
    free(entry->path);
}

void afz_corpus_share(afz_corpus *corpus, afz_shard shard) {
    int kept = 0;
    for (int i = 0; i < corpus->count; i++) {
        afz_corpus_entry *entry = &corpus->entries[i];
        const uint64_t owner = afz_mix(afz_text_hash(entry->text)) % (uint64_t)shard.count;
        if (entry->is_named && owner == (uint64_t)shard.index)
            corpus->entries[kept++] = *entry;
        else
            free_entry(entry);
    }
    corpus->count = kept;
}

typedef struct checker {
    int count;
    afz_calls calls;
} checker;

static bool check_file(void *state, const char *path, afz_error *error) {
    checker *c = state;
    c->count++;
    return afz_calls_load(&c->calls, path, error);
}

bool afz_corpus_check(int *count, const char *folder, afz_error *error) {
    checker c = {0};
    struct stat status;
    const bool exists = stat(folder, &status) == 0;
    if (!*folder || (exists ? !S_ISDIR(status.st_mode) : errno != ENOENT))
        return afz_fail(error, "the corpus '%s' is not a folder", folder);
    const bool read = !exists || afz_case_files(folder, check_file, &c, error);
    *count = c.count;
    return read;
}

bool afz_corpus_save(const char *folder, const afz_case *c, const char *kernel, afz_error *error) {
    char text[AFZ_CASE_TEXT];
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, afz_corpus_name(c).text);
    snprintf(text, sizeof text, "New coverage of %s.", kernel);
    return afz_calls_save(path, c, 1, text, error);
}

void afz_corpus_free(afz_corpus *corpus) {
    for (int i = 0; i < corpus->count; i++) free_entry(&corpus->entries[i]);
    free(corpus->entries);
    *corpus = (afz_corpus){0};
}
