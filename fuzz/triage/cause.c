#include "fuzz/triage/cause.h"

#include <stdio.h>

static const struct {
    const char *name, *words;
} themes[] = {
    [AFZ_EMPTY_ROW] = {"empty_row", "a row with no visible key"},
    [AFZ_LARGE_SCORES] = {"large_scores", "scores past +-88"},
    [AFZ_FAINT] = {"faint", "luck with the values, as the error is slight"},
    [AFZ_EARLIER_CALLS] = {"sequence", "earlier calls"},
    [AFZ_UNEXAMINED] = {"unshrunk", "unknown: the run ended before it was shrunk"},
    [AFZ_CHANCE] = {"chance", "luck: it did not fail again, so suspect a race"},
};

const char *afz_theme_name(afz_theme theme) {
    return themes[theme].name;
}

static bool is_in_values(afz_kind kind) {
    return kind <= AFZ_UNWRITTEN || kind == AFZ_STALE || kind == AFZ_UNSTABLE;
}

static bool is_stray_access(afz_kind kind) {
    return kind == AFZ_CRASH || kind == AFZ_OVERWRITE || kind == AFZ_STALE;
}

bool afz_failure_is_faint(const afz_result *result) {
    enum { TIMES_THE_LIMIT = 4 };
    return result->kind <= AFZ_SPREAD && result->worst < TIMES_THE_LIMIT;
}

bool afz_failure_is_chancy(const afz_case *c, const afz_result *result) {
    return c->repeats || result->kind == AFZ_UNSTABLE;
}

bool afz_kinds_akin(afz_kind a, afz_kind b) {
    return a == b || (is_in_values(a) && is_in_values(b)) ||
           (is_stray_access(a) && is_stray_access(b));
}

/* Traits that can do no more than move the scores. */
#define SCORE_MOVERS afz_traits_named("scale bias alibi values")
/* Each is one more way to hide keys from a query. */
#define HIDERS afz_traits_named("causal window chunk mask bias")
/* Each is one more way for memory to end before its tensor does. */
#define SHORTENERS afz_traits_named("lengths packed paged")
/* A wrong address may crash, overwrite, or only fetch the wrong value. */
#define ADDRESSING afz_traits_named("gqa strides packed paged")
#define WRAPPING afz_traits_named("far many_heads")
#define GRADIENTS afz_traits_named("grad")
/* Nearly every fault needs something to happen twice. */
#define COMMONPLACE afz_traits_named("b_over_1 hq_over_1 nq_over_1 nk_over_1 nk_over_16")

/* Leaves out a trait that an earlier one about the same key implies. */
static afz_trait_set essentials(afz_trait_set needs) {
    for (int i = 0; i < afz_trait_count; i++)
        for (int j = i + 1; (needs >> i & 1) && afz_traits[i].key && j < afz_trait_count; j++)
            if (afz_traits[j].holds == afz_traits[i].holds &&
                afz_traits[j].key == afz_traits[i].key)
                needs &= ~((afz_trait_set)1 << j);
    return needs;
}

void afz_cause_make(afz_cause *cause, const afz_result *result, afz_theme theme,
                    afz_trait_set needs) {
    const bool backward = afz_failure_is_backward(result);
    if (backward && !theme) needs |= GRADIENTS; /* though the domain may have no case without */
    const afz_trait_set features = needs & afz_traits_with(AFZ_FEATURE);
    if (!theme && result->witness.row_is_empty) theme = AFZ_EMPTY_ROW;
    if (!theme && afz_failure_is_faint(result)) theme = AFZ_FAINT;
    if (!theme && (result->saw & AFZ_SAW_LARGE) && (needs & SCORE_MOVERS)) theme = AFZ_LARGE_SCORES;
    if (theme == AFZ_LARGE_SCORES) needs = features & ~SCORE_MOVERS;
    if (theme == AFZ_FAINT) needs &= afz_traits_named("f32 f16 bf16 8bit nk_over_32768 grad");
    if (theme == AFZ_EMPTY_ROW) needs = features & ~HIDERS & ~SHORTENERS;
    *cause =
        (afz_cause){.kind = result->kind, .theme = theme, .needs = needs, .backward = backward};
    const size_t size = sizeof cause->signature;
    afz_append(cause->signature, size, "%s", afz_kind_names[result->kind]);
    if (theme) afz_append(cause->signature, size, "-%s", themes[theme].name);
    const afz_trait_set firm = needs & ~afz_traits_with(AFZ_DEGREE);
    for (int i = 0; i < afz_trait_count; i++)
        if (essentials(firm ? firm : needs) >> i & 1)
            afz_append(cause->signature, size, "-%s", afz_traits[i].name);
}

static bool is_in_other_pass(const afz_cause *cause, afz_kind kind, bool backward) {
    return afz_is_wrong_value(cause->kind) && afz_is_wrong_value(kind) &&
           cause->backward != backward;
}

/* A fault of the forward pass may show in the gradients alone, by way of the LSE that it leaves.
 * But a theme is too broad to reach from one pass to the other. */
bool afz_cause_explains(const afz_cause *cause, afz_trait_set traits, const afz_result *result) {
    if (!afz_kinds_akin(cause->kind, result->kind) || (cause->needs & ~traits)) return false;
    if ((cause->theme || cause->backward) &&
        is_in_other_pass(cause, result->kind, afz_failure_is_backward(result)))
        return false;
    switch (cause->theme) {
    case AFZ_NO_THEME: return true;
    case AFZ_EMPTY_ROW: return result->witness.row_is_empty;
    case AFZ_LARGE_SCORES: return result->saw & AFZ_SAW_LARGE;
    case AFZ_FAINT: return afz_failure_is_faint(result);
    default: return false; /* only running the case again tells */
    }
}

/* Whether both have features of `kind`, and they differ in no others. */
static bool differ_within(afz_trait_set a, afz_trait_set b, afz_trait_set kind) {
    return (a & kind) && (b & kind) && !((a ^ b) & ~kind);
}

static bool need_alike(const afz_cause *old, const afz_cause *other, afz_trait_set traits) {
    const afz_trait_set a = old->needs & afz_traits_with(AFZ_FEATURE);
    const afz_trait_set b = other->needs & afz_traits_with(AFZ_FEATURE);
    const afz_trait_set common = old->needs & other->needs;
    /* A fault that shows plainly in some cases shows faintly in others that have its features. */
    const bool shows_faintly = old->theme == AFZ_NO_THEME &&
                               (a ? !(a & ~traits) : old->needs & afz_traits_named("values"));
    if (old->theme == AFZ_FAINT || other->theme == AFZ_FAINT)
        return other->theme == AFZ_FAINT && is_in_values(old->kind) &&
               (old->theme == AFZ_FAINT || shows_faintly) &&
               !((old->needs ^ other->needs) & afz_traits_named("nk_over_32768 grad"));
    const bool stray = is_stray_access(old->kind) || is_stray_access(other->kind);
    const bool same_place = !((a ^ b) & ~afz_traits_named("strides"));
    if (((common & WRAPPING) && same_place) || (stray && a == b && (a & ADDRESSING))) return true;
    if (!afz_kinds_akin(old->kind, other->kind)) return false;
    const afz_trait_set firm = old->needs & ~afz_traits_with(AFZ_DEGREE);
    const bool within = firm && !(firm & ~traits) && !(b & ~a & ~SCORE_MOVERS);
    if (within || (a == b && (a || (old->theme && old->theme == other->theme)))) return true;
    /* Two ways to one place are one cause, if something else is alike: a feature, or a symptom
     * that says more than a wrong value does. */
    const bool telling = (old->kind == other->kind && old->kind > AFZ_SPREAD) ||
                         (old->theme && old->theme == other->theme);
    if ((differ_within(a, b, HIDERS) && (telling || (a & ~HIDERS))) ||
        (differ_within(a, b, SHORTENERS) && (telling || (a & ~SHORTENERS))))
        return true;
    /* With no feature to tell them apart, they are one if they need something in common. */
    return !((a | b) & ~SCORE_MOVERS) && (common & ~COMMONPLACE);
}

/* All faults of the backward pass need gradients, so that does not make two of them alike. */
bool afz_causes_are_one(const afz_cause *old, const afz_cause *other, afz_trait_set traits) {
    if (old->theme > AFZ_FAINT || other->theme > AFZ_FAINT) return old->theme == other->theme;
    if (is_in_other_pass(old, other->kind, other->backward)) return false;
    afz_cause a = *old, b = *other;
    a.needs &= ~(other->needs & GRADIENTS);
    b.needs &= ~(old->needs & GRADIENTS);
    return need_alike(&a, &b, traits);
}

void afz_cause_describe(char *text, size_t size, const afz_cause *cause) {
    snprintf(text, size, "%s", cause->theme ? themes[cause->theme].words : "");
    for (int i = 0; i < afz_trait_count; i++)
        if (essentials(cause->needs) >> i & 1)
            afz_append(text, size, "%s%s", *text ? "; " : "", afz_traits[i].words);
    if (!*text) snprintf(text, size, "nothing in particular: plain cases fail");
}
