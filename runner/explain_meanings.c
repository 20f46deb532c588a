#include "runner/explain_meanings.h"

typedef struct exhibits {
    const afz_exhibit *of[AFZ_MOST_SPECIMENS];
} exhibits;

static exhibits exhibits_of(const afz_specimens *specimens) {
    exhibits all = {{NULL}};
    for (int i = 0; i < specimens->count; i++) all.of[i] = &specimens->of[i]->exhibit;
    return all;
}

afz_match afz_specimens_search(const afz_specimens *specimens, afz_freedom freedom, double effort) {
    const exhibits all = exhibits_of(specimens);
    afz_match match;
    afz_meanings_search(&match, all.of, specimens->count, freedom, effort);
    return match;
}

afz_match afz_specimens_try(const afz_specimens *specimens, afz_meaning meaning, double effort) {
    const exhibits all = exhibits_of(specimens);
    afz_match match;
    afz_meaning_try(&match, all.of, specimens->count, meaning, effort);
    return match;
}

bool afz_specimens_fit(const afz_specimens *specimens, const afz_meaning *meaning, double effort) {
    for (int i = 0; i < specimens->count; i++)
        if (!afz_meaning_fits(meaning, &specimens->of[i]->exhibit, effort)) return false;
    return true;
}
