#include "tests/oracle/sitting.h"

#include <stdarg.h>
#include <stdio.h>

void sitting_begin(sitting *s, const char *contract, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(s->text, sizeof s->text, format, args);
    va_end(args);
    afz_error error;
    afz_case c;
    afz_contract parsed;
    if (!afz_case_parse(&c, NULL, s->text, &error) ||
        !afz_contract_parse(&parsed, contract, &error) || !afz_inputs_make(&s->inputs, &c, &error))
        cr_assert_fail("%s: %s", s->text, error.text);
    afz_append(s->text, sizeof s->text, " under %s", contract);
    const afz_problem *p = &s->inputs.problem;
    s->rows = (int64_t)p->b * p->hq * p->nq;
    s->elements = s->rows * p->dv;
    s->exam = (afz_exam){.problem = *p, .source = {p, &s->inputs.recipe}, .seed = c.seed};
    s->exam.exact = calloc(2 * (s->elements + s->rows), sizeof(double));
    s->exam.limit = s->exam.exact + s->elements;
    s->exam.exact_lse = s->exam.limit + s->elements;
    s->exam.lse_limit = s->exam.exact_lse + s->rows;
    afz_terms_make(&s->exam.terms, p, &parsed, afz_profile_named("hopper", &error),
                   &(afz_conventions){0}, &s->inputs.facts);
}

void sitting_end(sitting *s) {
    free(s->exam.exact);
    afz_inputs_free(&s->inputs);
}

void sitting_disown(sitting *s) {
    s->exam.source = (afz_source){.problem = &s->exam.problem};
    s->exam.terms.facts = (afz_facts){0};
}

float sitting_get(const sitting *s, afz_role role, int64_t index) {
    const afz_tensor *t = afz_problem_tensor(&s->exam.problem, role);
    return afz_value_load(t->data, (int)t->dtype, index);
}

void sitting_set(sitting *s, afz_role role, int64_t index, double value) {
    const afz_tensor *t = afz_problem_tensor(&s->exam.problem, role);
    afz_value_store(t->data, (int)t->dtype, index, (float)value);
    if (role != AFZ_OUT && role != AFZ_LSE) sitting_disown(s);
}

void sitting_fill(sitting *s, afz_role role, double value) {
    const afz_tensor *t = afz_problem_tensor(&s->exam.problem, role);
    for (int64_t i = 0; i < afz_tensor_bytes(t) / afz_dtype_size((int)t->dtype); i++)
        sitting_set(s, role, i, value);
}

static afz_result judge(const sitting *s, const afz_exam *exam) {
    afz_result result = {0};
    afz_error error;
    if (!afz_judge(&result, exam, &error)) cr_assert_fail("%s: %s", s->text, error.text);
    return result;
}

void sitting_answer(sitting *s) {
    afz_exam exam = s->exam;
    exam.problem.out.data = NULL;
    judge(s, &exam);
    for (int64_t i = 0; i < s->elements; i++) sitting_set(s, AFZ_OUT, i, exam.exact[i]);
    for (int64_t i = 0; i < s->rows; i++) sitting_set(s, AFZ_LSE, i, exam.exact_lse[i]);
}

afz_result sitting_judge(const sitting *s) {
    return judge(s, &s->exam);
}

int sitting_draw(uint64_t *state, int low, int high) {
    *state += 0x9E3779B97F4A7C15ULL;
    return low + (int)(afz_mix(*state) % (uint64_t)(high - low + 1));
}

void sitting_append_form(char *text, size_t size, const char *forms, uint64_t *state) {
    int bars = 0;
    for (const char *at = forms; *at; at++) bars += *at == '|';
    for (int skip = sitting_draw(state, 0, bars); skip > 0; skip--) forms = strchr(forms, '|') + 1;
    afz_append(text, size, "%.*s ", (int)strcspn(forms, "|"), forms);
}
