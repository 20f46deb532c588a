#include "runner/explain_specimen.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "core/generate.h"
#include "oracle/survey.h"
#include "runner/captured.h"
#include "runner/protocol.h"

static bool receive(afz_specimen *s, const afz_worker *worker, afz_error *error) {
    afz_problem *p = &s->exhibit.exam.problem;
    *p = s->inputs.problem;
    if (!(worker->subject->domain.features & AFZ_GIVES_LSE)) p->lse = (afz_tensor){0};
    bool whole = afz_socket_receive(worker->socket, &s->profile, sizeof s->profile);
    for (int role = 0; whole && role < AFZ_ROLES; role++) {
        const afz_tensor *t = afz_problem_tensor(p, role);
        if (!afz_role_is_input(role))
            whole = afz_socket_receive(worker->socket, t->data, (size_t)afz_tensor_bytes(t));
    }
    return whole || afz_fail(error, "the worker ended while it was sending its outputs");
}

static void copy_row(const afz_exhibit *e, int role, int64_t b, int64_t h, int64_t row) {
    const afz_tensor *from = afz_problem_tensor(&e->exam.problem, role);
    const afz_tensor *to = afz_problem_tensor(&e->placed, role);
    const int64_t size = afz_dtype_size((int)to->dtype);
    const char *source = (char *)from->data + afz_tensor_row(from, b, h, row) * size;
    char *target = (char *)to->data + afz_placed_row(&e->placed, role, b, h, row) * size;
    const int64_t together = to->stride[3] == 1 && from->stride[3] == 1 ? from->shape[3] : 1;
    for (int64_t c = 0; c < from->shape[3]; c += together)
        memcpy(target + c * to->stride[3] * size, source + c * from->stride[3] * size,
               (size_t)(together * size));
}

static void copy_tensor(const afz_exhibit *e, int role) {
    const afz_problem *p = &e->exam.problem;
    const int64_t *shape = afz_problem_tensor(p, role)->shape;
    for (int64_t b = 0; b < shape[0]; b++) {
        const int32_t *lengths = afz_role_has_keys(role) ? p->host_k_lengths : p->host_q_lengths;
        for (int64_t h = 0; h < shape[1]; h++)
            for (int64_t row = 0; row < (afz_role_has_lines(role) ? lengths[b] : shape[2]); row++)
                copy_row(e, role, b, h, row);
    }
}

/* A buffer may span a terabyte, of which only what is written takes memory. */
static bool place_tensor(afz_exhibit *e, const afz_plan *plan, int role, afz_error *error) {
    const afz_placement *place = &plan->of[role];
    afz_buffer *buffer = &e->buffers[role];
    if (place->owner == role) {
        afz_tensor whole = place->tensor;
        memcpy(whole.shape, place->shape, sizeof whole.shape);
        const int64_t bytes = place->offset + afz_tensor_bytes(&whole);
        char *at = mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (at == MAP_FAILED) return afz_fail(error, "out of addresses for a copy of the inputs");
        *buffer = (afz_buffer){at, bytes};
    }
    *buffer = e->buffers[place->owner];
    *afz_problem_tensor(&e->placed, role) = place->tensor;
    afz_problem_tensor(&e->placed, role)->data = buffer->at + place->offset;
    copy_tensor(e, role);
    return true;
}

static bool place(afz_specimen *s, afz_error *error) {
    afz_exhibit *e = &s->exhibit;
    afz_plan plan;
    if (!afz_plan_make(&plan, &s->c, &e->exam.problem, error) ||
        !afz_tables_make(&s->tables, &s->c, &plan, error))
        return false;
    const int32_t *words = s->tables.words;
    afz_problem *p = &e->placed;
    *p = e->exam.problem;
    p->nk += (int32_t)s->c.spare;
    p->out = plan.of[AFZ_OUT].tensor;
    p->cu_seqlens_q = s->c.packed ? words + s->tables.first[AFZ_Q_STARTS] : NULL;
    p->cu_seqlens_k = s->c.packed ? words + s->tables.first[AFZ_K_STARTS] : NULL;
    p->page_size = (int32_t)s->c.page;
    p->page_table_stride = (int32_t)s->tables.page_table_stride;
    p->page_table = words + s->tables.first[AFZ_PAGE_TABLE];
    for (int role = 0; role < AFZ_ROLES; role++)
        if (afz_role_is_input(role) && plan.of[role].tensor.shape[0] &&
            !place_tensor(e, &plan, role, error))
            return false;
    return true;
}

static bool judge_as_declared(afz_specimen *s, const afz_subject *subject, afz_error *error) {
    afz_exam *exam = &s->exhibit.exam;
    const size_t rows = (size_t)afz_exhibit_rows(&s->exhibit), dv = (size_t)exam->problem.dv;
    exam->exact = calloc(2 * rows * (dv + 1), sizeof *exam->exact);
    if (!exam->exact) return afz_fail(error, "out of memory");
    afz_survey_attach(exam, exam->exact);
    exam->source = s->inputs.source;
    exam->seed = (uint64_t)s->c.seed;
    afz_terms_make(&exam->terms, &exam->problem, &subject->contract, &s->profile, &s->conventions,
                   &s->inputs.facts);
    return afz_judge(&s->exhibit.result, exam, error);
}

bool afz_specimen_take(afz_specimen **specimen, afz_result *result, afz_worker *worker,
                       const afz_case *c, int poison, afz_error *error) {
    *specimen = NULL;
    worker->showing = (afz_showing){true, poison};
    const bool answered = afz_worker_try(result, worker, c, worker->timed, error);
    worker->showing.wanted = false;
    if (!answered || result->verdict != AFZ_PASS) return answered;
    afz_specimen *s = calloc(1, sizeof *s);
    if (!s) return afz_fail(error, "out of memory");
    s->c = *c;
    s->conventions = worker->subject->conventions;
    if (!afz_inputs_get(&s->inputs, &s->c, error) || !receive(s, worker, error) ||
        !place(s, error) || !judge_as_declared(s, worker->subject, error)) {
        afz_specimen_free(s);
        return false;
    }
    *result = s->exhibit.result;
    *specimen = s;
    return true;
}

bool afz_specimen_judge(afz_result *result, const afz_specimen *specimen,
                        const afz_contract *contract, const afz_conventions *conventions,
                        afz_error *error) {
    const afz_exam *declared = &specimen->exhibit.exam;
    afz_exam exam = {
        .problem = declared->problem, .source = declared->source, .seed = declared->seed};
    if (exam.problem.window_left > 0)
        exam.problem.window_left +=
            specimen->conventions.exclusive_window - conventions->exclusive_window;
    afz_terms_make(&exam.terms, &exam.problem, contract, &specimen->profile, conventions,
                   &specimen->inputs.facts);
    *result = (afz_result){0};
    return afz_judge(result, &exam, error);
}

bool afz_specimens_agree(const afz_specimen *a, const afz_specimen *b) {
    const afz_problem *p = &a->exhibit.exam.problem;
    for (int64_t row = 0; row < (int64_t)p->hq * p->nq; row++) {
        float of_a[AFZ_MAX_HEAD_SIZE + 1], of_b[AFZ_MAX_HEAD_SIZE + 1];
        afz_exhibit_read(of_a, &a->exhibit, row);
        afz_exhibit_read(of_b, &b->exhibit, row);
        if (memcmp(of_a, of_b, sizeof *of_a * (size_t)(p->dv + 1)) != 0) return false;
    }
    return true;
}

void afz_specimen_free(afz_specimen *specimen) {
    if (!specimen) return;
    const afz_buffer *buffers = specimen->exhibit.buffers;
    for (int role = 0; role < AFZ_ROLES; role++)
        if (buffers[role].at && (role == AFZ_Q || buffers[role].at != buffers[AFZ_Q].at))
            munmap(buffers[role].at, (size_t)buffers[role].bytes);
    free(specimen->exhibit.exam.exact);
    free(specimen->tables.words);
    afz_inputs_free(&specimen->inputs);
    free(specimen);
}

void afz_specimens_free(afz_specimens *specimens) {
    while (specimens->count) afz_specimen_free(specimens->of[--specimens->count]);
    specimens->bytes = 0;
}
