#include "cli/search.h"

#include <time.h>
#include <unistd.h>

#include "fuzz/proposer.h"

uint64_t afz_search_seed(const afz_options *options) {
    const uint64_t fresh = afz_mix((uint64_t)time(NULL) << 22 ^ (uint64_t)getpid()) % 1000000000;
    return options->seed >= 0 ? (uint64_t)options->seed : fresh;
}

static void show_progress(const afz_campaign *c) {
    static double started;
    static bool noted;
    if (c->done == 0) started = afz_seconds();
    if (*c->machine.note && !noted) fprintf(stderr, "attnfuzz: %s\n", c->machine.note);
    if (*c->machine.note) noted = true;
    afz_progress("%.24s: %lld cases, %.0f a second, coverage %lld, findings %d",
                 c->ledger->subject->declared.name, (long long)c->done,
                 (double)c->done / fmax(afz_seconds() - started, 1e-3), (long long)c->covered,
                 c->ledger->findings);
}

static bool has_a_case(const afz_domain *domain, const afz_machine *machine, afz_error *why) {
    static afz_proposer trial;
    return afz_proposer_open(&trial, domain, machine, 0, why);
}

/* Whether the words are a case, with no range or set, that no kernel could take. */
static bool is_impossible(const char *words, const afz_machine *machine, afz_error *why) {
    static afz_domain any;
    afz_case c;
    afz_domain_open(&any);
    return !strstr(words, "..") && !strchr(words, '|') && afz_domain_narrow(&any, words, why) &&
           !has_a_case(&any, machine, why) &&
           !(afz_case_parse(&c, NULL, words, why) && afz_case_fits(&c, machine, why));
}

bool afz_search_narrow(afz_domain *domain, const afz_run *run, const afz_subject *subject,
                       const char *words, afz_error *error) {
    const afz_machine *machine = &run->machines[subject->declared.device];
    *domain = subject->domain;
    if (!afz_domain_narrow(domain, words, error)) return false;
    for (int i = 0; i < domain->rule_count; i++)
        if (domain->rules[i].key == AFZ_KEY(seed))
            return afz_fail(error, "fuzz draws a new seed for each case; --seed N repeats a run");
    afz_error why;
    if (has_a_case(domain, machine, &why)) return true;
    return !is_impossible(words, machine, error) &&
           afz_fail(error, "no case suits both %s and the keys given: %s", subject->declared.name,
                    why.text);
}

bool afz_search(afz_run *run, const afz_subject *subject, const afz_campaign *plan,
                const char *words, afz_error *error) {
    static afz_ledger ledger;
    static afz_domain domain;
    if (!afz_search_narrow(&domain, run, subject, words, error)) return false;
    afz_run_ledger(&ledger, run, subject);
    ledger.domain = &domain;
    afz_campaign campaign = *plan;
    campaign.ledger = &ledger;
    campaign.on_progress = show_progress;
    campaign.crew = afz_run_crew(run, subject, false);
    campaign.crew.options.runner.trace_launches = !plan->unguided;
    if (!afz_campaign_run(&campaign, error)) return false;
    afz_progress_clear();
    run->last_findings = ledger.findings;
    if (plan->minimise)
        fprintf(stderr, "attnfuzz: removed %lld of %lld cases from %s, keeping coverage %lld\n",
                (long long)campaign.removed, (long long)campaign.done, plan->corpus,
                (long long)campaign.covered);
    return afz_ledger_close(&ledger, error);
}
