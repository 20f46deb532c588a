#include "fuzz/triage/inquiry.h"

#include "fuzz/triage/race.h"
#include "fuzz/triage/shrink.h"

enum { TRIES = 8, PROBES = 6, RACE_MARGIN = 8, RACE_SHOWINGS = 3 };
/* Budgets, in the seconds of afz_case_cost. */
#define SHRINKING_BUDGET 6.0
#define NEEDS_BUDGET 4.0

typedef struct inquiry {
    afz_finding *finding;
    const afz_ledger *ledger;
    afz_lab *lab;
    bool afresh;    /* each attempt starts a new process */
    afz_case first; /* that failed */
    afz_calls other;
} inquiry;

static bool fails(inquiry *q, const afz_case *calls, int count) {
    if (!afz_lab_is_open(q->lab)) return false;
    if (q->afresh) afz_worker_stop(q->lab->worker);
    for (int i = 0; i < count; i++)
        if (!afz_lab_try(q->lab, &calls[i])) return false;
    return q->lab->result.verdict == AFZ_FAIL &&
           afz_kinds_akin(q->lab->result.kind, q->finding->result.kind);
}

/* Whether a failure of the case could be laid to something that is already accounted for. */
static bool is_accounted_for(const inquiry *q, const afz_case *c) {
    const afz_kind kind = q->finding->result.kind;
    return afz_ledger_foresee(q->ledger, c, kind) ||
           afz_known_find(q->ledger->known, q->ledger->subject->declared.name, c,
                          &q->finding->result, false) >= 0;
}

/* Whether `b` is on an empty row, is faint, or is in a gradient, only if `a` is. */
static bool is_as_plain(const afz_result *a, const afz_result *b) {
    return (a->witness.row_is_empty || !b->witness.row_is_empty) &&
           (afz_failure_is_faint(a) || !afz_failure_is_faint(b)) && !afz_failure_is_before(a, b);
}

static bool is_alike(const afz_result *a, const afz_result *b) {
    return (a->kind == b->kind || (a->kind <= AFZ_SPREAD && b->kind <= AFZ_SPREAD)) &&
           is_as_plain(a, b);
}

/* Whether a wrong gradient has given way to a fault of the forward pass that is on record. */
static bool has_strayed(const inquiry *q, const afz_case *c) {
    const afz_result *result = &q->lab->result;
    if (!afz_failure_is_before(result, &q->finding->result)) return false;
    for (int i = 0; i < q->ledger->cause_count; i++)
        if (afz_cause_explains(&q->ledger->causes[i], afz_traits_of(c), result)) return true;
    return false;
}

/* Shrinking must not make a race rare. So it has to show several times running, with a small part
 * of the repeats that it is stored with. */
static bool fails_readily(inquiry *q, const afz_case *c) {
    afz_case brief = *c;
    brief.repeats /= RACE_MARGIN;
    const bool chancy = afz_failure_is_chancy(c, &q->finding->result);
    for (int i = 0; i < (chancy ? RACE_SHOWINGS : 1); i++)
        if (!fails(q, &brief, 1)) return false;
    return true;
}

static afz_attempt test(void *state, const afz_calls *calls) {
    inquiry *q = state;
    const afz_case *last = afz_calls_last(calls);
    if (!afz_lab_is_open(q->lab) || q->lab->budget <= 0) return AFZ_GIVE_UP;
    if (is_accounted_for(q, last) || !isfinite(afz_case_cost(last, &q->lab->worker->machine)))
        return AFZ_DOES_NOT;
    if (calls->count > 1 ? !fails(q, calls->of, calls->count) : !fails_readily(q, last))
        return AFZ_DOES_NOT;
    if (!is_alike(&q->finding->result, &q->lab->result) || has_strayed(q, last))
        return AFZ_DOES_NOT;
    q->finding->result = q->lab->result;
    return AFZ_FAILS_ALIKE;
}

/* Whether the calls fail in a new process, at once or, as a race may, after a few more tries. */
static bool replays(inquiry *q, const afz_case *calls, int count, int tries) {
    q->afresh = true;
    for (int i = 0; i < tries; i++, q->afresh = false)
        if (fails(q, calls, count)) return true;
    return false;
}

/* A case that fails only by chance is given repeats, and one that fails every time loses them. */
static void set_repeats(inquiry *q, int tries) {
    afz_case *c = afz_calls_last(&q->finding->calls);
    if (q->finding->calls.count > 1 || *q->lab->interrupted) return;
    c->repeats = 0;
    q->afresh = false;
    for (int i = 0; i < tries && !c->repeats; i++)
        if (!fails(q, c, 1)) afz_case_add_repeats(c, &q->lab->worker->machine);
}

/* How often a case can be run to see whether it always fails. */
static int tries_for(const inquiry *q, const afz_case *c) {
    const afz_result *result = &q->finding->result;
    const bool dear = result->kind == AFZ_CRASH || result->kind == AFZ_HANG ||
                      TRIES * afz_case_cost(c, &q->lab->worker->machine) > AFZ_RACE_BUDGET;
    return dear && result->kind != AFZ_UNSTABLE ? 0 : TRIES;
}

/* Leaves in the finding the calls that the failure needs. */
static afz_theme reproduce(inquiry *q) {
    afz_calls *calls = &q->finding->calls;
    afz_worker_history(calls, q->lab->worker);
    afz_case *last = afz_calls_last(calls);
    const bool alone = q->lab->worker->served == 1;
    int needed = alone || replays(q, last, 1, 1) ? 1 : 0;
    if (!needed && replays(q, last - 1, 2, 1)) needed = 2;
    if (!needed && calls->count > 2 && replays(q, calls->of, calls->count, 1))
        needed = calls->count;
    /* What looked like a need for earlier calls may have been luck. */
    afz_case repeated = *last;
    afz_case_add_repeats(&repeated, &q->lab->worker->machine);
    if (needed != 1 && replays(q, &repeated, 1, 1)) needed = 1, *last = repeated;
    const int kept = (int)afz_imax(needed, 1);
    memmove(calls->of, last + 1 - kept, sizeof *last * (size_t)kept);
    calls->count = kept;
    return needed == 0 ? AFZ_CHANCE : needed > 1 ? AFZ_EARLIER_CALLS : AFZ_NO_THEME;
}

/* The outcome counts only if it fails in a new process, with the full timeout. */
static void shrink(inquiry *q) {
    afz_finding *f = q->finding;
    const afz_result original = f->result;
    q->other = f->calls;
    q->afresh = f->calls.count > 1;
    q->lab->budget = SHRINKING_BUDGET;
    q->lab->worker->hasty = f->result.kind == AFZ_HANG;
    afz_calls_shrink(&q->other, q->ledger->domain, test, q);
    q->lab->worker->hasty = false;
    /* A race may depend on the process, as on how warm the device is. */
    const bool chancy = afz_failure_is_chancy(afz_calls_last(&q->other), &original);
    bool shrunk = afz_calls_simpler(&q->other, &f->calls);
    for (int i = 0; shrunk && i < (chancy ? 2 : 1); i++)
        shrunk = replays(q, q->other.of, q->other.count, chancy ? 1 : TRIES);
    if (shrunk) f->calls = q->other;
    f->result = shrunk ? q->lab->result : original;
}

/* Leaves the smallest case with repeats if it fails only by chance, and else with none. */
static void shrink_with_repeats(inquiry *q) {
    if (afz_failure_is_chancy(&q->first, &q->finding->result))
        set_repeats(q, (int)afz_imax(tries_for(q, &q->first), 1));
    shrink(q);
    /* The smallest case of a race is the one in which it is rarest. */
    const int tries = tries_for(q, afz_calls_last(&q->finding->calls));
    if (tries) set_repeats(q, tries);
    /* No number of failures in this process shows that a GPU's race needs no repeats. */
    if (*q->lab->worker->machine.gpu && q->finding->result.kind == AFZ_UNSTABLE &&
        q->finding->calls.count == 1)
        afz_case_add_repeats(q->finding->calls.of, &q->lab->worker->machine);
}

/* Such a failure is another fault's. The backward pass is prone to one that large scores cause. */
static bool is_of_other_sort(const afz_result *other, const afz_result *own) {
    return (own->witness.row_is_empty && !other->witness.row_is_empty) ||
           afz_failure_is_before(other, own) ||
           (afz_failure_is_backward(own) && (other->saw & ~own->saw & AFZ_SAW_LARGE));
}

/* A trait is needed if the smallest case passes without it. As that may be luck, other seeds and
 * the case that first failed must pass without it too. */
static bool needs(inquiry *q, int trait) {
    /* Where nothing can be tried: shrinking has already tried each feature off. */
    bool needed = afz_traits[trait].firmness == AFZ_FEATURE;
    const afz_case *smallest = afz_calls_last(&q->finding->calls);
    for (int probe = 0; probe < PROBES; probe++) {
        afz_case c = probe % 2 ? q->first : *smallest;
        c.seed += probe / 2;
        if (!afz_trait_escape(&c, trait, q->ledger->domain)) {
            if (probe == 0) return false;
            continue;
        }
        if (afz_case_cost(&c, &q->lab->worker->machine) * (1 + 8 * probe) > q->lab->budget ||
            is_accounted_for(q, &c))
            continue;
        if (fails(q, &c, 1) && !is_of_other_sort(&q->lab->result, &q->finding->result))
            return false;
        if (q->lab->result.verdict != AFZ_DECLINED && !*q->lab->interrupted) needed = true;
    }
    return needed;
}

/* The case that first failed, without the features that the smallest one does not have: those may
 * lead to other faults. */
static void strip_first(inquiry *q, afz_trait_set kept) {
    const afz_trait_set extra = afz_traits_with(AFZ_FEATURE) & ~kept;
    for (int i = 0; i < afz_trait_count; i++)
        if (extra >> i & 1) afz_trait_escape(&q->first, i, q->ledger->domain);
}

static afz_trait_set find_needs(inquiry *q) {
    const afz_trait_set traits = afz_traits_of(afz_calls_last(&q->finding->calls));
    afz_trait_set needed = 0;
    q->afresh = false;
    strip_first(q, traits);
    q->lab->budget = NEEDS_BUDGET;
    q->lab->worker->hasty = q->finding->result.kind == AFZ_HANG;
    for (int i = 0; i < afz_trait_count; i++)
        if ((traits >> i & 1) && needs(q, i)) needed |= (afz_trait_set)1 << i;
    q->lab->worker->hasty = false;
    return needed;
}

static bool has_theme(const afz_ledger *ledger, afz_theme theme) {
    for (int i = 0; i < ledger->cause_count; i++)
        if (theme && ledger->causes[i].theme == theme) return true;
    return false;
}

void afz_inquire(afz_finding *finding, const afz_ledger *ledger, afz_lab *lab) {
    inquiry q = {.finding = finding, .ledger = ledger, .lab = lab};
    afz_theme theme = reproduce(&q);
    if (*lab->interrupted) theme = AFZ_NO_THEME;
    q.first = *afz_calls_last(&finding->calls);
    afz_trait_set needed = 0;
    if (ledger->domain && theme != AFZ_CHANCE && !has_theme(ledger, theme)) shrink_with_repeats(&q);
    if (ledger->domain && !theme && !*lab->interrupted) needed = find_needs(&q);
    if (ledger->domain && *lab->interrupted) theme = AFZ_UNEXAMINED, needed = 0;
    afz_cause_make(&finding->cause, &finding->result, theme, needed);
}

void afz_finding_crowd(afz_finding *finding, const afz_ledger *ledger, afz_lab *lab) {
    const afz_machine *machine = &lab->worker->machine;
    if (!*machine->gpu || !ledger->domain || finding->calls.count > 1 ||
        !finding->calls.of->repeats)
        return;
    afz_finding crowded = *finding;
    inquiry q = {.finding = &crowded, .ledger = ledger, .lab = lab};
    lab->budget = SHRINKING_BUDGET;
    if (afz_case_crowd(crowded.calls.of, ledger->domain, machine) &&
        test(&q, &crowded.calls) == AFZ_FAILS_ALIKE && replays(&q, crowded.calls.of, 1, 1))
        *finding = crowded;
}
