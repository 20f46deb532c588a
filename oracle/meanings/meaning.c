#include "oracle/meanings/meaning.h"

#include <ctype.h>

const afz_meaning_kind *afz_meaning_kind_at(int index) {
    static const afz_meaning_kind *const tables[] = {
        afz_meanings_of_keys,      afz_meanings_of_hidden_keys, afz_meanings_of_scores,
        afz_meanings_of_addresses, afz_meanings_of_sums,        afz_meanings_of_overflow,
        afz_meanings_of_stretches, afz_meanings_of_gradients,   NULL};
    for (int t = 0; tables[t]; t++)
        for (const afz_meaning_kind *kind = tables[t]; kind->name; kind++)
            if (index-- == 0) return kind;
    return NULL;
}

const afz_meaning_kind *afz_meaning_kind_named(const char *name) {
    int index = 0;
    while (strcmp(afz_meaning_kind_at(index)->name, name) != 0) index++;
    return afz_meaning_kind_at(index);
}

static void append_choice(char *text, size_t size, const afz_choices *choices, double value) {
    for (int i = 0; choices->names && i < choices->count; i++) {
        if ((choices->values ? choices->values[i] : i) != value) continue;
        afz_append(text, size, "%s", choices->names[i]);
        return;
    }
    afz_append(text, size, "%.7g", value);
    if (choices->unit) afz_append(text, size, " %s%s", choices->unit, value == 1 ? "" : "s");
}

void afz_meaning_describe(char *text, size_t size, const afz_meaning *meaning) {
    const afz_meaning_kind *kind = meaning->kind;
    if (meaning->backward && !kind->backward) afz_append(text, size, "in the backward pass, ");
    for (const char *at = kind->words; *at; at++) {
        const bool alone = !isalpha(at[1]) && (at == kind->words || !isalpha(at[-1]));
        if (alone && *at == 'X')
            append_choice(text, size, &kind->x, meaning->x);
        else if (alone && *at == 'Y')
            append_choice(text, size, &kind->y, meaning->y);
        else
            afz_append(text, size, "%c", *at);
    }
}
