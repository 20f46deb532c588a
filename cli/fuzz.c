#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "cli/search.h"
#include "fuzz/corpus.h"
#include "fuzz/proposer.h"

#define DEFAULT_SECONDS 60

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

/* Fails if no case is left that the machine can run. */
static bool narrow(afz_domain *domain, const afz_run *run, const afz_subject *subject,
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
    if (!narrow(&domain, run, subject, words, error)) return false;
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

static bool read_shard(afz_shard *shard, afz_run *run, afz_error *error) {
    const char *text = run->options->shard;
    const char *rest = afz_shard_parse(shard, text);
    if (!rest || *rest)
        return afz_fail(error, "--shard takes I/N with I from 0 to N, not '%s'", text);
    snprintf(run->shard, sizeof run->shard, "%ld/%lld", strtol(text, NULL, 10),
             (long long)shard->count);
    return true;
}

static bool prepare(afz_run *run, afz_shard *shard, char words[AFZ_WORDS_SIZE], afz_error *error) {
    static afz_domain domain;
    const afz_options *o = run->options;
    int used = 0;
    if (!afz_operands_join(words, o, &used, error)) return false;
    if (used < o->operand_count)
        return afz_fail(error, "'%s' is not key=value; a folder of cases goes after --corpus",
                        o->operands[used]);
    if ((o->shard && !read_shard(shard, run, error)) ||
        !afz_run_select(run, o->kernels, o->kernel_count, error))
        return false;
    if (o->minimise && (!o->corpus || run->subject_count != 1))
        return afz_fail(error, "--minimise takes one kernel, and --corpus FOLDER");
    int stored = 0;
    if (o->corpus && !afz_corpus_check(&stored, o->corpus, error)) return false;
    if (o->minimise && !stored) return afz_fail(error, "%s holds no .case file", o->corpus);
    for (int i = 0; i < run->subject_count; i++)
        if (!narrow(&domain, run, &run->subjects[i], words, error)) return false;
    run->seed = afz_search_seed(o);
    if (!afz_run_open(run, error)) return false;
    if (o->seed < 0) run->seed = run->folder.seed;
    return true;
}

static int fuzz(const afz_options *o) {
    afz_run run = {.options = o};
    afz_error error;
    char words[AFZ_WORDS_SIZE];
    afz_shard shard = {0, 1};
    bool fine = prepare(&run, &shard, words, &error);
    const double seconds = o->time > 0 || o->runs > 0 ? o->time : DEFAULT_SECONDS;
    const double end = afz_seconds() + seconds;
    for (int i = 0; fine && i < run.subject_count && !afz_interrupted; i++) {
        run.may_end_early = i == run.subject_count - 1;
        /* Time that one kernel leaves goes to the next, and one that overran costs them little. */
        const double share =
            fmax((end - afz_seconds()) / (run.subject_count - i), seconds / 2 / run.subject_count);
        const afz_campaign plan = {.seed = run.seed + afz_mix((uint64_t)shard.index << 32),
                                   .runs = (int64_t)o->runs,
                                   .seconds = share,
                                   .corpus = o->corpus,
                                   .shard = shard,
                                   .resume = o->resume,
                                   .unguided = o->unguided,
                                   .stop_at_first = o->stop_at_first,
                                   .minimise = o->minimise};
        fine = afz_search(&run, &run.subjects[i], &plan, words, &error);
    }
    if (fine && !afz_interrupted) afz_folder_mark_finished(&run.folder);
    return afz_run_end(&run, fine ? NULL : &error);
}

const afz_command afz_fuzz_command = {
    .name = "fuzz",
    .summary = "search for cases on which a kernel is wrong, and shrink them",
    .options =
        AFZ_RUN_OPTIONS "time runs seed corpus minimise unguided stop-at-first shard jobs devices ",
    .usage = "[-k KERNEL]... [key=value | key=LOW..HIGH]...",
    .examples = "  attnfuzz fuzz -k ./mine.so --time 60\n"
                "  attnfuzz fuzz -k flash_mma dtype=bf16 causal=1 nk=1..4096 'd=64|128'\n"
                "  attnfuzz fuzz -k ./mine.so --runs 20000 --seed 1 --known known.txt -o run\n",
    .run = fuzz,
};
