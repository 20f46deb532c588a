#include "tests/oracle/sitting.h"

#ifdef AFZ_HAVE_CUDA

#include "core/generate.h"
#include "tests/oracle/mirror.h"

void require_gpu(void) {
    int count = 0;
    if (cudaGetDeviceCount(&count) != cudaSuccess || !count) cr_skip_test("there is no GPU");
}

static void *take(mirror *m, const void *from, size_t bytes) {
    void *to = m->memory ? m->memory + m->used : NULL;
    m->used += afz_round_up((int64_t)bytes, 256);
    if (to && from) CUDA(cudaMemcpy(to, from, bytes, cudaMemcpyHostToDevice));
    return to;
}

size_t array_bytes(const sitting *s) {
    return 2 * (s->elements + s->rows) * sizeof(double);
}

static void lay_out(mirror *m, const sitting *s) {
    const afz_problem *host = &s->exam.problem;
    afz_problem *p = &m->exam.problem;
    m->used = 0;
    m->exam.scratch = take(m, NULL, afz_gpu_scratch_size(host) + afz_gradients_scratch_size(host));
    for (int role = 0; role < AFZ_ROLES; role++) {
        const afz_tensor *t = afz_problem_tensor(host, role);
        if (t->data) afz_problem_tensor(p, role)->data = take(m, t->data, afz_tensor_bytes(t));
    }
    p->q_lengths = take(m, host->q_lengths, p->b * sizeof(int32_t));
    p->k_lengths = take(m, host->k_lengths, p->b * sizeof(int32_t));
    m->exam.exact = take(m, NULL, array_bytes(s));
}

void mirror_begin(mirror *m, const sitting *s) {
    *m = (mirror){.exam = s->exam};
    m->exam.tier = AFZ_TIER_GPU;
    lay_out(m, s);
    CUDA(cudaMalloc((void **)&m->memory, m->used));
    CUDA(cudaMemset(m->memory, POISON, m->used));
    lay_out(m, s);
    m->exam.limit = m->exam.exact + s->elements;
    m->exam.exact_lse = m->exam.limit + s->elements;
    m->exam.lse_limit = m->exam.exact_lse + s->rows;
}

void *download(const void *from, size_t bytes) {
    void *to = malloc(bytes);
    CUDA(cudaMemcpy(to, from, bytes, cudaMemcpyDeviceToHost));
    return to;
}

void poison_tails(const afz_problem *p) {
    for (int role = 0; role < AFZ_ROLES; role++) {
        const afz_tensor *t = afz_problem_tensor(p, role);
        if (!t->data || !afz_role_has_lines(role)) continue;
        const int size = afz_dtype_size((int)t->dtype);
        for (int64_t b = 0; b < p->b; b++) {
            const int64_t length =
                (afz_role_has_keys(role) ? p->host_k_lengths : p->host_q_lengths)[b];
            for (int64_t h = 0; h < t->shape[1]; h++)
                memset((char *)t->data + afz_tensor_row(t, b, h, length) * size, POISON,
                       (t->shape[2] - length) * t->shape[3] * size);
        }
    }
}

#endif
