#include "fuzz/campaign.h"

#include <stdlib.h>

#include "core/families.h"
#include "fuzz/aspects.h"
#include "fuzz/engine.h"
#include "fuzz/exchange.h"
#include "fuzz/past.h"
#include "fuzz/steer.h"
#include "fuzz/tails.h"

enum { PYTHON_COPIES = 8 };
enum { CASES_FOR_EACH_TRADED = 4 };

/* A shape that took this long to compile gets more values: as many as take a part of that time. */
#define NOTABLE_COMPILE 0.02
#define ECHO_SHARE 0.4
enum { MOST_ECHOES = 31 };

typedef struct trial {
    afz_case c;
    int origin;        /* as in afz_proposal */
    bool is_aside;     /* not libFuzzer's, which hears nothing of it */
    bool is_on_record; /* from before the run was resumed, and so run only for its coverage */
    const afz_unexamined *replaces; /* or NULL */
} trial;

/* What a lane has beside its worker: a search of its own. */
typedef struct searcher {
    afz_engine engine;
    trial running;
    afz_proposal next;
    bool has_next;
    afz_tails tails;
    int echoes; /* that are still to come: the last case with other values */
    double echoes_end;
    int64_t lessons;
} searcher;

typedef struct search {
    afz_campaign *campaign;
    afz_turns turns;
    afz_corpus corpus;
    afz_exchange exchange;
    bool trades;
    afz_past past;
    int taken_up; /* of its unexamined failures */
    afz_helm helm;
    afz_random random; /* for the values of echoes and of traded cases */
    int64_t started;   /* of the cases that count toward `runs` */
    double deadline;
    bool seen[AFZ_COUNTERS];
    searcher searchers[];
} search;

static bool should_start(const search *s) {
    const afz_campaign *c = s->campaign;
    if (*c->ledger->interrupted || (c->stop_at_first && c->ledger->failures)) return false;
    if (c->minimise) return s->turns.tickets < s->corpus.count;
    return (!c->runs || s->started < c->runs) && (!s->turns.tickets || afz_seconds() < s->deadline);
}

static bool fetch_next(searcher *r, afz_error *error) {
    r->has_next = r->has_next || afz_engine_next(&r->next, &r->engine, error);
    return r->has_next;
}

/* Only a search that is bound by the clock anyway may follow it. */
static void allow_for_compiling(searcher *r, const search *s, const afz_result *result,
                                double compile) {
    const bool judged = result->verdict != AFZ_FAIL && result->verdict != AFZ_DECLINED;
    if (!r->running.is_aside && result->verdict != AFZ_DECLINED) {
        const bool compiled = s->turns.by_readiness && compile > NOTABLE_COMPILE;
        afz_tails_note(&r->tails, &r->running.c, compiled);
        r->echoes = compiled ? MOST_ECHOES : 0;
        r->echoes_end = afz_seconds() + ECHO_SHARE * compile;
    }
    if (!judged || afz_seconds() > r->echoes_end) r->echoes = 0;
}

static void reseed(afz_case *c, search *s) {
    c->seed = (int64_t)(afz_random_bits(&s->random) >> 16);
}

static trial aside(const afz_case *c) {
    return (trial){.c = *c, .origin = AFZ_PROPOSED, .is_aside = true};
}

/* Each family of the domain comes before any comes twice. */
static afz_case with_next_family(const afz_case *last, search *s) {
    afz_case drawn = *last;
    afz_error outside;
    afz_mutate_values(&drawn, &s->random);
    for (int step = 1; step <= AFZ_FAMILY_COUNT; step++) {
        drawn.values = (last->values + step) % AFZ_FAMILY_COUNT;
        afz_case c = drawn;
        if (afz_domain_fit(&c, s->campaign->ledger->domain, &outside) && c.values == drawn.values)
            return c;
    }
    return *last;
}

static void make_echo(searcher *r, search *s) {
    const afz_case c = with_next_family(&r->running.c, s);
    r->running = aside(&c);
    reseed(&r->running.c, s);
    r->echoes--;
}

static bool take_proposal(searcher *r, search *s, afz_error *error) {
    trial *t = &r->running;
    if (!fetch_next(r, error)) return false;
    *t = (trial){.c = r->next.c, .origin = r->next.origin};
    r->has_next = false;
    if (t->origin < 0) {
        afz_tails_even_out(&t->c, &r->tails, &s->helm.spare);
        afz_steer(&t->c, &s->helm);
    }
    t->is_on_record = afz_past_has(&s->past, &t->c);
    s->started += !t->is_on_record;
    return true;
}

/* The corpus's cases add nothing to a lane's clock, so they all come first, and in their order. */
static bool start_trial(void *state, int lane, afz_error *error) {
    search *s = state;
    searcher *r = &s->searchers[lane];
    if (s->taken_up < s->past.unexamined_count) {
        const afz_unexamined *failure = &s->past.unexamined[s->taken_up++];
        r->running = aside(&failure->c);
        r->running.replaces = failure;
        s->started++;
    } else if (!should_start(s)) {
        return true;
    } else if (r->echoes) {
        make_echo(r, s);
    } else if (!take_proposal(r, s, error)) {
        return false;
    }
    if (s->turns.count > 1 && r->running.origin < 0)
        s->turns.lanes[lane].due += afz_case_cost(&r->running.c, &s->campaign->machine);
    return afz_turns_submit(&s->turns, lane, &r->running.c, false, error);
}

/* Another shard has recorded a traded case. With a seed of its own it is a new one. */
static void teach(searcher *r, search *s, const afz_coverage *coverage) {
    afz_case traded;
    const bool has_traded = s->trades && r->running.origin < 0 &&
                            r->lessons++ % CASES_FOR_EACH_TRADED == 0 &&
                            afz_exchange_take(&traded, &s->exchange);
    if (has_traded) reseed(&traded, s);
    afz_engine_learn(&r->engine, coverage, has_traded ? &traded : NULL);
}

static bool tend_corpus(search *s, const trial *t, const afz_result *result, bool fresh,
                        afz_error *error) {
    afz_campaign *c = s->campaign;
    if (!c->corpus || result->verdict == AFZ_FAIL || t->origin == AFZ_OFFERED) return true;
    if (t->origin == AFZ_PROPOSED)
        return !fresh ||
               afz_exchange_give(&s->exchange, &t->c, c->ledger->subject->declared.name, error);
    const afz_corpus_entry *entry = &s->corpus.entries[t->origin];
    if (c->minimise && !fresh && entry->removable && result->verdict != AFZ_DECLINED)
        c->removed += remove(entry->path) == 0;
    return true;
}

/* Only a failure needs the worker again, so any other result is recorded during the next trial. */
static bool finish_trial(void *state, int lane, afz_error *error) {
    search *s = state;
    afz_campaign *c = s->campaign;
    searcher *r = &s->searchers[lane];
    afz_worker *worker = &s->turns.lanes[lane].worker;
    const trial t = r->running;
    afz_result result;
    afz_coverage coverage = {0};
    if (c->on_progress) c->on_progress(c);
    if (!fetch_next(r, error) || !afz_worker_collect(&result, worker, error)) return false;
    allow_for_compiling(r, s, &result, worker->compile);
    afz_refusals_note(&s->helm.refusals, &t.c, result.verdict == AFZ_DECLINED);
    const bool going = result.verdict == AFZ_FAIL || start_trial(s, lane, error);
    afz_coverage_of(&coverage, &t.c, &result);
    if (!t.is_aside) teach(r, s, &coverage);
    const int fresh = afz_coverage_add(s->seen, &coverage);
    c->covered += fresh;
    c->done++;
    if (t.replaces && !afz_past_withdraw(&s->past, t.replaces, c->ledger->folder, error))
        return false;
    return (t.is_on_record || afz_ledger_add(c->ledger, worker, &t.c, &result, error)) &&
           tend_corpus(s, &t, &result, fresh, error) && going;
}

static bool open_corpus(search *s, afz_error *error) {
    afz_campaign *c = s->campaign;
    if (!c->corpus) return true;
    s->exchange =
        (afz_exchange){.folder = c->corpus, .domain = c->ledger->domain, .machine = &c->machine};
    s->trades = c->shard.count > 1 && !c->unguided && !c->minimise;
    if (!afz_corpus_load(&s->corpus, c->corpus, c->ledger->domain, &c->machine, error))
        return false;
    if (s->trades) afz_corpus_share(&s->corpus, c->shard);
    return true;
}

static bool open_lanes(search *s, uint64_t seed, afz_error *error) {
    afz_campaign *c = s->campaign;
    const afz_domain *domain = c->ledger->domain;
    if (!afz_turns_open(&s->turns, c->ledger->subject, &c->crew, error)) return false;
    for (int i = 0; i < s->turns.count; i++)
        if (!afz_worker_start(&s->turns.lanes[i].worker, error)) return false;
    const afz_worker *first = &s->turns.lanes[0].worker;
    c->machine = first->machine;
    /* A seed's cases must not follow what others hold of a GPU. They take a quarter at most. */
    if (*c->machine.gpu && 2 * c->machine.memory > c->machine.installed)
        c->machine.memory = c->machine.installed;
    c->machine.memory /= afz_crew_sharing(&c->crew, first->subject);
    /* PyTorch makes copies at will, and the host kills a process that takes too much. */
    if (first->is_python && !*c->machine.gpu) c->machine.memory /= PYTHON_COPIES;
    s->random = seed;
    s->helm.ledger = c->ledger;
    s->helm.machine = &c->machine;
    s->helm.random = ~seed;
    if (!afz_proposer_open(&s->helm.spare, domain, &c->machine, ~seed, error) ||
        !open_corpus(s, error))
        return false;
    for (int i = 0; i < s->turns.count; i++) {
        afz_engine *engine = &s->searchers[i].engine;
        *engine = (afz_engine){.corpus = &s->corpus, .next = i, .step = s->turns.count};
        if (!afz_proposer_open(&engine->proposer, domain, &c->machine, afz_mix(seed) + (uint64_t)i,
                               error) ||
            !(c->unguided || c->minimise || afz_engine_guide(engine, error)))
            return false;
    }
    return true;
}

/* A search that is resumed goes on with other cases. */
static bool run_search(search *s, afz_error *error) {
    afz_campaign *c = s->campaign;
    if (c->resume && !afz_past_recall(&s->past, c->ledger, error)) return false;
    s->started = s->past.count;
    if (c->runs && s->started >= c->runs && !s->past.unexamined_count) return true;
    if (!open_lanes(s, c->seed + afz_mix((uint64_t)s->started), error)) return false;
    s->deadline = c->seconds > 0 ? afz_seconds() + c->seconds : INFINITY;
    return afz_turns_take(&s->turns, error);
}

bool afz_campaign_run(afz_campaign *campaign, afz_error *error) {
    search *s = calloc(1, sizeof *s + sizeof *s->searchers * (size_t)campaign->crew.count);
    if (!s) return afz_fail(error, "out of memory");
    s->campaign = campaign;
    s->turns = (afz_turns){.start = start_trial,
                           .finish = finish_trial,
                           .state = s,
                           .by_readiness = !campaign->runs && !campaign->minimise};
    const bool ran = run_search(s, error);
    for (int i = 0; i < s->turns.count; i++) afz_engine_stop(&s->searchers[i].engine);
    afz_turns_close(&s->turns);
    afz_exchange_free(&s->exchange);
    afz_corpus_free(&s->corpus);
    afz_past_free(&s->past);
    free(s);
    return ran;
}
