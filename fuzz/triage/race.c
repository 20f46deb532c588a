#include "fuzz/triage/race.h"

enum { FEW_REPEATS = 8, MANY_REPEATS = 128, CROWD = 256 };

void afz_case_add_repeats(afz_case *c, const afz_machine *machine) {
    c->repeats = 0;
    const double affordable = AFZ_RACE_BUDGET / afz_case_cost(c, machine);
    c->repeats = (int64_t)fmin(fmax(affordable, FEW_REPEATS), MANY_REPEATS);
}

static bool widen(afz_case *c, bool by_batch, const afz_domain *domain,
                  const afz_machine *machine) {
    const int64_t heads = c->b * c->hq;
    for (int64_t times = (CROWD + heads - 1) / heads; times > 1; times /= 2) {
        afz_case wider = *c;
        afz_error why;
        wider.repeats = 0;
        if (by_batch) wider.b *= times;
        if (!by_batch) wider.hq *= times, wider.hkv *= times;
        if (!afz_domain_fit(&wider, domain, &why) || wider.b * wider.hq <= heads ||
            wider.hq * c->hkv != c->hq * wider.hkv ||
            FEW_REPEATS * afz_case_cost(&wider, machine) > AFZ_RACE_BUDGET)
            continue;
        afz_case_add_repeats(&wider, machine);
        *c = wider;
        return true;
    }
    return false;
}

bool afz_case_crowd(afz_case *c, const afz_domain *domain, const afz_machine *machine) {
    const bool more_heads = widen(c, false, domain, machine);
    return widen(c, true, domain, machine) || more_heads;
}
