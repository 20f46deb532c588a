#include "fuzz/campaign.h"

#include <stdlib.h>

#include "fuzz/engine.h"
#include "fuzz/refusals.h"

/* A cause's own cases are still tried now and then, as its needs are only a guess. */
#define REVISIT_CHANCE 0.03
enum { REDRAWS = 64, PYTHON_COPIES = 8 };

/* A shape that took this long to compile gets more values: as many as take a part of that time. */
#define NOTABLE_COMPILE 0.02
#define ECHO_SHARE 0.25
enum { MOST_ECHOES = 31 };

typedef struct trial {
    afz_case c;
    int64_t number; /* among all that were started */
    bool is_echo;   /* the last case with other values, of which libFuzzer hears nothing */
    double started;
} trial;

/* One search, with a worker of its own. */
typedef struct lane {
    afz_engine engine;
    afz_worker worker;
    trial running;
    afz_case next;
    bool has_next;
    bool busy;
    int echoes; /* that are still to come */
} lane;

typedef struct search {
    afz_campaign *campaign;
    afz_corpus corpus;
    afz_random random, echo_random;
    afz_proposer spare; /* for cases in place of those that are known to hang */
    afz_refusals refusals;
    int64_t started;
    double deadline;
    bool seen[AFZ_COUNTERS];
    lane lanes[];
} search;

static int any_of(afz_trait_set set, afz_random *r) {
    for (int64_t skip = afz_random_between(r, 1, __builtin_popcountll(set)); skip > 1; skip--)
        set &= set - 1;
    return __builtin_ctzll(set);
}

static void change_if_cheap(afz_case *c, const afz_case *changed, const search *s) {
    const afz_machine *machine = &s->campaign->machine;
    if (afz_case_cost(changed, machine) < 16 * afz_case_cost(c, machine)) *c = *changed;
}

/* Changes a case that is bound to meet a cause that has been found, so that it can show another. */
static void steer(afz_case *c, search *s) {
    const afz_ledger *ledger = s->campaign->ledger;
    const afz_machine *machine = &s->campaign->machine;
    for (int step = 0; step < 2 * ledger->cause_count + 4; step++) {
        const afz_cause *cause = afz_ledger_foresee(ledger, c, AFZ_NO_KIND);
        if (!cause || !cause->needs) return;
        /* A crash costs a new process, and a hang the whole timeout. */
        const bool cheap = cause->kind != AFZ_HANG && !(cause->kind == AFZ_CRASH && *machine->gpu);
        if (step == 0 && cheap && afz_random_chance(&s->random, REVISIT_CHANCE)) return;
        afz_case steered = *c;
        if (afz_trait_escape(&steered, any_of(cause->needs, &s->random), ledger->domain))
            change_if_cheap(c, &steered, s);
    }
}

static void avoid_refusals(afz_case *c, search *s) {
    afz_case changed = *c;
    afz_refusals_avoid(&changed, &s->refusals, s->campaign->ledger->domain, &s->random);
    if (afz_case_differs(&changed, c)) change_if_cheap(c, &changed, s);
}

static bool should_start(const search *s) {
    const afz_campaign *c = s->campaign;
    if (*c->ledger->interrupted || (c->stop_at_first && c->ledger->failures)) return false;
    if (c->minimise) return s->started < s->corpus.count;
    return (!c->runs || s->started < c->runs) && (!s->started || afz_seconds() < s->deadline);
}

static bool fetch_next(lane *l, afz_error *error) {
    l->has_next = l->has_next || afz_engine_next(&l->next, &l->engine, error);
    return l->has_next;
}

/* Only a search that is bound by the clock anyway may follow it. */
static void plan_echoes(lane *l, const search *s, const afz_result *result) {
    const double compile = l->worker.compile;
    const double rest = afz_seconds() - l->running.started - compile;
    if (s->campaign->runs || s->campaign->minimise || result->verdict == AFZ_FAIL ||
        result->verdict == AFZ_DECLINED)
        l->echoes = 0;
    else if (!l->running.is_echo && compile > NOTABLE_COMPILE)
        l->echoes = (int)fmin(ECHO_SHARE * compile / rest, MOST_ECHOES);
}

static bool start_echo(lane *l, search *s, afz_error *error) {
    afz_case c = l->running.c;
    afz_error outside;
    afz_mutate_values(&c, &s->echo_random);
    if (afz_domain_fit(&c, s->campaign->ledger->domain, &outside)) l->running.c = c;
    l->running.c.seed = (int64_t)(afz_random_bits(&s->echo_random) >> 16);
    l->running.is_echo = l->busy = true;
    l->echoes--;
    return afz_worker_submit(&l->worker, &l->running.c, false, error);
}

/* Gives an idle lane its next case, if the run goes on. */
static bool start_trial(lane *l, search *s, afz_error *error) {
    if (l->busy || !should_start(s)) return true;
    if (l->echoes) return start_echo(l, s, error);
    if (!fetch_next(l, error)) return false;
    l->running = (trial){.c = l->next, .number = s->started++, .started = afz_seconds()};
    l->has_next = false;
    l->busy = true;
    if (l->running.number >= s->corpus.count) {
        for (int i = 0; i < REDRAWS && afz_ledger_expects_delay(s->campaign->ledger, &l->running.c);
             i++)
            afz_propose(&l->running.c, &s->spare, NULL);
        avoid_refusals(&l->running.c, s);
        steer(&l->running.c, s);
    }
    return afz_worker_submit(&l->worker, &l->running.c, false, error);
}

static bool tend_corpus(search *s, const trial *t, const afz_result *result, bool fresh,
                        afz_error *error) {
    afz_campaign *c = s->campaign;
    if (!c->corpus || result->verdict == AFZ_FAIL) return true;
    if (t->is_echo || t->number >= s->corpus.count)
        return !fresh ||
               afz_corpus_save(c->corpus, &t->c, c->ledger->subject->declared.name, error);
    const afz_corpus_entry *entry = &s->corpus.entries[t->number];
    if (c->minimise && !fresh && entry->removable && result->verdict != AFZ_DECLINED)
        c->removed += remove(entry->path) == 0;
    return true;
}

/* Only a failure needs the worker again, so any other result is recorded during the next trial. */
static bool finish_trial(lane *l, search *s, afz_error *error) {
    afz_campaign *c = s->campaign;
    const trial t = l->running;
    afz_result result;
    afz_coverage coverage = {0};
    l->busy = false;
    if (!fetch_next(l, error) || !afz_worker_collect(&result, &l->worker, error)) return false;
    plan_echoes(l, s, &result);
    afz_refusals_note(&s->refusals, &t.c, result.verdict == AFZ_DECLINED);
    const bool going = result.verdict == AFZ_FAIL || start_trial(l, s, error);
    afz_coverage_of(&coverage, &t.c, &result);
    if (!t.is_echo) afz_engine_learn(&l->engine, &coverage);
    const int fresh = afz_coverage_add(s->seen, &coverage);
    c->covered += fresh;
    c->done++;
    return afz_ledger_add(c->ledger, &l->worker, &t.c, &result, error) &&
           tend_corpus(s, &t, &result, fresh, error) && going;
}

static bool open_lanes(search *s, afz_error *error) {
    afz_campaign *c = s->campaign;
    const afz_domain *domain = c->ledger->domain;
    for (int i = 0; i < c->jobs; i++) {
        lane *l = &s->lanes[i];
        l->worker.subject = c->ledger->subject;
        l->worker.options = c->worker;
        if (!afz_worker_start(&l->worker, error)) return false;
        if (i == 0) {
            c->machine = l->worker.machine;
            c->machine.memory /= c->jobs;
            /* PyTorch makes copies at will, and the host kills a process that takes too much. */
            if (l->worker.is_python && !*c->machine.gpu) c->machine.memory /= PYTHON_COPIES;
            if (!afz_proposer_open(&s->spare, domain, &c->machine, ~c->seed, error)) return false;
            if (c->corpus && !afz_corpus_load(&s->corpus, c->corpus, domain, &c->machine, error))
                return false;
        }
        l->engine = (afz_engine){.corpus = &s->corpus, .next = i, .step = c->jobs};
        if (!afz_proposer_open(&l->engine.proposer, domain, &c->machine,
                               afz_mix(c->seed) + (uint64_t)i, error) ||
            !(c->unguided || c->minimise || afz_engine_guide(&l->engine, error)))
            return false;
    }
    return true;
}

static bool take_turns(search *s, afz_error *error) {
    afz_campaign *c = s->campaign;
    s->deadline = c->seconds > 0 ? afz_seconds() + c->seconds : INFINITY;
    for (bool busy = true; busy;) {
        if (c->on_progress) c->on_progress(c);
        busy = false;
        for (lane *l = s->lanes; l < s->lanes + c->jobs; l++) {
            if (l->busy && !finish_trial(l, s, error)) return false;
            if (!start_trial(l, s, error)) return false;
            busy |= l->busy;
        }
    }
    return true;
}

bool afz_campaign_run(afz_campaign *campaign, afz_error *error) {
    search *s = calloc(1, sizeof *s + sizeof *s->lanes * (size_t)campaign->jobs);
    if (!s) return afz_fail(error, "out of memory");
    s->campaign = campaign;
    s->random = ~campaign->seed;
    s->echo_random = campaign->seed;
    const bool ran = open_lanes(s, error) && take_turns(s, error);
    for (int i = 0; i < campaign->jobs; i++) {
        afz_engine_stop(&s->lanes[i].engine);
        afz_worker_stop(&s->lanes[i].worker);
    }
    afz_corpus_free(&s->corpus);
    free(s);
    return ran;
}
