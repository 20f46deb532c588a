#include "fuzz/triage/rounding.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/families.h"
#include "core/words.h"

/* Limits alone do not tell roundings apart: that of P and that of V add the same term. So a word
 * counts only in a case that has what its rounding acts on. */
enum {
    KEYS = 1,      /* several keys in a row */
    TILES = 2,     /* more than a tile of them */
    SCORES = 4,    /* that are not all zero */
    VALUES = 8,    /* that are not all 0 or 1 */
    WIDE_V = 16,   /* of more than 8 bits */
    NARROW_Q = 32, /* a format of Q under float32 */
    WIDE_Q = 64,   /* float32 */
    GRADIENTS = 128
};

typedef struct option {
    const char *word;
    double width; /* orders the words by what they add to a usual limit; a contract's add up */
    int needs;
    bool in_numerator;
    const char *means;
} option;

/* clang-format off */
static const option presets[] = {
    {"f32", 0, 0, .means = NULL},
    {"flash", 4, 0, .means = "sums on tensor cores, and rounds P to Q's format"},
    {"flash8", 7, 0, .means = "sums on 8-bit tensor cores, and rounds P to 8 bits"},
};

static const option allowances[] = {
    {"tf32x3", 1, WIDE_Q, .means = "forms its products in three passes of tf32"},
    {"rescale_every=1", 1.5, KEYS | SCORES, .means = "may rescale a row at every key"},
    {"alibi_by_key", 2, 0, .means = "forms ALiBi as slope * j"},
    {"tanh_approx", 2, SCORES, .means = "uses tanh.approx"},
    {"fused_rescale", 2, TILES | SCORES, .means = "forms a rescale's exponent with a fused multiply-add"},
    {"grad_rounded_p", 2.5, GRADIENTS, .means = "rounds P before it forms dS"},
    {"poly_exp", 3, KEYS | SCORES, .means = "computes exponentials with a polynomial"},
    {"rounded_sum", 3, KEYS | SCORES, .means = "sums the denominator from the rounded P"},
    {"normalised_p", 3, KEYS, .means = "divides P by the denominator before rounding it"},
    {"flush", 3.5, 0, .means = "flushes subnormals to zero"},
    {"grad_partials", 3.7, GRADIENTS, .means = "rounds each tile's part of a gradient to its format"},
    {"scaled_q", 5, SCORES | NARROW_Q, .means = "rounds Q times the scale to Q's format"},
    {"v=f16", 5, VALUES, .means = "rounds V to f16", .in_numerator = true},
    {"p=f16", 5.2, KEYS | SCORES, .means = "rounds P to f16", .in_numerator = true},
    {"partials=f16", 5.5, TILES, .means = "keeps the outputs of a split's parts in f16", .in_numerator = true},
    {"grad_accumulator", 5.8, GRADIENTS, .means = "accumulates gradients in their own format"},
    {"tf32", 6, WIDE_Q, .means = "cuts the operands of its products to tf32"},
    {"by_format", 7.2, 0, .means = "takes 8-bit inputs as flash8 does, and float32 as tf32"},
    {"v=bf16", 7.5, VALUES, .means = "rounds V to bf16", .in_numerator = true},
    {"p=bf16", 8, KEYS | SCORES, .means = "rounds P to bf16", .in_numerator = true},
    {"partials=bf16", 8.5, TILES, .means = "keeps the outputs of a split's parts in bf16", .in_numerator = true},
    {"rounded_scores", 9, SCORES, .means = "rounds its scores to 16 bits"},
    {"accumulator=f16", 11, 0, .means = "accumulates the output in f16", .in_numerator = true},
    {"accumulator=bf16", 14, 0, .means = "accumulates the output in bf16", .in_numerator = true},
    {"v=e4m3", 18, VALUES | WIDE_V, .means = "rounds V to e4m3", .in_numerator = true},
    {"p=e4m3", 18, KEYS | SCORES, .means = "rounds P to e4m3", .in_numerator = true},
};

/* Words that narrow a limit, and that a kernel may declare and not keep to. */
static const option claims[] = {
    {"p_scale", 0, 0, .means = "rounds P without multiplying it first, so small weights underflow"},
    {"promote", 0, 0, .means = "does not empty its accumulator so often"},
    {"promote_narrow", 0, 0, .means = "does not empty its narrow accumulator so often"},
    {"splits", 0, 0, .means = "cuts a row into more parts"},
    {"rescale_every", 0, 0, .means = "rescales more often"},
};
/* clang-format on */

/* Rows with larger scores are judged only once the roundings are known. */
#define TAME_SCORE 1e3
#define WIDEST 24.0
#define WIDTH_STEP 3.0

enum { CONTRACT_SIZE = sizeof((afz_declared *)0)->contract, MOST_WORDS = 4, LEAST_TILE = 16 };

static int offers(const afz_case *c) {
    const bool counting = c->values == AFZ_VALUES_count || c->values == AFZ_VALUES_bands;
    const bool descaled = afz_dtype_is_8bit(c->kv_dtype);
    return (afz_lengths_max(&c->nk) > 1 || c->sinks ? KEYS : 0) |
           (afz_lengths_max(&c->nk) > LEAST_TILE ? TILES : 0) | (descaled ? 0 : WIDE_V) |
           (c->grad ? GRADIENTS : 0) | (!counting || c->bias || c->alibi || c->sinks ? SCORES : 0) |
           (descaled || !(counting || c->values == AFZ_VALUES_needles) ? VALUES : 0) |
           (c->dtype != AFZ_F32 ? NARROW_Q : WIDE_Q);
}

/* A contract as some fixed words, and options that count only where they can act. */
typedef struct draft {
    const char *fixed;
    const option *options[MOST_WORDS];
    int count;
} draft;

static void write_draft(char text[CONTRACT_SIZE], const draft *d, int offered) {
    snprintf(text, CONTRACT_SIZE, "%s", d->fixed);
    for (int i = 0; i < d->count; i++) {
        const bool normalises = strstr(text, "normalised_p") && d->options[i]->word[0] == 'p' &&
                                d->options[i]->word[1] == '=';
        if (normalises || !(d->options[i]->needs & ~offered))
            afz_append(text, CONTRACT_SIZE, " %s", d->options[i]->word);
    }
}

static afz_verdict verdict_under(afz_lab *lab, const afz_specimen *s, const char *words) {
    afz_contract contract;
    afz_error why;
    if (!afz_lab_is_open(lab) || !afz_contract_parse(&contract, words, &why)) return AFZ_FAIL;
    lab->broken = !afz_specimen_judge(&lab->result, s, &contract, &s->conventions, lab->error);
    return lab->broken ? AFZ_FAIL : lab->result.verdict;
}

bool afz_rounding_clears(afz_lab *lab, const afz_specimen *specimen, const char *contract) {
    const afz_verdict verdict = verdict_under(lab, specimen, contract);
    return verdict != AFZ_FAIL && verdict != AFZ_DECLINED;
}

/* Whether no specimen fails. One that does moves to the front, as it may well fail the next. */
static bool suffices(const draft *d, afz_specimens *specimens, afz_lab *lab) {
    for (int i = 0; i < specimens->count; i++) {
        afz_specimen *s = specimens->of[i];
        char words[CONTRACT_SIZE];
        write_draft(words, d, offers(&s->c));
        lab->budget -= afz_lab_show_cost(lab, &s->c) / 2;
        if (lab->budget > 0 && verdict_under(lab, s, words) != AFZ_FAIL) continue;
        for (; i > 0; i--) specimens->of[i] = specimens->of[i - 1];
        specimens->of[0] = s;
        return false;
    }
    return true;
}

typedef struct rewording {
    char *text;
    const char *const *dropped;
} rewording;

static bool keep_word(void *state, const afz_word *word, afz_error *error) {
    (void)error;
    const rewording *r = state;
    if (afz_name_find(r->dropped, word->key) < 0)
        afz_append(r->text, CONTRACT_SIZE, "%s%s%s%s", *r->text ? " " : "", word->key,
                   word->has_value ? "=" : "", word->has_value ? word->value : "");
    return true;
}

/* `start`, and then the kernel's contract without the words in `dropped`. */
static void reword(char text[CONTRACT_SIZE], const char *start, const afz_lab *lab,
                   const char *dropped) {
    afz_error unused;
    snprintf(text, CONTRACT_SIZE, "%s", start);
    afz_words_read(lab->worker->subject->declared.contract, keep_word,
                   &(rewording){text, (const char *const[]){dropped, NULL}}, &unused);
}

/* The failure at hand must be judged under the remedy, and not merely declined. */
static bool mends(afz_remedy *remedy, const draft *d, const option *o, afz_specimens *specimens,
                  afz_lab *lab) {
    const afz_specimen *failing = NULL;
    for (int i = specimens->count - 1; i >= 0; i--)
        if (specimens->of[i]->exhibit.result.verdict == AFZ_FAIL) failing = specimens->of[i];
    *remedy = (afz_remedy){0};
    write_draft(remedy->contract, d, ~0);
    if (!failing) return false;
    lab->budget -= afz_lab_show_cost(lab, &failing->c) / 2;
    if (lab->budget <= 0 || !afz_rounding_clears(lab, failing, remedy->contract) ||
        !suffices(d, specimens, lab))
        return false;
    remedy->word = o->word;
    remedy->means = o->means;
    remedy->backward = o->needs & GRADIENTS;
    remedy->in_numerator = o->in_numerator;
    return true;
}

static bool allow(afz_remedy *remedy, const option *o, afz_specimens *specimens, afz_lab *lab) {
    char key[sizeof((afz_word *)0)->key], fixed[CONTRACT_SIZE];
    snprintf(key, sizeof key, "%.*s", (int)strcspn(o->word, "="), o->word);
    reword(fixed, "", lab, key);
    return mends(remedy, &(draft){fixed, {o}, 1}, o, specimens, lab);
}

/* The backward pass's own allowances come before those that widen both passes' limits. */
void afz_rounding_remedy(afz_remedy *remedy, afz_specimens *specimens, afz_lab *lab) {
    const int declared = lab->worker->subject->contract.preset;
    char fixed[CONTRACT_SIZE];
    for (const option *o = claims; o < claims + AFZ_COUNT(claims); o++) {
        reword(fixed, "", lab, o->word);
        if (!mends(remedy, &(draft){.fixed = fixed}, o, specimens, lab)) continue;
        remedy->dropped = true;
        return;
    }
    for (const option *o = allowances; o < allowances + AFZ_COUNT(allowances); o++)
        if (o->needs == GRADIENTS && allow(remedy, o, specimens, lab)) return;
    int next_preset = declared + 1;
    for (const option *o = allowances; o < allowances + AFZ_COUNT(allowances); o++) {
        for (; next_preset < AFZ_COUNT(presets) && presets[next_preset].width < o->width;
             next_preset++) {
            const option *preset = &presets[next_preset];
            reword(fixed, preset->word, lab, presets[declared].word);
            if ((next_preset != AFZ_PRESET_FLASH8 ||
                 afz_dtype_is_8bit(specimens->of[0]->c.dtype)) &&
                mends(remedy, &(draft){.fixed = fixed}, preset, specimens, lab))
                return;
        }
        if (o->needs != GRADIENTS && allow(remedy, o, specimens, lab)) return;
    }
}

typedef struct search {
    afz_specimens *specimens;
    afz_lab *lab;
    double least, most; /* of the widths that are tried; `most` falls to that of the best */
    int offered;        /* by any specimen */
    draft best;
} search;

/* NOLINTNEXTLINE(misc-no-recursion): once for each word of a contract */
static void extend(search *s, draft d, double width, int from) {
    if (width >= s->most || s->lab->budget <= 0) return;
    if (width >= s->least && suffices(&d, s->specimens, s->lab)) {
        s->best = d;
        s->most = width;
    }
    if (d.count++ == MOST_WORDS) return;
    for (int i = from; i < AFZ_COUNT(allowances); i++) {
        d.options[d.count - 1] = &allowances[i];
        if (!(allowances[i].needs & ~s->offered)) extend(s, d, width + allowances[i].width, i + 1);
    }
}

/* Appends max_score if the specimens need it. They are few, so it is a decade under what they do.
 */
static void bound_scores(char contract[CONTRACT_SIZE], afz_specimens *specimens, afz_lab *lab) {
    const size_t end = strlen(contract);
    bool enough = suffices(&(draft){.fixed = contract}, specimens, lab);
    if (enough) return;
    for (int power = 12; pow(10, power) >= TAME_SCORE; power--) {
        contract[end] = '\0';
        afz_append(contract, CONTRACT_SIZE, " max_score=1e%d", power);
        if (enough) return;
        enough = suffices(&(draft){.fixed = contract}, specimens, lab);
    }
}

/* Only 8-bit weights are worth scaling, and the probes of underflow tell whether they are. */
static void claim_p_scale(char contract[CONTRACT_SIZE], afz_specimens *specimens, afz_lab *lab) {
    const size_t end = strlen(contract);
    if (!strstr(contract, "flash8") && !strstr(contract, "by_format")) return;
    afz_append(contract, CONTRACT_SIZE, " p_scale=256");
    if (!suffices(&(draft){.fixed = contract}, specimens, lab)) contract[end] = '\0';
}

static int by_cost(const void *a, const void *b, void *lab) {
    const double of_a = afz_lab_show_cost(lab, &(*(afz_specimen *const *)a)->c);
    const double of_b = afz_lab_show_cost(lab, &(*(afz_specimen *const *)b)->c);
    return (of_a > of_b) - (of_a < of_b);
}

const afz_specimen *afz_rounding_tightest(char *contract, size_t size, afz_specimens *specimens,
                                          afz_lab *lab) {
    char tame[AFZ_COUNT(presets)][CONTRACT_SIZE] = {""};
    search s = {.specimens = specimens, .lab = lab};
    int tried = AFZ_PRESET_FLASH8;
    qsort_r(specimens->of, (size_t)specimens->count, sizeof(afz_specimen *), by_cost, lab);
    for (int i = 0; i < specimens->count; i++) {
        s.offered |= offers(&specimens->of[i]->c);
        if (afz_dtype_is_8bit(specimens->of[i]->c.dtype)) tried = AFZ_COUNT(presets);
    }
    for (int i = 0; i < tried; i++)
        snprintf(tame[i], CONTRACT_SIZE, "%s max_score=%g", presets[i].word, TAME_SCORE);
    while (!s.best.fixed && s.most < WIDEST) {
        s.least = s.most;
        s.most += WIDTH_STEP;
        for (int i = 0; i < tried; i++) extend(&s, (draft){.fixed = tame[i]}, presets[i].width, 0);
    }
    if (!s.best.fixed) return specimens->of[0];
    char words[CONTRACT_SIZE];
    for (int i = 0; i < tried; i++)
        if (s.best.fixed == tame[i]) s.best.fixed = presets[i].word;
    write_draft(words, &s.best, ~0);
    bound_scores(words, specimens, lab);
    claim_p_scale(words, specimens, lab);
    snprintf(contract, size, "%s", words);
    return NULL;
}
