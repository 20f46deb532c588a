/* Every clause that holds of the case starts as a candidate, and a variation that fails without one
 * strikes it off. The fewest that account for the variations that pass are then challenged in turn:
 * a case that fails is shaken, and if it still fails, one clause alone is made false. */
#include "fuzz/triage/conditions.h"

#include <stdlib.h>

#include "fuzz/cost.h"
#include "fuzz/mutate.h"
#include "fuzz/traits.h"
#include "fuzz/triage/cause.h"
#include "fuzz/triage/clause.h"

enum { MOST_TRIALS = 400, SEEDS = 4, LEAST_SUPPORT = 3, PROPOSALS = 8, MOST_STATED = 6 };
enum { MOST_ATTEMPTS = 14 };
#define LUCK 0.01 /* the chance that a clause has its support for no reason */

typedef struct outcome {
    afz_case c;
    bool failed;
    bool breaks[AFZ_MOST_CLAUSES];
} outcome;

typedef struct study {
    afz_lab *lab;
    const afz_result *failure;
    afz_random random;
    int clause_count, count, trials, chosen_count;
    int shaken, still_failed;
    afz_clause clauses[AFZ_MOST_CLAUSES];
    bool struck[AFZ_MOST_CLAUSES];
    int attempts[AFZ_MOST_CLAUSES];
    int chosen[MOST_STATED];
    int surprise;                /* the last outcome to strike off a chosen clause, or 0 */
    int faced[AFZ_MOST_CLAUSES]; /* the surprise on which a clause was last made false */
    outcome outcomes[MOST_TRIALS];
} study;

static bool is_chosen(const study *s, int i) {
    for (int k = 0; k < s->chosen_count; k++)
        if (s->chosen[k] == i) return true;
    return false;
}

/* Only a pass and a failure of the kind at hand are outcomes. Returns whether it failed. */
static bool observe(study *s, const afz_case *c) {
    s->trials++;
    const afz_result *result = &s->lab->result;
    const bool failed =
        afz_lab_fails(s->lab, c, s->failure->kind) && !afz_failure_is_before(result, s->failure);
    if (!failed && result->verdict != AFZ_PASS) return false;
    if (s->count == 0) s->clause_count = afz_clauses_of(s->clauses, c, result->saw);
    outcome *o = &s->outcomes[s->count++];
    o->c = *c;
    o->failed = failed;
    for (int i = 0; i < s->clause_count; i++) {
        o->breaks[i] = !afz_clause_holds(&s->clauses[i], c, result->saw);
        s->struck[i] |= failed && o->breaks[i];
        if (failed && o->breaks[i] && is_chosen(s, i)) s->surprise = s->count - 1;
    }
    return failed;
}

/* How many variations passed without clause `i` and with every other that is chosen. */
static int support(const study *s, int i) {
    int count = 0;
    for (const outcome *o = s->outcomes; o < s->outcomes + s->count; o++) {
        bool alone = !o->failed && o->breaks[i];
        for (int k = 0; k < s->chosen_count; k++)
            alone &= s->chosen[k] == i || !o->breaks[s->chosen[k]];
        count += alone;
    }
    return count;
}

static void unchoose(study *s, int k) {
    memmove(&s->chosen[k], &s->chosen[k + 1], sizeof *s->chosen * (size_t)(--s->chosen_count - k));
}

static void choose(study *s) {
    for (s->chosen_count = 0; s->chosen_count < MOST_STATED;) {
        int best = 0, most = 0;
        for (int i = 0; i < s->clause_count; i++) {
            const int passes = s->struck[i] || is_chosen(s, i) ? 0 : support(s, i);
            if (passes > most) best = i, most = passes;
        }
        if (!most) break;
        s->chosen[s->chosen_count++] = best;
    }
    for (int k = s->chosen_count - 1; k >= 0; k--)
        if (!support(s, s->chosen[k])) unchoose(s, k);
}

static bool is_lower_bound(const afz_clause *clause) {
    return clause->relation == AFZ_OVER && !clause->other;
}

/* The passes that keep every chosen clause, at a value of the key that has never failed. */
static int stray_passes(const study *s, const afz_key *key) {
    const outcome *end = s->outcomes + s->count;
    int count = 0;
    for (const outcome *o = s->outcomes; o < end; o++) {
        bool stray = !o->failed;
        for (int k = 0; k < s->chosen_count; k++) stray &= !o->breaks[s->chosen[k]];
        for (const outcome *other = s->outcomes; stray && other < end; other++)
            stray = !other->failed || !afz_key_equal(key, &o->c, &other->c);
        count += stray;
    }
    return count;
}

/* Where shaking a case often makes it pass, or passes stray, so may any change of its sizes. Then a
 * rule that no clause states is at work, and of the sizes only a lower bound is believed. */
static int support_needed(const study *s, int i) {
    const afz_clause *clause = &s->clauses[i];
    if (!clause->key || clause->key->type == AFZ_CHOICE) return LEAST_SUPPORT;
    const double passing = 1 - (s->still_failed + 1.0) / (s->shaken + 2);
    const int needed = (int)fmax(ceil(log(LUCK) / log(passing)), LEAST_SUPPORT);
    if (is_lower_bound(clause)) return needed;
    const bool unruly = needed > 2 * LEAST_SUPPORT || stray_passes(s, clause->key) >= LEAST_SUPPORT;
    return unruly ? MOST_TRIALS : 2 * LEAST_SUPPORT;
}

/* The clause to try the case without: each candidate once, and a chosen one until it has support.
 */
static int next_clause(const study *s) {
    for (int k = 0; k < s->chosen_count; k++)
        if (s->attempts[s->chosen[k]] < 2 || s->faced[s->chosen[k]] != s->surprise)
            return s->chosen[k];
    for (int i = 0; i < s->clause_count; i++)
        if (!s->struck[i] && s->attempts[i] == 0) return i;
    int next = -1;
    for (int k = 0; k < s->chosen_count; k++) {
        const int i = s->chosen[k];
        const bool wanting =
            s->attempts[i] <= LEAST_SUPPORT || support(s, i) < support_needed(s, i);
        if (wanting && (next < 0 || s->attempts[i] < s->attempts[next])) next = i;
    }
    return next;
}

static void shake(afz_case *c, afz_random *r) {
    const afz_key *keys[] = {AFZ_KEY(nq), AFZ_KEY(nk)};
    for (int i = 0; i < 2; i++) {
        const int64_t most = afz_imax(afz_lengths_max(i ? &c->nk : &c->nq) * 5 / 4, i ? 200 : 70);
        for (int entry = 0; entry < afz_key_count(keys[i], c); entry++)
            if (afz_key_get(keys[i], c, entry) > 0 && afz_random_chance(r, 0.6))
                afz_key_put(keys[i], c, entry, (double)afz_imax(afz_length_draw(r, c, most), 1));
    }
    for (int side = 0; side < 2; side++)
        if (c->window[side] >= 0 && afz_random_chance(r, 0.4))
            c->window[side] = afz_random_between(r, 0, 2 * c->window[side] + 8);
    if (c->softcap > 0 && afz_random_chance(r, 0.5))
        c->softcap = (float)afz_random_scale(r, 0.5, 50);
    c->seed = (int64_t)(afz_random_bits(r) >> 40);
}

/* Whether the case is in the domain, and keeps every chosen clause but `except`. What the oracle
 * will see is not known yet. */
static bool settle(afz_case *c, const study *s, int except) {
    afz_error why;
    if (!afz_domain_fit(c, s->lab->domain, &why)) return false;
    for (int k = 0; k < s->chosen_count; k++)
        if (s->chosen[k] != except && !afz_clause_holds(&s->clauses[s->chosen[k]], c, ~0U))
            return false;
    return true;
}

static const afz_case *some_failure(study *s) {
    const outcome *o = &s->outcomes[afz_random_between(&s->random, 0, s->count - 1)];
    while (!o->failed) o--;
    return &o->c;
}

/* Returns a case that fails: a new one if it can. */
static const afz_case *shaken_failure(study *s) {
    for (int proposal = 0; proposal < PROPOSALS; proposal++) {
        afz_case c = *some_failure(s);
        shake(&c, &s->random);
        if (!settle(&c, s, -1)) continue;
        const bool failed = observe(s, &c);
        s->shaken++;
        s->still_failed += failed;
        if (failed) return &s->outcomes[s->count - 1].c;
        break;
    }
    return some_failure(s);
}

/* A failure that struck off a chosen clause may have come by another road, so the clauses that take
 * its place are tried on it. One that cannot be given its support makes way for others. */
static void challenge(study *s, int i) {
    const afz_clause *clause = &s->clauses[i];
    const bool first = s->attempts[i]++ == 0;
    if (first && support(s, i) && !is_chosen(s, i)) return;
    const bool faces = is_chosen(s, i) && s->faced[i] != s->surprise;
    if (faces) s->faced[i] = s->surprise;
    const afz_case *failure =
        faces || first ? &s->outcomes[faces ? s->surprise : 0].c : shaken_failure(s);
    for (int proposal = 0; proposal < PROPOSALS && !s->struck[i]; proposal++) {
        afz_case c = proposal < PROPOSALS / 2 ? *failure : *some_failure(s);
        const afz_case before = c;
        afz_clause_break(&c, clause, s->lab->domain, proposal ? 0 : s->attempts[i], &s->random);
        if (!settle(&c, s, i) || afz_clause_holds(clause, &c, 0) || !afz_case_differs(&c, &before))
            continue;
        observe(s, &c);
        break;
    }
    s->struck[i] |= s->attempts[i] >= MOST_ATTEMPTS && support(s, i) < support_needed(s, i);
}

/* Whether a clause only says that a key is set, of which another that is chosen says more. */
static bool is_implied(const study *s, const afz_clause *clause) {
    if (clause->relation != AFZ_HAS_TRAIT || !afz_traits[clause->number].key) return false;
    for (int k = 0; k < s->chosen_count; k++) {
        const int i = s->chosen[k];
        const afz_key *other = s->clauses[i].other;
        if (other && other->offset == afz_traits[clause->number].key &&
            support(s, i) >= support_needed(s, i))
            return true;
    }
    return false;
}

/* Sizes come first. */
static void state(char *text, size_t size, const study *s) {
    int stated[MOST_STATED], count = 0, passes = 0;
    for (int of_sizes = 1; of_sizes >= 0; of_sizes--)
        for (int i = 0; i < s->clause_count; i++) {
            const afz_key *key = s->clauses[i].key;
            if (is_chosen(s, i) && support(s, i) >= support_needed(s, i) &&
                (key && key->type != AFZ_CHOICE) == of_sizes && !is_implied(s, &s->clauses[i]))
                stated[count++] = i;
        }
    for (int k = 0; k < count; k++) {
        afz_append(text, size, "%s", k == 0 ? "only when " : k == count - 1 ? " and " : ", ");
        afz_clause_describe(text, size, &s->clauses[stated[k]]);
    }
    for (int i = 0; i < s->count; i++) passes += !s->outcomes[i].failed;
    if (!count && next_clause(s) < 0)
        afz_append(text, size, "in %d of %d variations of the case", s->count - passes, s->count);
}

/* Starts from the seeds with which the case fails; those with which it passes say nothing more. A
 * slight error that comes and goes with the seed has no conditions that a few trials could show,
 * and one that stays has only lower bounds. */
static bool begin(study *s, const afz_case *c, const afz_case *smallest) {
    bool faint = false;
    for (int i = 0; i < SEEDS; i++) {
        afz_case again = *c;
        again.seed += i;
        const int before = s->count;
        if (observe(s, &again))
            faint |= afz_failure_is_faint(&s->lab->result);
        else
            s->count = before;
    }
    if (s->count < (faint ? SEEDS : 2)) return false;
    observe(s, smallest);
    for (int i = 0; faint && i < s->clause_count; i++)
        s->struck[i] |= s->clauses[i].key && !is_lower_bound(&s->clauses[i]);
    return true;
}

void afz_conditions_describe(char *text, size_t size, afz_lab *lab, const afz_case *c,
                             const afz_case *smallest, const afz_result *failure, int most_trials) {
    study *s = calloc(1, sizeof *s);
    if (!s) return;
    s->lab = lab;
    s->failure = failure;
    const bool dear = afz_case_cost(c, &lab->worker->machine) * most_trials > lab->budget;
    const bool begun = begin(s, dear ? smallest : c, smallest);
    while (begun && s->trials + 2 <= afz_imin(most_trials, MOST_TRIALS) && lab->budget > 0 &&
           afz_lab_is_open(lab) && next_clause(s) >= 0) {
        challenge(s, next_clause(s));
        choose(s);
    }
    if (begun) state(text, size, s);
    free(s);
}
