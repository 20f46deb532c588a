#include "fuzz/steer.h"

#include "fuzz/cost.h"

/* A cause's own cases are still tried now and then, as its needs are only a guess. */
#define REVISIT_CHANCE 0.03
enum { REDRAWS = 64 };

static int any_of(afz_trait_set set, afz_random *r) {
    for (int64_t skip = afz_random_between(r, 1, __builtin_popcountll(set)); skip > 1; skip--)
        set &= set - 1;
    return __builtin_ctzll(set);
}

static void change_if_cheap(afz_case *c, const afz_case *changed, const afz_helm *helm) {
    const afz_machine *machine = helm->machine;
    if (afz_case_cost(changed, machine) < 16 * afz_case_cost(c, machine)) *c = *changed;
}

/* Changes a case that is bound to meet a cause that has been found, so that it can show another. */
static void avoid_causes(afz_case *c, afz_helm *helm) {
    const afz_ledger *ledger = helm->ledger;
    const afz_machine *machine = helm->machine;
    for (int step = 0; step < 2 * ledger->cause_count + 4; step++) {
        const afz_cause *cause = afz_ledger_foresee(ledger, c, AFZ_NO_KIND);
        if (!cause || !cause->needs) return;
        /* A crash costs a new process, and a hang the whole timeout. */
        const bool cheap = cause->kind != AFZ_HANG && !(cause->kind == AFZ_CRASH && *machine->gpu);
        if (step == 0 && cheap && afz_random_chance(&helm->random, REVISIT_CHANCE)) return;
        afz_case steered = *c;
        if (afz_trait_escape(&steered, any_of(cause->needs, &helm->random), ledger->domain))
            change_if_cheap(c, &steered, helm);
    }
}

static void avoid_refusals(afz_case *c, afz_helm *helm) {
    afz_case changed = *c;
    afz_refusals_avoid(&changed, &helm->refusals, helm->ledger->domain, &helm->random);
    if (afz_case_differs(&changed, c)) change_if_cheap(c, &changed, helm);
}

void afz_steer(afz_case *c, afz_helm *helm) {
    for (int i = 0; i < REDRAWS && afz_ledger_expects_delay(helm->ledger, c); i++)
        afz_propose(c, &helm->spare, NULL);
    avoid_refusals(c, helm);
    avoid_causes(c, helm);
}
