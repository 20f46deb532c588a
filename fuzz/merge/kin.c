#include "fuzz/merge/kin.h"

#include <stdlib.h>

#include "fuzz/triage/shrink.h"

static const char *signature_of(const afz_trial_record *trial) {
    return trial->signature ? trial->signature : afz_kind_names[trial->result.kind];
}

static afz_strain *find(const afz_kin *kin, const afz_trial_record *trial) {
    for (afz_strain *s = kin->strains; s < kin->strains + kin->count; s++)
        if (strcmp(s->kernel, trial->kernel) == 0 && strcmp(s->signature, signature_of(trial)) == 0)
            return s;
    return NULL;
}

static afz_strain *append(afz_kin *kin, const afz_trial_record *trial) {
    afz_strain *grown = reallocarray(kin->strains, (size_t)kin->count + 1, sizeof *grown);
    if (!grown) return NULL;
    kin->strains = grown;
    afz_strain *s = &grown[kin->count];
    *s = (afz_strain){.kernel = strdup(trial->kernel),
                      .signature = strdup(signature_of(trial)),
                      .source = -1,
                      .head = kin->count++};
    return s->kernel && s->signature ? s : NULL;
}

/* Lower is better: a finding that was shrunk, is explained, and fails plainly. */
static int rank(const afz_strain *s) {
    if (s->source < 0) return 8;
    return 4 * (!s->has_needs || s->cause.theme >= AFZ_CHANCE) + 2 * !s->said.meaning +
           (s->cause.theme == AFZ_FAINT);
}

static bool is_better(const afz_strain *a, const afz_strain *b) {
    static afz_calls one = {.count = 1}, other = {.count = 1};
    if (rank(a) != rank(b)) return rank(a) < rank(b);
    if (a->earlier_calls != b->earlier_calls) return a->earlier_calls < b->earlier_calls;
    one.of[0] = a->c;
    other.of[0] = b->c;
    return a->source >= 0 && afz_calls_simpler(&one, &other);
}

bool afz_kin_add(afz_kin *kin, const afz_trial_record *trial, int source, afz_error *error) {
    afz_strain *s = find(kin, trial);
    if (!s) s = append(kin, trial);
    if (!s) return afz_fail(error, "out of memory");
    if (!trial->finding) return true;
    afz_strain line = *s;
    line.source = source;
    line.offset = trial->offset;
    line.earlier_calls = trial->earlier_calls;
    line.result = trial->result;
    line.has_needs = afz_cause_recall(&line.cause, trial);
    line.said = afz_explanation_recall(trial);
    if (!afz_case_parse(&line.c, NULL, trial->case_text, error)) return false;
    if (is_better(&line, s)) *s = line;
    return true;
}

/* Whether a run that knew `old` would have counted `other` toward it. */
static bool takes_in(const afz_strain *old, const afz_strain *other) {
    if (!old->has_needs || other->source < 0) return false;
    const afz_trait_set traits = afz_traits_of(&other->c);
    return afz_cause_explains(&old->cause, traits, &other->result) ||
           (other->has_needs && afz_causes_are_one(&old->cause, &other->cause, traits));
}

static bool may_mean(const afz_strain *s, uint64_t meaning) {
    return meaning && (s->said.meaning == meaning || s->said.rival == meaning);
}

static bool are_one(const afz_strain *a, const afz_strain *b) {
    if (strcmp(a->kernel, b->kernel) != 0) return false;
    return may_mean(a, b->said.meaning) || may_mean(b, a->said.meaning) || takes_in(a, b) ||
           takes_in(b, a);
}

static void unite(afz_kin *kin, int a, int b) {
    const bool first_wins = !is_better(&kin->strains[b], &kin->strains[a]);
    for (afz_strain *s = kin->strains; s < kin->strains + kin->count; s++)
        if (s->head == a || s->head == b) s->head = first_wins ? a : b;
}

void afz_kin_group(afz_kin *kin) {
    for (afz_strain *b = kin->strains; b < kin->strains + kin->count; b++)
        for (afz_strain *a = kin->strains; a < b; a++)
            if (a->head != b->head && are_one(a, b)) unite(kin, a->head, b->head);
}

const afz_strain *afz_kin_head(const afz_kin *kin, const afz_trial_record *trial) {
    const afz_strain *s = find(kin, trial);
    return s ? &kin->strains[s->head] : NULL;
}

void afz_kin_free(afz_kin *kin) {
    for (afz_strain *s = kin->strains; s < kin->strains + kin->count; s++) {
        free(s->kernel);
        free(s->signature);
    }
    free(kin->strains);
}
