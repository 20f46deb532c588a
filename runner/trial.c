#include "runner/trial.h"

#include <stdlib.h>

#include "core/generate.h"
#include "runner/captured.h"

enum { TENSOR_ALIGNMENT = 256 };

/* Gives the logical tensors, and the GPU oracle's scratch, their addresses. */
static bool allocate(afz_trial *t) {
    afz_runner *r = t->runner;
    afz_problem *p = &t->exam.problem;
    int64_t starts[AFZ_ROLES + 1] = {0};
    for (int role = 0; role < AFZ_ROLES; role++)
        starts[role + 1] =
            starts[role] +
            afz_round_up(afz_tensor_bytes(afz_problem_tensor(p, role)), TENSOR_ALIGNMENT);
    int64_t bytes = starts[AFZ_ROLES];
#ifdef AFZ_HAVE_CUDA
    if (t->exam.tier == AFZ_TIER_GPU)
        bytes += (int64_t)(afz_gpu_scratch_size(p) + afz_gradients_scratch_size(p));
#endif
    if (!afz_slot_fit(&r->tensors, &r->backend, bytes, t->call.error)) return false;
    for (int role = 0; role < AFZ_ROLES; role++)
        if (afz_problem_tensor(p, role)->shape[0])
            afz_problem_tensor(p, role)->data = r->tensors.base + starts[role];
    t->exam.scratch = r->tensors.base + starts[AFZ_ROLES];
    return !*t->c->tensors || afz_inputs_get(&t->saved, t->c, t->call.error);
}

static void copy_saved(const afz_trial *t) {
    for (int role = 0; role < AFZ_ROLES; role++) {
        const afz_tensor *from = afz_problem_tensor(&t->saved.problem, role);
        if (from->data && afz_role_is_input(role))
            t->runner->backend.copy(afz_problem_tensor(&t->exam.problem, role)->data, from->data,
                                    afz_tensor_bytes(from));
    }
}

static void generate(afz_trial *t) {
    const afz_runner *r = t->runner;
    afz_exam *exam = &t->exam;
    afz_facts facts = {0};
    if (*t->c->tensors) {
        copy_saved(t);
        exam->source = t->saved.source;
    } else {
        afz_recipe_make(&t->recipe, &facts, t->c, &exam->problem);
        r->backend.generate(&exam->problem, &t->recipe, r->backend.stream);
        exam->source =
            (afz_source){&exam->problem, r->backend.device == AFZ_CUDA ? &t->recipe : NULL};
    }
    afz_terms_make(&exam->terms, &exam->problem, &r->subject.contract, r->profile,
                   &r->subject.conventions, &facts);
    exam->stream = r->backend.stream;
    exam->seed = (uint64_t)t->c->seed;
}

bool afz_trial_open(afz_trial *t, const afz_setting *setting) {
    afz_runner *r = t->runner;
    afz_call *call = &t->call;
    afz_error outside;
    if (!afz_domain_admits(&r->subject.domain, t->c, &outside)) {
        afz_result_decline(call->result, "%s", outside.text);
        return false;
    }
    afz_case_problem(&t->exam.problem, t->c);
    if (!(r->subject.domain.features & AFZ_GIVES_LSE)) t->exam.problem.lse = (afz_tensor){0};
    if (!afz_call_step(call, afz_case_fits(t->c, &r->backend.machine, call->error) && allocate(t) &&
                                 afz_stage_open(&r->stage, t->c, &t->exam.problem, call->error)) ||
        !afz_call_offer(call, setting))
        return false;
    generate(t);
    return true;
}

void afz_trial_close(afz_trial *t) {
    afz_stage_close(&t->runner->stage);
    afz_slot_trim(&t->runner->tensors, &t->runner->backend);
    afz_inputs_free(&t->saved);
    free(t->cells);
    t->cells = NULL;
}

/* MPFR alone judges on the host, so a GPU's outputs go there. */
static bool judge_on_host(afz_result *result, const afz_trial *t) {
    const afz_backend *backend = &t->runner->backend;
    afz_inputs host;
    if (!afz_inputs_get(&host, t->c, t->call.error)) return false;
    afz_exam exam = t->exam;
    const afz_problem *device = &t->exam.problem;
    exam.problem = host.problem;
    exam.source = host.source;
    for (int role = 0; role < AFZ_ROLES; role++) {
        const afz_tensor *from = afz_problem_tensor(device, role);
        if (from->data && !afz_role_is_input(role))
            backend->copy(afz_problem_tensor(&host.problem, role)->data, from->data,
                          afz_tensor_bytes(from));
    }
    if (!device->lse.data) exam.problem.lse = device->lse;
    const bool judged =
        backend->wait(NULL, t->call.error) && afz_judge(result, &exam, t->call.error);
    afz_inputs_free(&host);
    return judged;
}

void afz_trial_adopt(afz_trial *t, afz_result *judged) {
    memcpy(judged->launches, t->call.result->launches, sizeof judged->launches);
    *t->call.result = *judged;
}

bool afz_trial_settle(afz_trial *t) {
    const afz_result *result = t->call.result;
    if (!t->pending) return true;
    t->pending = false;
    afz_result first;
    if (!afz_call_step(&t->call, afz_referee_await(&first, &t->runner->referee, t->call.error)))
        return false;
    if (first.verdict != AFZ_FAIL && result->verdict == AFZ_FAIL)
        afz_result_fail(&first, result->kind, "%s", result->detail);
    afz_trial_adopt(t, &first);
    return result->verdict != AFZ_FAIL;
}

bool afz_trial_refer(afz_scan *scan, afz_trial *t) {
    const bool scanned = afz_judge_scan(scan, &t->exam, t->call.error);
    t->exam.is_scanned = false;
    return scanned && afz_referee_ask(&t->runner->referee, &t->exam, scan, t->call.error);
}

static bool judge_forward(afz_result *result, afz_trial *t) {
    afz_error *error = t->call.error;
    afz_scan scan;
    if (t->exam.tier == AFZ_TIER_GPU)
        return afz_trial_refer(&scan, t) && afz_referee_await(result, &t->runner->referee, error);
    return afz_judge_scan(&scan, &t->exam, error) && afz_judge_rule(result, &t->exam, &scan, error);
}

bool afz_trial_judge(afz_result *result, afz_trial *t) {
    *result = (afz_result){0};
    if (t->runner->backend.device == AFZ_CUDA && t->exam.tier != AFZ_TIER_GPU)
        return afz_call_step(&t->call, judge_on_host(result, t));
    return afz_call_step(&t->call,
                         judge_forward(result, t) &&
                             afz_judge_gradients(result, &t->exam, &t->cells, t->call.error));
}
