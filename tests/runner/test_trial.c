/* What a kernel finds in memory, and what a trial makes of what it leaves there. */
#include <criterion/criterion.h>
#include <signal.h>

#include "runner/runner.h"

static afz_runner runner;
static afz_runner_options options;
static afz_watch watch;
static afz_error error;
static void (*mischief)(const afz_problem *p);
static int (*sound_launch)(const afz_problem *p, void *stream);
static int launches;

static int launch(const afz_problem *p, void *stream) {
    const int status = sound_launch(p, stream);
    if (mischief) mischief(p);
    launches++;
    return status;
}

/* A trial of a built-in kernel, with `after`, if there is one, called at the end of each launch. */
static afz_result try_kernel(const char *name, const char *text,
                             void (*after)(const afz_problem *p)) {
    static afz_declared declared[AFZ_MAX_SUBJECTS];
    static afz_kernel kernels[AFZ_MAX_SUBJECTS];
    runner = (afz_runner){.watch = &watch, .options = options};
    cr_assert_eq(afz_kernels_select(declared, kernels, name, &error), 1, "%s", error.text);
    cr_assert(afz_subject_make(&runner.subject, declared, NULL, &error), "%s", error.text);
    runner.kernel = kernels[0];
    sound_launch = runner.kernel.launch;
    runner.kernel.launch = launch;
    mischief = after;
    const bool opened = afz_runner_open(&runner, &error);
    if (!opened && runner.kernel.device == AFZ_CUDA) cr_skip_test("%s", error.text);
    cr_assert(opened, "%s", error.text);
    afz_case c;
    afz_result result;
    cr_assert(afz_case_parse(&c, NULL, text, &error), "%s", error.text);
    cr_assert(afz_runner_try(&result, &runner, &c, false, &error), "%s", error.text);
    afz_runner_free(&runner);
    return result;
}

static float element(const afz_tensor *t, int64_t index) {
    return afz_value_load(t->data, (int)t->dtype, index);
}

static void expect_poison(const afz_problem *p) {
    const float unused[] = {element(&p->k, p->d),                           /* a gap */
                            element(&p->v, afz_tensor_row(&p->v, 0, 0, 3)), /* a cache's tail */
                            element(&p->q, -1)};                            /* before an offset */
    for (int i = 0; i < AFZ_COUNT(unused); i++)
        cr_assert(launches == 0 ? isnan(unused[i]) : unused[i] > 60000, "%d: %g", i, unused[i]);
}

Test(trial, memory_that_is_not_the_kernels_holds_nan_and_then_a_large_value) {
    const char *text = "nq=2 nk=3 spare=2 d=8 k_gap=0,0,4,0 q_offset=1";
    cr_assert_eq(try_kernel("cpu_flash", text, expect_poison).verdict, AFZ_PASS);
    cr_assert_eq(launches, 2);
}

static void read_past_the_end(const afz_problem *p) {
    cr_assert(isnan(element(&p->k, (int64_t)p->nk * p->d)));
}

static void read_before_the_start(const afz_problem *p) {
    cr_assert(isnan(element(&p->k, -1)));
}

static void die_on_a_fault(void) {
    signal(SIGSEGV, SIG_DFL);
}

Test(trial, a_read_past_the_end_faults, .init = die_on_a_fault, .signal = SIGSEGV) {
    try_kernel("cpu_flash", "nq=1 nk=3 d=32", read_past_the_end);
}

Test(trial, a_read_before_the_start_faults, .init = die_on_a_fault, .signal = SIGSEGV) {
    try_kernel("cpu_flash", "nq=1 nk=3 d=32", read_before_the_start);
}

static void flip_two_signs_of_v(const afz_problem *p) {
    ((uint32_t *)p->v.data)[1] ^= 1U << 31;
    ((uint32_t *)p->v.data)[3] ^= 1U << 31;
}

static void write_in_a_gap_of_the_output(const afz_problem *p) {
    afz_value_store(p->out.data, (int)p->out.dtype, p->dv, 0);
}

static void change_a_length(const afz_problem *p) {
    ((int32_t *)p->k_lengths)[0]--;
}

Test(trial, a_stray_write_names_its_tensor) {
    const char *text = "nq=2 nk=3 d=8 dtype=f32 out_gap=0,0,1,0";
    void (*const writers[])(const afz_problem *) = {flip_two_signs_of_v,
                                                    write_in_a_gap_of_the_output, change_a_length};
    const char *const names[] = {"input v", "outside out", "input k_lengths"};
    for (int i = 0; i < AFZ_COUNT(writers); i++) {
        const afz_result result = try_kernel("cpu_flash", text, writers[i]);
        cr_assert_eq(result.kind, AFZ_OVERWRITE);
        cr_assert(strstr(result.detail, names[i]), "%s", result.detail);
    }
}

static void fill_padded_rows(const afz_problem *p) {
    if (p->q_lengths[0] < p->nq)
        afz_value_store(p->out.data, (int)p->out.dtype, afz_tensor_row(&p->out, 0, 0, 1), 5);
}

Test(trial, padded_rows_of_the_output_may_be_written) {
    const afz_result result = try_kernel("cpu_flash", "nq=1,2 nk=3 d=8", fill_padded_rows);
    cr_assert_eq(result.verdict, AFZ_PASS, "%s", result.detail);
}

static void expect_far_pages(const afz_problem *p) {
    int64_t farthest = 0;
    for (int i = 0; i < p->page_table_stride; i++)
        farthest = afz_imax(farthest, p->page_table[i] * p->k.stride[0]);
    cr_assert_gt(farthest, 1LL << 32);
}

Test(trial, a_huge_pool_maps_only_the_pages_in_use) {
    const char *text = "nq=1 nk=100 page=16 pool=50000000";
    cr_assert_eq(try_kernel("cpu_flash", text, expect_far_pages).verdict, AFZ_PASS);
}

static void expect_shared_pages(const afz_problem *p) {
    const int32_t *second = p->page_table + p->page_table_stride;
    cr_assert(p->b == 1 || (second[0] == p->page_table[0] && second[2] != p->page_table[2]));
}

Test(trial, entries_share_their_first_pages) {
    const char *text = "nq=1 nk=40,35 page=16 pages=shared";
    cr_assert_eq(try_kernel("cpu_flash", text, expect_shared_pages).verdict, AFZ_PASS);
}

Test(trial, gpu_launches_are_traced) {
#ifndef AFZ_HAVE_CUDA
    cr_skip_test("built without CUDA");
#endif
    options.trace_launches = true;
    const afz_result result = try_kernel("naive", "nq=40 nk=50", NULL);
    cr_assert_eq(result.verdict, AFZ_PASS);
    cr_assert_str_empty(runner.backend.machine.note);
    cr_assert(result.launches[0] && result.launches[1] && result.launches[0] != result.launches[1]);
}

Test(failures, differing_bits_have_no_witness) {
    const afz_result result =
        try_kernel("planted/splits_by_batch", "b=2 hq=1 nq=1 nk=129 d=4 dtype=f16 seed=0", NULL);
    cr_expect_eq(result.kind, AFZ_UNSTABLE);
    cr_expect_not(result.witness.present);
}

Test(failures, a_wrong_value_has_a_witness) {
    const afz_result result = try_kernel("planted/tail_unmasked", "nq=1 nk=1 d=64 dtype=f16", NULL);
    cr_expect_eq(result.kind, AFZ_LIMIT);
    cr_expect(result.witness.present);
}

#ifdef AFZ_HAVE_CUDA
Test(failures, a_pass_on_the_gpu_has_the_ruling_of_mpfr) {
    const afz_result result = try_kernel("flash_mma", "b=2 nq=70 nk=200 d=64 dtype=bf16", NULL);
    cr_expect_eq(result.verdict, AFZ_PASS);
    cr_expect(result.witness.present);
}

Test(failures, the_wrong_stream_is_named) {
    const afz_result result =
        try_kernel("planted/cuda_default_stream", "nq=9 nk=40 d=64 dtype=f16 busy_stream=1", NULL);
    cr_expect_eq(result.verdict, AFZ_FAIL);
    cr_expect(strstr(result.detail, "right on an idle device"), "%s", result.detail);
}
#endif
