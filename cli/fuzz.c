#include <stdlib.h>

#include "cli/search.h"
#include "fuzz/corpus.h"

#define DEFAULT_SECONDS 60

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
        if (!afz_search_narrow(&domain, run, &run->subjects[i], words, error)) return false;
    run->seed = afz_search_seed(o);
    return afz_run_open(run, error);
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
