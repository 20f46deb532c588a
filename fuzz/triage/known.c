#include "fuzz/triage/known.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/words.h"

static bool take_kinds(afz_known_entry *entry, const char *value, afz_error *error) {
    const char *names[AFZ_KINDS] = {NULL};
    memcpy(names, afz_kind_names + 1, sizeof *names * (AFZ_KINDS - 1));
    afz_word copy;
    snprintf(copy.value, sizeof copy.value, "%s", value);
    entry->kinds = 0;
    for (char *rest = copy.value; rest;) {
        const int found = afz_name_require(names, strsep(&rest, "|"), "kind", error);
        if (found < 0) return false;
        entry->kinds |= 2U << found;
    }
    return true;
}

/* The words of a signature, between commas. */
static bool take_needs(afz_known_entry *entry, const char *value, afz_error *error) {
    static const afz_theme themes[] = {AFZ_EMPTY_ROW, AFZ_LARGE_SCORES, AFZ_EARLIER_CALLS};
    const char *names[sizeof(afz_trait_set) * CHAR_BIT + AFZ_COUNT(themes) + 1] = {NULL};
    for (int i = 0; i < afz_trait_count; i++) names[i] = afz_traits[i].name;
    for (int i = 0; i < AFZ_COUNT(themes); i++)
        names[afz_trait_count + i] = afz_theme_name(themes[i]);
    afz_word copy;
    snprintf(copy.value, sizeof copy.value, "%s", value);
    for (char *rest = copy.value; rest;) {
        const int found = afz_name_require(names, strsep(&rest, ","), "need", error);
        if (found < 0) return false;
        if (found < afz_trait_count)
            entry->needs |= (afz_trait_set)1 << found;
        else
            entry->themes |= 1U << themes[found - afz_trait_count];
    }
    return true;
}

static bool take_word(void *state, const afz_word *word, afz_error *error) {
    afz_known_entry *entry = state;
    if (strcmp(word->key, "kind") == 0) return take_kinds(entry, word->value, error);
    if (strcmp(word->key, "needs") == 0) return take_needs(entry, word->value, error);
    char rule[sizeof *word];
    snprintf(rule, sizeof rule, "%s=%s", word->key, word->value);
    return afz_domain_narrow(&entry->pattern, rule, error);
}

static const char *without_dot(const char *path) {
    return path + (strncmp(path, "./", 2) == 0 ? 2 : 0);
}

/* `selector` is `name`, `plugin.so` or `plugin.so:name`. */
static void name_kernel(afz_known_entry *entry, char *selector) {
    char *colon = strrchr(selector, ':');
    const bool has_plugin = colon || fnmatch("*.so?(.*)", selector, FNM_EXTMATCH) == 0;
    if (colon) *colon = '\0';
    entry->plugin = has_plugin ? without_dot(selector) : NULL;
    entry->kernel = has_plugin ? "*" : selector;
    if (colon) entry->kernel = colon + 1;
}

static bool add_entry(afz_known *known, char *line, afz_error *error) {
    if (known->count == AFZ_MAX_KNOWN)
        return afz_fail(error, "more than %d entries", AFZ_MAX_KNOWN);
    afz_known_entry *grown = reallocarray(known->entries, (size_t)known->count + 1, sizeof *grown);
    if (!grown) return afz_fail(error, "out of memory");
    known->entries = grown;
    afz_known_entry *entry = &grown[known->count++];
    char *reason = line;
    strsep(&reason, "#");
    if (reason) reason += strspn(reason, " \t\v\f");
    if (!reason || !*reason) return afz_fail(error, "an entry needs a reason, after a #");
    for (char *end = reason + strlen(reason); isspace((unsigned char)end[-1]);) *--end = '\0';
    entry->reason = reason;
    const bool starts_with_key = line[strcspn(line, "=/:* \t")] == '=';
    name_kernel(entry, strsep(&line, " \t"));
    for (const char *at = entry->kernel; *at; at++)
        if (!isgraph((unsigned char)*at))
            return afz_fail(error, "the kernel's name has the byte 0x%02X, and no kernel's has",
                            (unsigned char)*at);
    if (starts_with_key)
        return afz_fail(error, "an entry starts with a kernel's name, or * for any");
    entry->kinds = ~0U;
    entry->needs = 0;
    entry->themes = 0;
    afz_domain_open(&entry->pattern);
    return afz_words_read(line, take_word, entry, error);
}

bool afz_known_load(afz_known *known, const char *path, afz_error *error) {
    known->text = afz_text_load(path, error);
    if (!known->text) return false;
    char *rest = known->text + (strncmp(known->text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0);
    for (int number = 1; rest; number++) {
        const bool two_byte_end = strncmp(rest + strcspn(rest, "\r\n"), "\r\n", 2) == 0;
        char *line = strsep(&rest, "\r\n");
        if (rest) rest += two_byte_end;
        line += strspn(line, " \t");
        if (*line && *line != '#' && !add_entry(known, line, error))
            return afz_fail(error, "%s, line %d: %s", path, number, error->text);
    }
    return true;
}

void afz_known_free(afz_known *known) {
    free(known->text);
    free(known->entries);
    *known = (afz_known){0};
}

/* A pattern with no folder stands for a file of that name in any. */
static bool is_in_plugin(const char *pattern, const char *kernel, const char *colon) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s", (int)(colon - kernel), kernel);
    return fnmatch(pattern, strchr(pattern, '/') ? without_dot(path) : basename(path), 0) == 0;
}

bool afz_known_covers(const afz_known_entry *entry, const char *kernel, const afz_case *c,
                      afz_trait_set traits) {
    const char *colon = strrchr(kernel, ':');
    return fnmatch(entry->kernel, colon ? colon + 1 : kernel, FNM_LEADING_DIR | FNM_CASEFOLD) ==
               0 &&
           (!entry->plugin || (colon && is_in_plugin(entry->plugin, kernel, colon))) &&
           !(entry->needs & ~traits) && afz_domain_matches(&entry->pattern, c);
}

/* A gradient sums over rows, so it does not show which of them is at fault. */
static bool is_on_empty_row(const afz_result *failure) {
    return afz_failure_is_backward(failure) ? failure->saw & AFZ_SAW_EMPTY_ROW
                                            : failure->witness.row_is_empty;
}

int afz_known_find(const afz_known *known, const char *kernel, const afz_case *c,
                   const afz_result *failure, bool passes_alone) {
    const uint32_t shown = (is_on_empty_row(failure) ? 1U << AFZ_EMPTY_ROW : 0) |
                           (failure->saw & AFZ_SAW_LARGE ? 1U << AFZ_LARGE_SCORES : 0) |
                           (passes_alone ? 1U << AFZ_EARLIER_CALLS : 0);
    const afz_trait_set traits = known->count ? afz_traits_of(c) : 0;
    for (int i = 0; i < known->count; i++) {
        const afz_known_entry *entry = &known->entries[i];
        if ((entry->kinds >> failure->kind & 1) && !(entry->themes & ~shown) &&
            afz_known_covers(entry, kernel, c, traits))
            return i;
    }
    return -1;
}
