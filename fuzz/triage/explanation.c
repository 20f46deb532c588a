#include "fuzz/triage/explanation.h"

#include "fuzz/triage/attended.h"
#include "fuzz/triage/conditions.h"
#include "fuzz/triage/evidence.h"

/* For a finding: each step's budget, in the seconds of afz_case_cost; the products that meanings
 * of one freedom may take; and the variations for its conditions. */
#define SIMPLIFYING_BUDGET 2.0
#define EVIDENCE_BUDGET 4.0
#define ROUNDING_BUDGET 4.0
#define GLANCING_BUDGET 0.25 /* at the allowances, once the cause is known */
#define PROBING_BUDGET 6.0
#define CONDITIONS_BUDGET 2.0
#define EFFORT 1.5e9
enum { VARIATIONS = 112, THOROUGH = 4 };

typedef struct explainer {
    afz_explanation *out;
    afz_lab *lab;
    const afz_result *failure;
    double share; /* of the budgets */
    afz_calls calls;
    afz_evidence evidence;
    bool probed;
    afz_meaning range; /* that the probes suggest */
    char keys[200];    /* and what they show */
} explainer;

/* One pass over the traits, which is far fewer trials than shrinking. Sizes go first, as they make
 * the rest cheap, and are kept where they are small already. */
static void simplify(explainer *x) {
    afz_case *c = x->calls.of;
    afz_case generated = *c;
    *generated.tensors = '\0';
    x->lab->budget = x->share * SIMPLIFYING_BUDGET;
    if (*c->tensors && afz_lab_fails(x->lab, &generated, x->failure->kind)) *c = generated;
    const afz_trait_set passes[] = {
        afz_traits_named("many_heads b_over_1 hq_over_1 nq_over_16 nq_over_128 nk_over_64 "
                         "nk_over_256 nk_over_2048 d_over_64"),
        afz_traits_with(AFZ_FEATURE) | afz_traits_named("score_strides values")};
    for (int pass = 0; pass < AFZ_COUNT(passes) && !*c->tensors; pass++)
        for (int i = 0; i < afz_trait_count; i++) {
            afz_case simpler = *c;
            if (((passes[pass] & afz_traits_of(c)) >> i & 1) &&
                afz_trait_escape(&simpler, i, x->lab->domain) &&
                afz_lab_fails(x->lab, &simpler, x->failure->kind))
                *c = simpler;
        }
}

static void probe(explainer *x) {
    if (x->probed || x->calls.count > 1 ||
        afz_exhibit_fails_backward(&x->evidence.specimens.of[0]->exhibit))
        return;
    x->probed = true;
    x->lab->budget = x->share * PROBING_BUDGET;
    x->range = afz_attended_describe(x->keys, sizeof x->keys, x->lab, &x->evidence.rich);
}

static afz_match match_of(explainer *x, afz_freedom freedom) {
    const afz_specimens *specimens = &x->evidence.specimens;
    const double effort = x->share * EFFORT;
    if (!specimens->count || specimens->of[0]->exhibit.result.kind == AFZ_SPREAD)
        return (afz_match){0};
    if (freedom != AFZ_PROBED) return afz_specimens_search(specimens, freedom, effort);
    probe(x);
    return x->range.kind ? afz_specimens_try(specimens, x->range, effort) : (afz_match){0};
}

static bool find_meaning(explainer *x, afz_freedom freedom) {
    const afz_match match = match_of(x, freedom);
    if (!match.meaning.kind) return false;
    char *text = x->out->cause;
    const size_t size = sizeof x->out->cause;
    x->out->diagnosis.meaning = match.meaning;
    x->out->cases = match.cases;
    afz_meaning_describe(text, size, &match.meaning);
    if (match.varies) afz_append(text, size, " here, and by other factors in other cases");
    if (match.rival.kind == match.meaning.kind)
        afz_append(text, size, " (or another number: the cases leave it open)");
    if (!match.rival.kind || match.rival.kind == match.meaning.kind) return true;
    afz_append(text, size, " (or, which no case told apart: ");
    afz_meaning_describe(text, size, &match.rival);
    afz_append(text, size, ")");
    return true;
}

static bool some_fail(const afz_specimens *specimens, bool backward) {
    for (int i = 0; i < specimens->count; i++)
        if (specimens->of[i]->exhibit.result.verdict == AFZ_FAIL &&
            afz_exhibit_fails_backward(&specimens->of[i]->exhibit) == backward)
            return true;
    return false;
}

/* A wide allowance clears many a small fault. So a rounding is named as the cause only if the
 * probes need it too, and none that is tighter serves, and the errors lie where it would put them.
 * Returns the word that clears the evidence. */
static afz_remedy find_rounding(explainer *x) {
    afz_diagnosis *d = &x->out->diagnosis;
    afz_specimens all = x->evidence.specimens, probes = {0};
    afz_remedy here;
    x->lab->budget = x->share * (d->meaning.kind ? GLANCING_BUDGET : ROUNDING_BUDGET);
    afz_rounding_remedy(&here, &all, x->lab);
    if (!here.word || d->meaning.kind) return here;
    afz_rounding_probe(&probes, x->lab, (int)x->evidence.rich.dtype, x->evidence.rich.grad);
    for (int i = 0; i < probes.count; i++) all.of[all.count++] = probes.of[i];
    afz_rounding_remedy(&d->remedy, &all, x->lab);
    if (!some_fail(&probes, d->remedy.backward)) d->remedy.word = NULL;
    if (d->remedy.word) here = d->remedy;
    const afz_meaning denominator = {.kind = afz_meaning_kind_named("denominator")};
    /* Errors in the scores may show in the LSE alone, which that meaning leaves free. */
    const bool testable = d->remedy.in_numerator || !(x->lab->domain->features & AFZ_GIVES_LSE);
    if (d->remedy.word && testable && strcmp(d->remedy.word, "rounded_sum") != 0 &&
        afz_specimens_fit(&all, &denominator, EFFORT)) {
        *d = (afz_diagnosis){.meaning = denominator};
        afz_meaning_describe(x->out->cause, sizeof x->out->cause, &denominator);
    }
    if (d->remedy.word)
        afz_append(x->out->cause, sizeof x->out->cause, "the errors are those of a kernel that %s",
                   d->remedy.means);
    afz_specimens_free(&probes);
    return here;
}

static void add_attended(explainer *x) {
    const afz_diagnosis *d = &x->out->diagnosis;
    if (d->meaning.kind ? !d->meaning.kind->about_keys : d->remedy.word != NULL) return;
    probe(x);
    if (*x->keys) afz_append(x->out->cause, sizeof x->out->cause, "; by a probe %s", x->keys);
}

static void find_cause(explainer *x) {
    afz_explanation *out = x->out;
    x->lab->budget = x->share * EVIDENCE_BUDGET;
    const bool shown = afz_evidence_gather(&x->evidence, x->lab, &x->calls);
    for (afz_freedom freedom = AFZ_FIXED; shown && freedom <= AFZ_BY_ROW; freedom++)
        if (find_meaning(x, freedom)) break;
    /* An allowance clears a NaN in a gradient only by leaving it no limit. */
    const bool blinds = x->failure->kind == AFZ_NONFINITE && afz_failure_is_backward(x->failure);
    const afz_remedy remedy = shown && !blinds ? find_rounding(x) : (afz_remedy){0};
    if (!*out->cause) afz_append(out->cause, sizeof out->cause, AFZ_UNEXPLAINED);
    /* Rounding to 8 bits would clear nearly anything, so there it takes more than this case. */
    const bool far_fetched = remedy.word && strstr(remedy.word, "=e4m3") &&
                             !afz_dtype_is_8bit(afz_calls_last(&x->calls)->kv_dtype);
    if (out->diagnosis.remedy.word || (remedy.word && !far_fetched))
        afz_append(out->cause, sizeof out->cause, "; %s %s would %s: --contract '%s'",
                   remedy.dropped ? "dropping" : "allowing", remedy.word,
                   out->diagnosis.remedy.word ? "clear it" : "clear this case", remedy.contract);
    if (shown) add_attended(x);
    afz_evidence_free(&x->evidence);
}

void afz_explain(afz_explanation *explanation, afz_lab *lab, const afz_calls *calls,
                 const afz_result *result, afz_explain_options options) {
    const int share = options.thorough ? THOROUGH : 1;
    explainer x = {.out = explanation, lab, result, share, *calls};
    *explanation = (afz_explanation){0};
    if (afz_failure_is_chancy(afz_calls_last(calls), result)) return;
    char traceback[sizeof lab->worker->traceback]; /* the failure's own, which variations replace */
    memcpy(traceback, lab->worker->traceback, sizeof traceback);
    lab->hurried = !options.thorough;
    lab->worker->hasty = result->kind == AFZ_HANG;
    if (!options.shrunk && calls->count == 1) simplify(&x);
    x.evidence.rich = *afz_calls_last(&x.calls);
    const bool can_vary = !*x.evidence.rich.tensors;
    if (afz_is_wrong_value(result->kind) && can_vary) find_cause(&x);
    lab->budget = share * CONDITIONS_BUDGET;
    if (calls->count == 1 && can_vary)
        afz_conditions_describe(explanation->conditions, sizeof explanation->conditions, lab,
                                &x.evidence.rich, afz_calls_last(&x.calls), result,
                                share * VARIATIONS);
    lab->worker->hasty = lab->hurried = false;
    memcpy(lab->worker->traceback, traceback, sizeof traceback);
    if (!afz_lab_is_open(lab)) *explanation = (afz_explanation){0};
}

const char *afz_diagnosis_name(const afz_diagnosis *diagnosis) {
    if (diagnosis->meaning.kind) return diagnosis->meaning.kind->name;
    return diagnosis->remedy.word ? "rounding" : NULL;
}

bool afz_diagnoses_agree(const afz_diagnosis *a, const afz_diagnosis *b) {
    const afz_meaning *m = &a->meaning, *n = &b->meaning;
    if (!m->kind) return a->remedy.word && a->remedy.word == b->remedy.word;
    return m->kind == n->kind && m->backward == n->backward && (m->kind->nested || m->x == n->x) &&
           (m->kind->freedom == AFZ_FITTED || m->y == n->y);
}

bool afz_diagnosis_covers(const afz_diagnosis *diagnosis, afz_lab *lab,
                          const afz_specimen *specimen) {
    if (diagnosis->meaning.kind)
        return afz_meaning_fits(&diagnosis->meaning, &specimen->exhibit, EFFORT);
    return diagnosis->remedy.word && afz_rounding_clears(lab, specimen, diagnosis->remedy.contract);
}
