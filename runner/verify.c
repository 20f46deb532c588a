#include "runner/verify.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/inputs.h"
#include "core/words.h"
#include "oracle/survey.h"
#include "runner/verify_parts.h"

bool afz_verify_judge(afz_result *result, afz_exam *exam, const afz_facts *facts,
                      const afz_verify_options *options, afz_error *error) {
    afz_contract contract;
    afz_conventions conventions;
    const afz_profile *profile =
        options->profile ? options->profile : afz_profile_named("any", error);
    if (!profile || !afz_contract_parse(&contract, options->contract, error) ||
        !afz_conventions_parse(&conventions, options->conventions, error))
        return false;
    afz_terms_make(&exam->terms, &exam->problem, &contract, profile, &conventions, facts);
    exam->source = (afz_source){.problem = &exam->problem};
    exam->tier = options->tier == AFZ_TIER_MPFR ? AFZ_TIER_MPFR : AFZ_TIER_CPU;
    *result = (afz_result){0};
    return afz_judge(result, exam, error);
}

/* A typed window is the one that the kernel was handed, and conventions may hold case keys. */
bool afz_verify_describe(afz_case *c, afz_verifying *v, const char *words,
                         const char *convention_words, afz_error *error) {
    afz_conventions conventions;
    if (!afz_conventions_parse(&conventions, convention_words, error)) return false;
    char *all = NULL;
    if (asprintf(&all, "%s\n%s", words ? words : "", conventions.domain) < 0)
        return afz_fail(error, "out of memory");
    const bool read = afz_verify_read_keys(v, all, error);
    free(all);
    if (!read || !afz_verify_fit_shapes(v, error) || !afz_verify_make_case(c, v, error) ||
        !afz_verify_choose_formats(c, v, error) || !afz_verify_fit_gradients(c, v, error))
        return false;
    if (conventions.exclusive_window && (v->typed & afz_key_bit(AFZ_KEY(window)))) {
        if (c->window[0] == 0) return afz_fail(error, "an exclusive window holds at least 1 key");
        if (c->window[0] > 0) c->window[0]--;
    }
    afz_case_settle(c);
    return afz_case_check(c, error);
}

bool afz_verify_load_all(afz_problem *p, afz_verifying *v, const afz_case *c, afz_error *error) {
    const double bytes = afz_case_problem(p, c);
    if (!afz_memory_require(bytes + (double)afz_gradients_scratch_size(p), afz_host_memory(),
                            "host", error))
        return false;
    int32_t *lengths = calloc(2 * (size_t)c->b, sizeof *lengths);
    if (!lengths) return afz_fail(error, "out of memory");
    for (int64_t i = 0; i < 2 * c->b; i++)
        lengths[i] = (int32_t)afz_length_at(i < c->b ? &c->nq : &c->nk, i % c->b);
    p->q_lengths = p->host_q_lengths = lengths;
    p->k_lengths = p->host_k_lengths = lengths + c->b;
    for (int role = 0; role < AFZ_ROLES; role++) {
        afz_tensor *t = afz_problem_tensor(p, role);
        if (!v->saved.arrays[role].data) continue;
        if ((role >= AFZ_GRAD_OUT && !afz_verify_gradient_format(t, v, c, role, error)) ||
            !afz_verify_load(t, v, c, role, error))
            return false;
    }
    return true;
}

/* The two commonest ways for a right output to fail: keys that were left untyped. */
static void hint(afz_verifying *v, const afz_case *c) {
    for (int dtype = AFZ_BF16; c->dtype == AFZ_F32 && dtype >= AFZ_F16; dtype--) {
        bool held = !(v->typed & afz_key_bit(AFZ_KEY(dtype)));
        for (int role = AFZ_Q; held && role <= AFZ_V; role++)
            held = afz_verify_holds(v, c, role, dtype);
        if (!held) continue;
        afz_verify_note(v, "if the kernel ran in %.*s, which holds the inputs, give dtype=%.*s",
                        AFZ_NAME(afz_dtype_names[dtype]), AFZ_NAME(afz_dtype_names[dtype]));
        break;
    }
    if (c->causal && !v->saved.texts[AFZ_SAVED_CASE] &&
        !(v->typed & afz_key_bit(AFZ_KEY(top_left))) && memcmp(&c->nq, &c->nk, sizeof c->nq) != 0)
        afz_verify_note(v, "PyTorch's is_causal needs align=top-left");
}

static bool meets(const char *contract, afz_exam *exam, afz_verify_options options) {
    options.contract = contract;
    afz_result again;
    afz_error unused;
    return afz_verify_judge(&again, exam, &(afz_facts){0}, &options, &unused) &&
           again.verdict == AFZ_PASS;
}

/* The third: attention written as three separate operations rounds more than `flash` allows, and so
 * do most backward passes. */
static void hint_contract(afz_verifying *v, afz_exam *exam, afz_verify_options options,
                          const afz_result *result) {
    static const char *const backward[] = {"flash grad_rounded_p grad_partials",
                                           "flash grad_accumulator=32"};
    for (int i = 0; result->witness.gradient && i < AFZ_COUNT(backward); i++) {
        if (!meets(backward[i], exam, options)) continue;
        afz_verify_note(v, "it meets the contract '%s'", backward[i]);
        return;
    }
    const char *unfused = exam->problem.grad_out.data
                              ? "flash rounded_scores normalised_p grad_rounded_p grad_partials"
                              : "flash rounded_scores normalised_p";
    if (meets(unfused, exam, options))
        afz_verify_note(v, "it meets the contract of unfused attention, '%s'", unfused);
}

static bool judge(afz_result *result, afz_inputs *inputs, afz_verifying *v, const afz_case *c,
                  afz_verify_options options, afz_error *error) {
    if (!options.contract) options.contract = v->saved.texts[AFZ_SAVED_CONTRACT];
    if (!options.conventions) options.conventions = v->saved.texts[AFZ_SAVED_CONVENTIONS];
    afz_exam exam = {.problem = inputs->problem};
    if (!afz_verify_judge(result, &exam, &(afz_facts){0}, &options, error)) return false;
    if (result->verdict == AFZ_FAIL) afz_survey_host(result, &exam);
    if (result->verdict == AFZ_FAIL && !result->witness.gradient) hint(v, c);
    if (result->kind == AFZ_LIMIT && !options.contract && afz_dtype_size((int)c->dtype) == 2)
        hint_contract(v, &exam, options, result);
    if (*v->notes)
        afz_append(result->detail, sizeof result->detail, "%s%s", *result->detail ? "; " : "",
                   v->notes);
    return true;
}

bool afz_verify_arrays(afz_result *result, afz_case *c, afz_verifying *v, const char *words,
                       const afz_verify_options *options, afz_error *error) {
    afz_inputs inputs = {0};
    const bool ok = afz_saved_require(&v->saved, AFZ_OUT, error) &&
                    afz_verify_describe(c, v, words, options->conventions, error) &&
                    afz_verify_load_all(&inputs.problem, v, c, error) &&
                    judge(result, &inputs, v, c, *options, error);
    afz_inputs_free(&inputs);
    return ok;
}

void afz_verify_close(afz_verifying *v) {
    for (int i = 0; i < AFZ_COUNT(v->values); i++) free(v->values[i]);
    afz_saved_close(&v->saved);
}

bool afz_verify(afz_result *result, afz_case *c, const char *path, const char *words,
                const afz_verify_options *options, afz_error *error) {
    afz_verifying v = {0};
    const bool ok = afz_saved_open(&v.saved, path, error) &&
                    afz_verify_arrays(result, c, &v, words, options, error);
    afz_verify_close(&v);
    return ok || afz_fail(error, "%.120s: %s", path, error->text);
}
