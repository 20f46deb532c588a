#include "runner/golden.h"

#include <stdlib.h>

#include "core/files/safetensors.h"
#include "core/files/saved.h"
#include "runner/captured.h"

enum { ANSWERS = 4 };

/* An axis that is broadcast has length 1. Sinks and slopes are [hq], and descales [b, hkv]. */
static afz_named_array input_of(const afz_problem *p, int role) {
    const afz_tensor *t = afz_problem_tensor(p, role);
    afz_array array = {t->data, (int)t->dtype, afz_dtype_size((int)t->dtype), .axes = 0};
    const int first = role == AFZ_SINKS || role == AFZ_SLOPES;
    for (int axis = first; axis < (role > AFZ_LSE ? 2 : 4); axis++)
        array.shape[array.axes++] = t->stride[axis] ? t->shape[axis] : 1;
    return (afz_named_array){afz_role_names[role], array};
}

static bool save(const char *path, const afz_case *c, const afz_exam *exam,
                 const afz_verify_options *options, afz_error *error) {
    const afz_problem *p = &exam->problem;
    afz_named_array arrays[ANSWERS + AFZ_ROLES] = {
        {"exact", {.data = exam->exact, .axes = 4}},
        {"limit", {.data = exam->limit, .axes = 4}},
        {"exact_lse", {.data = exam->exact_lse, .axes = 3}},
        {"lse_limit", {.data = exam->lse_limit, .axes = 3}}};
    int count = 0;
    for (; count < ANSWERS; count++) {
        arrays[count].array.type = AFZ_F64;
        arrays[count].array.size = sizeof(double);
        memcpy(arrays[count].array.shape, p->out.shape, sizeof p->out.shape);
    }
    for (int size = 4; size > 0; size /= 2)
        for (int role = 0; role < AFZ_ROLES; role++) {
            const afz_named_array input = input_of(p, role);
            if (input.array.data && input.array.size == size) arrays[count++] = input;
        }
    char text[AFZ_CASE_TEXT];
    afz_case_format(text, c);
    const char *const *keys = afz_saved_text_names;
    const char *const metadata[] = {keys[AFZ_SAVED_CASE],
                                    text,
                                    keys[AFZ_SAVED_CONTRACT],
                                    options->contract ? options->contract : "flash",
                                    keys[AFZ_SAVED_CONVENTIONS],
                                    options->conventions ? options->conventions : "",
                                    NULL};
    return afz_safetensors_write(path, arrays, count, metadata, error);
}

bool afz_golden_save(const char *path, const afz_case *c, const afz_verify_options *options,
                     afz_error *error) {
    afz_exam exam = {.seed = (uint64_t)c->seed};
    const double bytes = afz_case_problem(&exam.problem, c);
    const size_t rows = (size_t)c->b * (size_t)c->hq * (size_t)exam.problem.nq;
    const size_t elements = rows * (size_t)c->dv;
    const size_t doubles = 2 * (elements + rows);
    afz_inputs inputs;
    if (!afz_memory_require(bytes + (double)(doubles * sizeof(double)), afz_host_memory(), "host",
                            error) ||
        !afz_inputs_get(&inputs, c, error))
        return false;
    exam.problem = inputs.problem;
    exam.problem.out.data = exam.problem.lse.data = NULL;
    exam.exact = calloc(doubles, sizeof(double));
    bool ok = exam.exact || afz_fail(error, "out of memory for the exact output");
    if (ok) {
        exam.limit = exam.exact + elements;
        exam.exact_lse = exam.limit + elements;
        exam.lse_limit = exam.exact_lse + rows;
        afz_result result;
        ok = afz_verify_judge(&result, &exam, &inputs.facts, options, error) &&
             (result.verdict != AFZ_DECLINED ||
              afz_fail(error, "the case has no limits: %s", result.detail)) &&
             save(path, c, &exam, options, error);
    }
    free(exam.exact);
    afz_inputs_free(&inputs);
    return ok;
}
