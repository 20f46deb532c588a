#include "runner/runner.h"

#include "core/inputs.h"
#include "kernels/model/model.h"
#include "runner/trace.h"

/* A kernel may set its own rounding or flush subnormals. It keeps that mode, and the harness, whose
 * values and proofs need the default, never sees it. */
void afz_runner_keep_mode(afz_runner *runner) {
    femode_t usual = {0};
    fegetmode(&runner->kernel_mode);
    fesetmode(FE_DFL_MODE);
    fegetmode(&usual);
    if (memcmp(&usual, &runner->kernel_mode, sizeof usual) == 0) return;
#pragma omp parallel
    fesetmode(FE_DFL_MODE);
}

bool afz_runner_open(afz_runner *runner, afz_error *error) {
    afz_runner_keep_mode(runner); /* loading a plugin may have changed it */
    if ((runner->subject.domain.features & AFZ_GRAD) && !runner->kernel.backward)
        return afz_fail(error, "%s declares grad, and has no backward function",
                        runner->subject.declared.name);
    afz_machine *machine = &runner->backend.machine;
    const bool gpu = runner->kernel.device == AFZ_CUDA;
    if (!(gpu ? afz_backend_open_gpu : afz_backend_open_cpu)(&runner->backend, error))
        return afz_fail(error, "%s needs a GPU: %s", runner->subject.declared.name, error->text);
    afz_error refusal;
    if (gpu && runner->options.trace_launches &&
        !afz_trace_start(&runner->watch->waiting_since, &refusal))
        afz_append(machine->note, sizeof machine->note,
                   "going on without coverage of GPU launches: %s", refusal.text);
    runner->profile =
        gpu ? afz_profile_of_card(machine->capability) : afz_profile_named("hopper", error);
    if (afz_model_profile(&runner->kernel)) runner->profile = afz_model_profile(&runner->kernel);
    if (runner->options.profile.size) runner->profile = &runner->options.profile;
    runner->stage.backend = &runner->backend;
    runner->stage.subject = &runner->subject;
    return runner->profile;
}

void afz_runner_free(afz_runner *runner) {
    afz_referee_stop(&runner->referee);
    afz_stage_free(&runner->stage);
    afz_slot_free(&runner->tensors, &runner->backend);
}

bool afz_case_fits(const afz_case *c, const afz_machine *machine, afz_error *error) {
    afz_problem logical;
    afz_plan plan;
    double bytes = afz_case_problem(&logical, c);
    bytes += (double)afz_gradients_scratch_size(&logical);
    return afz_plan_make(&plan, c, &logical, error) &&
           afz_memory_require(bytes + plan.bytes, machine->memory, *machine->gpu ? "GPU" : "host",
                              error);
}
