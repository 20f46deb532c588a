#include "fuzz/triage/declaration.h"

#include <stdio.h>

#include "core/words.h"
#include "fuzz/proposer.h"
#include "fuzz/triage/clause.h"
#include "fuzz/triage/rounding.h"

#define BUDGET 60.0 /* for each step, in the seconds of afz_case_cost */
#define LITTLE_MEMORY 0x1p32
enum { WORDS_SIZE = sizeof((afz_declared *)0)->conventions, DRAWN_CASES = 60, MOST_REFITS = 3 };
enum { NAN_POISON = 0xFF, FINITE_POISON = 0x3B };

/* Conventions are told apart on short rows, where even this contract's limit is narrow. */
#define ANY_ROUNDING "rounded_scores rounded_sum normalised_p flush v=bf16 accumulator=bf16"

typedef struct finder {
    afz_declaration *out;
    afz_lab *lab;
    afz_conventions conventions; /* found so far */
    char words[WORDS_SIZE];      /* the same */
    int64_t top_left;            /* an alignment that it has */
    afz_machine machine;         /* that cases are drawn for */
    int refits;
    afz_case missed[MOST_REFITS]; /* by the contracts that were found before */
} finder;

static bool redeclare(finder *f, const char *conventions, const char *contract) {
    afz_declared declared = f->out->subject.declared;
    snprintf(declared.conventions, sizeof declared.conventions, "%s",
             conventions + strspn(conventions, " "));
    afz_worker_stop(f->lab->worker);
    f->lab->broken |= !afz_lab_is_open(f->lab) ||
                      !afz_subject_make(&f->out->subject, &declared, contract, f->lab->error) ||
                      !afz_worker_start(f->lab->worker, f->lab->error);
    f->lab->budget = BUDGET;
    return !f->lab->broken;
}

static void add_word(finder *f, const char *word) {
    afz_error unused;
    afz_append(f->words, sizeof f->words, " %s", word);
    afz_conventions_parse(&f->conventions, f->words, &unused);
}

static bool keep_layout_word(void *state, const afz_word *word, afz_error *error) {
    (void)error;
    if (afz_name_find((const char *const[]){"table descale", NULL}, word->key) == 0)
        afz_append(state, WORDS_SIZE, " %s=%s", word->key, word->value);
    return true;
}

/* The case of these words that is nearest in the domain, in the widest format. */
static bool case_of(afz_case *c, const finder *f, const char *words) {
    afz_error why;
    afz_case_parse(c, NULL, words, &why);
    afz_case_set(c, AFZ_KEY(dtype), AFZ_F32);
    if (!strstr(words, "align=")) c->top_left = f->top_left;
    return afz_domain_fit(c, f->lab->domain, &why);
}

/* Whether the specimen passes with one more convention, whatever the kernel's roundings. */
static bool passes_with(finder *f, const afz_specimen *s, const char *word) {
    char words[WORDS_SIZE + 32];
    afz_conventions conventions;
    afz_contract contract;
    afz_result result;
    afz_lab *lab = f->lab;
    if (!s || !afz_lab_is_open(lab)) return false;
    snprintf(words, sizeof words, "%s %s", f->words, word);
    const bool narrow = afz_dtype_is_8bit(s->c.dtype);
    lab->broken = !afz_conventions_parse(&conventions, words, lab->error) ||
                  !afz_contract_parse(&contract, narrow ? "flash8 " ANY_ROUNDING : ANY_ROUNDING,
                                      lab->error) ||
                  !afz_specimen_judge(&result, s, &contract, &conventions, lab->error);
    return !lab->broken && result.verdict != AFZ_FAIL && result.verdict != AFZ_DECLINED;
}

static bool passes(finder *f, const afz_case *c, int poison) {
    afz_specimen *s = afz_lab_show(f->lab, c, poison);
    const bool passed = passes_with(f, s, "");
    afz_specimen_free(s);
    return passed;
}

/* Adds the first of the words that the case needs, if it needs one. */
static void try_words(finder *f, const char *case_words, const char *const *words) {
    afz_case c;
    afz_specimen *s = case_of(&c, f, case_words) ? afz_lab_show(f->lab, &c, 0) : NULL;
    const bool needs_none = passes_with(f, s, "");
    for (; !needs_none && *words; words++) {
        if (!passes_with(f, s, *words)) continue;
        add_word(f, *words);
        break;
    }
    afz_specimen_free(s);
}

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Asks for each of a key's two values, in a case that stays as the words say, and declares those
 * that the kernel gives. Returns them as bits. */
static int try_values(finder *f, const char *case_words, const afz_key *key, int first) {
    int given = 0;
    char word[64] = "";
    for (int i = 0; i < 2; i++) {
        afz_case c;
        afz_error why;
        if (!case_of(&c, f, case_words)) return 0;
        afz_case_set(&c, key, first + i);
        if (!afz_domain_admits(f->lab->domain, &c, &why) || !afz_key_matters(key, &c) ||
            !passes(f, &c, 0))
            continue;
        afz_append(word, sizeof word, "%s%s%.*s", given ? "" : key->name, given ? "|" : "=",
                   AFZ_NAME(key->names[first + i]));
        given |= 1 << i;
    }
    if (given > 1) add_word(f, word);
    return given;
}

static void find_alignment(finder *f) {
    static const char *const cases[] = {"nq=3 nk=8 d=16 causal=1 values=count",
                                        "nq=3 nk=8 d=16 window=-1,1 values=count",
                                        "nq=3 nk=8 d=16 chunk=3 values=count"};
    int given = 0;
    for (int i = 0; i < AFZ_COUNT(cases) && !given; i++) {
        afz_case c;
        if (case_of(&c, f, cases[i]) && c.nq.of[0] != c.nk.of[0])
            given = try_values(f, cases[i], AFZ_KEY(top_left), 0);
    }
    f->top_left = given == 2;
}

static void find_tail(finder *f) {
    static const char *const cases[] = {"b=2 nq=3 nk=70,37 d=16 spare=30",
                                        "b=2 nq=3 nk=70,37 d=16 page=16"};
    afz_case whole, c;
    if (!case_of(&whole, f, "nq=3 nk=256 d=16") || !passes(f, &whole, NAN_POISON)) return;
    for (int i = 0; i < AFZ_COUNT(cases) && !f->conventions.finite_tail; i++)
        if (case_of(&c, f, cases[i]) && !passes(f, &c, NAN_POISON) && passes(f, &c, FINITE_POISON))
            add_word(f, "tail=finite");
}

/* Whether the first entry has the same bits in every launch of a batch, and then also alone. */
static void find_steadiness(finder *f) {
    enum { LAUNCHES = 6 };
    static const char *const cases[] = {"b=3 hq=2 nq=40 nk=700 d=32", "b=5 hq=4 nq=1 nk=3000 d=64",
                                        "b=40 hq=2 nq=9 nk=300 d=16"};
    bool steady = true, invariant = true;
    for (int i = 0; i < AFZ_COUNT(cases); i++) {
        afz_case c;
        afz_error why;
        afz_specimen *first = case_of(&c, f, cases[i]) ? afz_lab_show(f->lab, &c, 0) : NULL;
        for (int launch = 0; launch <= LAUNCHES && steady; launch++) {
            if (launch == LAUNCHES) c.b = 1;
            if (!afz_domain_admits(f->lab->domain, &c, &why)) continue;
            afz_specimen *again = first ? afz_lab_show(f->lab, &c, 0) : NULL;
            *(launch < LAUNCHES ? &steady : &invariant) &=
                again && afz_specimens_agree(first, again);
            afz_specimen_free(again);
        }
        afz_specimen_free(first);
    }
    if (steady) add_word(f, invariant ? "deterministic batch_invariant" : "deterministic");
}

static void find_conventions(finder *f) {
    const char *const *empty = WORDS("empty_lse=+inf", "empty_rows=any");
    try_words(f, "nq=4 nk=7 d=16 values=count", WORDS("lse=base2"));
    find_alignment(f);
    try_words(f, "nq=8 nk=8 d=16 window=2,-1 values=count", WORDS("window=exclusive"));
    if (f->lab->domain->features & AFZ_ALIBI)
        try_values(f, "hq=8 nq=8 nk=8 d=16 alibi=absolute values=count", AFZ_KEY(alibi), 1);
    try_words(f, "nq=9 nk=4 d=16 causal=1 values=count", empty);
    try_words(f, "nq=9 nk=4 d=16 window=1,1 values=count", empty);
    try_words(f, "nq=16 nk=4 d=16 mask=random mask_empty=rows values=count", empty);
    try_words(f, "b=2 nq=3 nk=4,0 d=16 values=count", empty);
    find_tail(f);
    find_steadiness(f);
}

/* The cases are those that a search starts with. They are small, but memory sways the draws, so
 * every machine counts as having little. */
static bool open_proposer(afz_proposer *proposer, finder *f, uint64_t seed) {
    afz_lab *lab = f->lab;
    f->machine = lab->worker->machine;
    f->machine.memory = fmin(f->machine.memory, LITTLE_MEMORY);
    lab->broken |= !afz_proposer_open(proposer, lab->domain, &f->machine, seed, lab->error);
    return !lab->broken;
}

static void note_failure(afz_declaration *out, const afz_case *c, const afz_result *result) {
    out->has_failure = true;
    out->failure = *c;
    out->result = *result;
}

static void find_contract(char contract[WORDS_SIZE], finder *f) {
    enum { DEAR_SHARE = 1000 };
    afz_specimens specimens = {0};
    afz_proposer proposer;
    for (int i = 0; i < f->refits; i++) afz_specimens_add(&specimens, f->lab, &f->missed[i]);
    for (int dtype = 0; dtype < AFZ_FLOAT_DTYPES; dtype++)
        afz_rounding_probe(&specimens, f->lab, dtype, f->lab->domain->features & AFZ_GRAD);
    for (int i = 0; i < DRAWN_CASES && (i || open_proposer(&proposer, f, 1)); i++) {
        afz_case c;
        afz_propose(&c, &proposer, NULL);
        if (afz_lab_show_cost(f->lab, &c) < BUDGET / DEAR_SHARE)
            afz_specimens_add(&specimens, f->lab, &c);
    }
    f->lab->budget = BUDGET;
    const afz_specimen *obstacle =
        specimens.count ? afz_rounding_tightest(contract, WORDS_SIZE, &specimens, f->lab) : NULL;
    if (obstacle) note_failure(f->out, &obstacle->c, &f->lab->result);
    f->out->has_contract = specimens.count && !obstacle;
    f->out->cases = specimens.count;
    afz_specimens_free(&specimens);
}

/* Whole trials, on cases that nothing was fitted to. */
static void confirm(finder *f) {
    afz_proposer proposer;
    afz_lab *lab = f->lab;
    for (int i = 0; i < DRAWN_CASES && !f->out->has_failure && lab->budget > 0 &&
                    (i || open_proposer(&proposer, f, 2 + (uint64_t)f->refits));
         i++) {
        afz_case c;
        afz_propose(&c, &proposer, NULL);
        if (!afz_lab_try(lab, &c)) return;
        f->out->cases += lab->result.verdict == AFZ_PASS;
        if (lab->result.verdict == AFZ_FAIL) note_failure(f->out, &c, &lab->result);
    }
}

static void fit_contract(finder *f) {
    char contract[WORDS_SIZE] = "";
    f->out->has_failure = false;
    if (redeclare(f, f->words, "f32")) find_contract(contract, f);
    if (f->out->has_contract && redeclare(f, f->words, contract)) confirm(f);
}

/* Whether the failure was a rounding's. Not if the old contract will do now, as where an earlier
 * call was to blame, nor if the new one declines a case that fails with tame scores too. */
static bool has_cleared(finder *f, const afz_declaration *before) {
    afz_lab *lab = f->lab;
    afz_case c = before->failure;
    afz_error why;
    if (!f->out->has_contract ||
        strcmp(f->out->subject.declared.contract, before->subject.declared.contract) == 0 ||
        !afz_lab_try(lab, &c))
        return false;
    if (lab->result.verdict == AFZ_DECLINED) {
        afz_case_tame_scores(&c);
        if (!afz_domain_fit(&c, lab->domain, &why) || !afz_lab_try(lab, &c)) return false;
    }
    return lab->result.verdict != AFZ_FAIL;
}

/* A rounding that the probes took for another may show only in the confirmation. */
static void refit_contract(finder *f) {
    afz_declaration *out = f->out;
    while (out->has_contract && out->has_failure && out->result.kind <= AFZ_SPREAD &&
           f->refits < MOST_REFITS && afz_lab_is_open(f->lab)) {
        const afz_declaration before = *out;
        f->missed[f->refits++] = out->failure;
        fit_contract(f);
        if (has_cleared(f, &before)) continue;
        *out = before;
        return;
    }
}

bool afz_declaration_find(afz_declaration *declaration, afz_lab *lab) {
    const afz_subject *given = lab->worker->subject;
    finder f = {.out = declaration, .lab = lab};
    char open[2 * WORDS_SIZE];
    *declaration = (afz_declaration){.subject = *given};
    lab->worker->subject = &declaration->subject;
    lab->domain = &declaration->subject.domain;
    afz_words_read(given->declared.conventions, keep_layout_word, f.words, lab->error);
    snprintf(open, sizeof open, "%s align=bottom-right|top-left alibi=absolute|signed", f.words);
    if (redeclare(&f, open, NULL)) find_conventions(&f);
    fit_contract(&f);
    refit_contract(&f);
    afz_worker_stop(lab->worker);
    lab->worker->subject = given;
    return !lab->broken;
}
