#include "runner/golden.h"

#include <stdlib.h>

#include "core/files/safetensors.h"
#include "core/files/saved.h"
#include "core/generate.h"
#include "oracle/backward/cells.h"
#include "oracle/survey.h"
#include "runner/captured.h"

enum { ANSWERS = 4 };

/* The exact value and the limit of each gradient, by afz_gradient. Both are in one allocation. */
typedef double *gradient_answers[AFZ_GRADIENTS];

/* An axis that is broadcast has length 1. Sinks and slopes are [hq], and descales [b, hkv]. */
static afz_named_array input_of(const afz_problem *p, int role) {
    const afz_tensor *t = afz_problem_tensor(p, role);
    afz_array array = {t->data, (int)t->dtype, afz_dtype_size((int)t->dtype), .axes = 0};
    const int primal = afz_role_primal(role), first = primal == AFZ_SINKS || primal == AFZ_SLOPES;
    for (int axis = first; axis < (primal > AFZ_LSE ? 2 : 4); axis++)
        array.shape[array.axes++] = t->stride[axis] ? t->shape[axis] : 1;
    return (afz_named_array){afz_role_names[role], array};
}

static bool find_gradients(gradient_answers answers, const afz_exam *exam, afz_error *error) {
    afz_grad_cell *cells[AFZ_GRADIENTS];
    bool ok = afz_gradients_bound(cells, exam, error);
    for (int g = AFZ_IN_DQ; ok && g < AFZ_GRADIENTS; g++) {
        if (!cells[g]) continue;
        const int64_t count = afz_cell_count(&exam->problem, g);
        answers[g] = calloc(2 * (size_t)count, sizeof(double));
        ok = answers[g] || afz_fail(error, "out of memory for the exact gradients");
        for (int64_t at = 0; ok && at < count; at++) {
            answers[g][at] = cells[g][at].exact;
            answers[g][count + at] = cells[g][at].limit;
        }
    }
    free(cells[0]);
    return ok;
}

/* Returns how many arrays it lists. */
static int list_gradients(afz_named_array *arrays, gradient_answers answers, const afz_problem *p) {
    static const char *const names[AFZ_GRADIENTS][2] = {{NULL},
                                                        {"exact_dq", "dq_limit"},
                                                        {"exact_dk", "dk_limit"},
                                                        {"exact_dv", "dv_limit"},
                                                        {"exact_dbias", "dbias_limit"},
                                                        {"exact_dsinks", "dsinks_limit"}};
    int count = 0;
    for (int g = AFZ_IN_DQ; g < AFZ_GRADIENTS; g++)
        for (int n = 0; answers[g] && n < 2; n++, count++) {
            arrays[count] = (afz_named_array){names[g][n], input_of(p, AFZ_GRAD_OUT + g).array};
            arrays[count].array.data = answers[g] + n * afz_cell_count(p, g);
            arrays[count].array.type = AFZ_F64;
            arrays[count].array.size = sizeof(double);
        }
    return count;
}

static bool save(const char *path, const afz_case *c, const afz_exam *exam,
                 gradient_answers gradients, const afz_verify_options *options, afz_error *error) {
    const afz_problem *p = &exam->problem;
    afz_named_array arrays[ANSWERS + AFZ_GRADIENTS + AFZ_ROLES] = {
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
    count += list_gradients(arrays + count, gradients, p);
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
    for (int role = 0; role < AFZ_ROLES; role++)
        if (!afz_role_is_input(role)) afz_problem_tensor(&exam.problem, role)->data = NULL;
    gradient_answers gradients = {NULL};
    exam.exact = calloc(doubles, sizeof(double));
    bool ok = exam.exact || afz_fail(error, "out of memory for the exact output");
    if (ok) {
        afz_survey_attach(&exam, exam.exact);
        afz_result result;
        ok = afz_verify_judge(&result, &exam, &inputs.facts, options, error) &&
             (result.verdict != AFZ_DECLINED ||
              afz_fail(error, "the case has no limits: %s", result.detail)) &&
             (!c->grad || find_gradients(gradients, &exam, error)) &&
             save(path, c, &exam, gradients, options, error);
    }
    for (int g = 0; g < AFZ_GRADIENTS; g++) free(gradients[g]);
    free(exam.exact);
    afz_inputs_free(&inputs);
    return ok;
}
