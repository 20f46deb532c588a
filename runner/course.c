/* The course of one trial: which launches are made, and what their outcomes mean. */
#include "runner/survey.h"

enum { REPEATS = 4 };
#define QUICK_SCAN_PRODUCTS 1e9

/* 0xFF is NaN in every format, and 0x7B is large: fmax hides the one, and a zero weight the other.
 * The clean setting tells what of a failure is owed to poison. */
static const afz_setting with_nan = {.poison = 0xFF, .out_poison = 0xFF, .at_start = false};
static const afz_setting with_large = {.poison = 0x7B, .out_poison = 0x7B, .at_start = true};
static const afz_setting large_at_end = {.poison = 0x7B, .out_poison = 0x7B, .at_start = false};
static const afz_setting clean = {.poison = 0, .out_poison = 0x7A, .at_start = false};

static bool was_never_written(const afz_trial *t, const afz_witness *witness) {
    float fill;
    memset(&fill, clean.out_poison, sizeof fill);
    const int role = witness->gradient ? AFZ_GRAD_OUT + (int)witness->gradient
                     : witness->in_lse ? AFZ_LSE
                                       : AFZ_OUT;
    const int dtype = (int)afz_problem_tensor(&t->exam.problem, role)->dtype;
    return witness->present && witness->got == afz_value_load(&fill, dtype, 0);
}

static void rename_failure(afz_result *result, afz_kind kind, const char *cause) {
    const afz_result old = *result;
    afz_result_fail(result, kind, "%s: %s", cause, old.detail);
}

/* The output under `setting` was wrong. Finds whether it is poison or chance that made it so. */
static void launch_again(afz_trial *t, const afz_setting *setting) {
    afz_result *result = t->call.result;
    afz_result again;
    if (!afz_call_launch(&t->call, &clean) || !afz_trial_judge(&again, t)) return;
    if (again.verdict == AFZ_FAIL) {
        afz_trial_adopt(t, &again);
        if (was_never_written(t, &again.witness))
            afz_result_fail(result, AFZ_UNWRITTEN, "%s was never written",
                            afz_witness_name(&again.witness).text);
        return;
    }
    if (!afz_call_launch(&t->call, setting) || !afz_trial_judge(&again, t)) return;
    if (again.verdict == AFZ_FAIL)
        rename_failure(result, AFZ_STALE, "right only if the memory it must not use holds zeros");
    else
        rename_failure(result, AFZ_UNSTABLE, "wrong in some launches only");
}

static void diagnose(afz_trial *t, const afz_setting *setting) {
    afz_survey survey;
    afz_survey_begin(&survey, t);
    launch_again(t, setting);
    afz_survey_end(&survey, t);
}

/* Takes the first launch's verdict. If the GPU's scan finds nothing, the trial goes on while MPFR
 * rules. Returns whether it can. */
static bool accept_first(afz_trial *t) {
    afz_scan scan;
    afz_result judged;
    if (t->exam.tier == AFZ_TIER_GPU && !t->c->grad) {
        t->pending = afz_call_step(&t->call, afz_trial_refer(&scan, t));
        if (!t->pending || afz_scan_looks_sound(&scan, &t->exam)) return t->pending;
        afz_trial_settle(t);
    } else if (afz_trial_judge(&judged, t)) {
        afz_trial_adopt(t, &judged);
    }
    const afz_verdict verdict = t->call.result->verdict;
    if (verdict == AFZ_FAIL) diagnose(t, &with_nan);
    return !t->call.broken && verdict != AFZ_FAIL && verdict != AFZ_DECLINED;
}

/* Takes a later launch's verdict if it is a failure. Returns whether all is well. */
static bool accept(afz_trial *t, const afz_setting *setting) {
    afz_result judged;
    if (!afz_trial_judge(&judged, t)) return false;
    if (judged.verdict == AFZ_FAIL) afz_trial_adopt(t, &judged);
    if (judged.verdict == AFZ_FAIL && setting) diagnose(t, setting);
    return judged.verdict != AFZ_FAIL && judged.verdict != AFZ_DECLINED;
}

static bool fail_as_varying(afz_trial *t) {
    afz_result_fail(t->call.result, AFZ_UNSTABLE,
                    "it is declared deterministic, and two launches gave different bits");
    return false;
}

/* Two launches of a deterministic kernel differed. That is sound only if it follows from the
 * buffers' addresses, by which a library may choose its code. */
static bool explain_difference(afz_trial *t, uint64_t first_hash) {
    const uint64_t second_hash = t->call.hash;
    for (int i = 0; i < 2 * REPEATS; i++) {
        if (!afz_call_launch(&t->call, i % 2 ? &with_nan : &with_large)) return false;
        if (t->call.hash != (i % 2 ? first_hash : second_hash)) return fail_as_varying(t);
    }
    if (!afz_call_launch(&t->call, &large_at_end)) return false;
    if (t->call.hash != first_hash)
        afz_result_fail(t->call.result, AFZ_STALE,
                        "its bits depend on memory that it must not use");
    return t->call.hash == first_hash;
}

/* A quick scan shares the launch's wait. A process's first does not, so that a fault which comes
 * again in a fresh process is known to be the kernel's own. */
static bool launch_first(afz_trial *t) {
    const afz_problem *p = &t->exam.problem;
    const double products = (double)p->b * p->hq * p->nq * p->nk * (p->d + p->dv);
    if (t->runner->referee.started && products < QUICK_SCAN_PRODUCTS) t->call.to_scan = &t->exam;
    const bool sound = afz_call_launch(&t->call, &with_nan);
    t->exam.is_scanned = sound && t->call.to_scan;
    t->call.to_scan = NULL;
    return sound;
}

static bool launch_under_both_poisons(afz_trial *t) {
    const bool deterministic = t->runner->subject.conventions.deterministic;
    uint64_t hashes[2];
    if (!launch_first(t) || !accept_first(t)) return false;
    hashes[0] = t->call.hash;
    if (!afz_call_launch(&t->call, &with_large)) return false;
    hashes[1] = t->call.hash;
    t->in_batch = t->call.entry_hash;
    if (hashes[1] != hashes[0] && !(afz_trial_settle(t) && accept(t, &with_large) &&
                                    (!deterministic || explain_difference(t, hashes[0]))))
        return false;
    for (int i = 0; i < 2 * t->c->repeats; i++) {
        const afz_setting *setting = i % 2 ? &with_large : &with_nan;
        if (!afz_call_launch(&t->call, setting)) return false;
        if (t->call.hash == hashes[i % 2]) continue;
        if (!afz_trial_settle(t) || !accept(t, setting)) return false;
        if (deterministic) return fail_as_varying(t);
    }
    return true;
}

static bool time_and_judge(afz_trial *t) {
    const uint64_t judged_hash = t->call.hash;
    afz_timing timing = {0}, backward = {0};
    if (!afz_call_time(&timing, &backward, &t->call)) return false;
    if (t->call.hash != judged_hash && !accept(t, NULL)) {
        if (!t->call.broken)
            rename_failure(t->call.result, AFZ_UNSTABLE, "wrong once it was timed");
        return false;
    }
    t->call.result->timing = timing;
    t->call.result->backward = backward;
    return true;
}

/* Runs one entry of the batch alone, on the same values. */
static void check_batch_invariance(afz_trial *t) {
    afz_runner *r = t->runner;
    const int entry = t->call.entry;
    afz_case alone = *t->c;
    alone.b = 1;
    afz_case_set(&alone, AFZ_KEY(nq), (double)afz_length_at(&t->c->nq, entry));
    afz_case_set(&alone, AFZ_KEY(nk), (double)afz_length_at(&t->c->nk, entry));
    afz_error outside;
    const bool is_summed = t->c->grad >= afz_grad_bit(AFZ_GRAD_BIAS); /* over the batch, perhaps */
    if (is_summed || !alone.nq.of[0] || !afz_domain_admits(&r->subject.domain, &alone, &outside))
        return;
    afz_problem view;
    afz_case_problem(&view, &alone);
    for (int role = 0; role < AFZ_ROLES; role++) {
        const afz_tensor *whole = afz_problem_tensor(&t->exam.problem, role);
        afz_tensor *part = afz_problem_tensor(&view, role);
        part->shape[0] = whole->data != NULL;
        memcpy(part->stride, whole->stride, sizeof part->stride);
        if (whole->data)
            part->data =
                (char *)whole->data + entry * whole->stride[0] * afz_dtype_size((int)whole->dtype);
    }
    afz_result result = {0};
    afz_call call = {.runner = r, .result = &result, .error = t->call.error};
    afz_stage_close(&r->stage);
    if (afz_call_step(&call, afz_stage_open(&r->stage, &alone, &view, call.error)) &&
        afz_call_offer(&call, &with_large) && afz_call_launch(&call, &with_large) &&
        call.entry_hash != t->in_batch)
        afz_result_fail(&result, AFZ_UNSTABLE,
                        "its bits differ, though it is declared batch_invariant");
    if (result.verdict == AFZ_FAIL)
        afz_result_fail(t->call.result, result.kind, "with batch entry %d alone: %s", entry,
                        result.detail);
    t->call.broken = call.broken;
}

static bool is_right_with(afz_trial *t, afz_setting setting, afz_traffic traffic) {
    afz_result judged;
    setting.traffic = traffic;
    return afz_call_launch(&t->call, &setting) && afz_trial_judge(&judged, t) &&
           judged.verdict != AFZ_FAIL;
}

/* Work on another stream runs ahead of a busy stream every time, and a race shows by chance. */
static bool needs_idle_device(afz_trial *t) {
    afz_runner *r = t->runner;
    afz_stage_close(&r->stage);
    if (!afz_stage_open(&r->stage, t->c, &t->exam.problem, t->call.error) ||
        !afz_call_offer(&t->call, &with_nan))
        return false;
    afz_facts facts;
    afz_recipe_make(&t->recipe, &facts, t->c, &t->exam.problem); /* the lengths have moved */
    for (int i = 0; i < REPEATS && !r->spent; i++) {
        const afz_setting setting = i % 2 ? with_large : with_nan;
        if (!is_right_with(t, setting, AFZ_IDLE_DEVICE) ||
            is_right_with(t, setting, AFZ_BUSY_STREAM))
            return false;
    }
    return !t->call.broken;
}

/* Only a wrong value has a witness, and on a GPU a failure may be owed to the stream. */
static void finish_failure(afz_trial *t) {
    afz_result *result = t->call.result;
    const bool wrong_value = result->worst > 1 || !(result->spread <= result->spread_limit);
    if (!wrong_value || result->kind == AFZ_OVERWRITE || result->kind == AFZ_ERROR ||
        result->kind == AFZ_CRASH)
        result->witness = (afz_witness){0};
    if (t->runner->backend.device != AFZ_CUDA || t->runner->spent || !t->call.launches) return;
    afz_result unused = {0};
    afz_error ignored;
    afz_trial again = *t;
    again.call.result = &unused;
    again.call.error = &ignored;
    if (t->exam.source.recipe) again.exam.source = (afz_source){&again.exam.problem, &again.recipe};
    if (needs_idle_device(&again))
        afz_append(
            result->detail, sizeof result->detail,
            "; it is right on an idle device, so it may not be using the stream it was given");
    t->cells = again.cells;
}

static void run(afz_trial *t, bool timed) {
    const afz_runner *r = t->runner;
    if (!afz_trial_open(t, &with_nan) || !launch_under_both_poisons(t)) return;
    if (timed && !(afz_trial_settle(t) && time_and_judge(t))) return;
    if (r->subject.conventions.batch_invariant && t->c->b > 1) check_batch_invariance(t);
}

bool afz_runner_try(afz_result *result, afz_runner *runner, const afz_case *c, bool timed,
                    afz_error *error) {
    const afz_tier fast = runner->backend.device == AFZ_CUDA ? AFZ_TIER_GPU : AFZ_TIER_CPU;
    afz_trial t = {
        .call = {.runner = runner,
                 .result = result,
                 .error = error,
                 .entry = (int)(c->seed % c->b)},
        .runner = runner,
        .c = c,
        .exam.tier = runner->options.mpfr_only ? AFZ_TIER_MPFR : fast,
    };
    *result = (afz_result){0};
    run(&t, timed);
    afz_trial_settle(&t);
    if (result->verdict == AFZ_FAIL && !t.call.broken) finish_failure(&t);
    afz_trial_close(&t);
    return !t.call.broken;
}
