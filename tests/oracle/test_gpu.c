/* The GPU against the CPU: the float64 tier. */
#include "tests/oracle/sitting.h"

#ifndef AFZ_HAVE_CUDA
Test(gpu, needs_cuda) {
    cr_skip_test("this build has no CUDA");
}
#else

#include "core/keys.h"
#include "tests/oracle/mirror.h"

/* The most by which the GPU's limit may exceed the CPU's. */
#define MOST_INFLATION 1.03
#define CHECK(condition, s) cr_expect(condition, "%s: %s", (s)->text, #condition)

static afz_scan scan_of(const afz_exam *exam, int64_t sample) {
    afz_scan scan;
    afz_error error;
    const bool ok =
        (exam->tier == AFZ_TIER_GPU ? afz_scan_gpu : afz_scan_cpu)(&scan, exam, sample, &error);
    cr_assert(ok, "%s", error.text);
    return scan;
}

/* `gpu` is from `cpu` to `factor` times it, but for float32's rounding. */
static bool within(double gpu, double cpu, double factor) {
    return gpu == cpu || (gpu >= cpu * (1 - 0x1p-20) && gpu <= cpu * factor * (1 + 0x1p-20));
}

static bool row_is_used(const sitting *s, int64_t row) {
    const afz_problem *p = &s->exam.problem;
    return row % p->nq < p->host_q_lengths[row / p->nq / p->hq];
}

/* An output's limit jumps where it reaches values of a wider spacing, or values that are flushed.
 * This is the size of any jump that inflation could carry it over. */
static double step_near(const sitting *s, double exact, double limit) {
    const afz_terms *t = &s->exam.terms;
    const double most = MOST_INFLATION * limit, ulp = afz_ulp(&t->out, fabs(exact) + most);
    const double wider = ulp - afz_ulp(&t->out, fabs(exact) + fmax(limit - ulp / 2, 0));
    return wider / 2 + (t->flush && fabs(exact) - most < t->out.min_normal ? t->out.min_normal : 0);
}

/* Each array holds exact values and then their limits. Where the weights can be off by a factor of
 * 2, the limit grows without bound with the slacks, and so does their inflation. */
static void compare_arrays(const sitting *s, const double *gpu, const double *cpu, bool lse) {
    const int64_t width = lse ? 1 : s->exam.problem.dv, count = s->rows * width;
    for (int64_t i = 0; i < count; i++) {
        const double limit = cpu[count + i];
        const double most = MOST_INFLATION * limit + (lse ? 0 : step_near(s, cpu[i], limit));
        const bool steep = s->exam.lse_limit[i / width] > M_LN2;
        const bool same = gpu[i] == cpu[i] || fabs(gpu[i] - cpu[i]) <= s->exam.terms.own * limit;
        if (row_is_used(s, i / width) ? same && within(gpu[count + i], limit, INFINITY) &&
                                            (steep || gpu[count + i] <= most)
                                      : isnan(gpu[i]) && isnan(gpu[count + i]))
            continue;
        cr_expect_fail("%s: row %lld, %lld of %lld: GPU %.17g +- %.9g, CPU %.17g +- %.9g", s->text,
                       (long long)(i / width), (long long)(i % width), (long long)width, gpu[i],
                       gpu[count + i], cpu[i], limit);
        return;
    }
}

static uint64_t inconclusive_rows(const sitting *s, const double *exact) {
    const int64_t dv = s->exam.problem.dv;
    uint64_t rows = 0;
    for (int64_t row = 0; row < s->rows; row++) {
        bool tells = false, nonzero = false;
        for (int64_t i = row * dv; i < (row + 1) * dv; i++) {
            tells |= afz_bound_tells(&(afz_bound){exact[i], exact[s->elements + i], 0, 0});
            nonzero |= exact[i] != 0;
        }
        rows += row_is_used(s, row) && nonzero && !tells;
    }
    return rows;
}

/* They count as many elements, and none lies more than a bin from its match. */
static bool bins_agree(const uint64_t *gpu, const uint64_t *cpu) {
    uint64_t gpu_sum = 0, cpu_sum = 0;
    for (int bin = 0; bin < AFZ_BINS; bin++) {
        if (gpu_sum > cpu_sum + cpu[bin] || cpu_sum > gpu_sum + gpu[bin]) return false;
        gpu_sum += gpu[bin];
        cpu_sum += cpu[bin];
    }
    return gpu_sum == cpu_sum;
}

static void compare_scans(const sitting *s, const afz_scan *gpu, const afz_scan *cpu) {
    const afz_bound *a = &gpu->sample.bound, *b = &cpu->sample.bound;
    CHECK(gpu->sample.index == cpu->sample.index, s);
    CHECK(a->exact == b->exact || fabs(a->exact - b->exact) <= a->own + b->own, s);
    CHECK(within(a->sigma, b->sigma, INFINITY), s);
    CHECK(gpu->rows == cpu->rows && gpu->spread_count == cpu->spread_count, s);
    CHECK((gpu->saw | AFZ_SAW_BLIND) == (cpu->saw | AFZ_SAW_BLIND), s);
    CHECK(!(gpu->saw & AFZ_SAW_BLIND) == !gpu->inconclusive_rows, s);
    CHECK(within(gpu->top_score, cpu->top_score, 1) &&
              within(gpu->top_dot, cpu->top_dot, MOST_INFLATION),
          s);
    CHECK(within(gpu->top_scaled_q, cpu->top_scaled_q, 1) && gpu->top_v == cpu->top_v, s);
    CHECK(within(gpu->top_sum, cpu->top_sum, 1), s);
    CHECK(within(gpu->errors.exact_squares, cpu->errors.exact_squares, 1) || gpu->inconclusive_rows,
          s);
}

/* With one element far off, the errors are well above float64's own, and so the same in both. */
static void compare_errors(const sitting *s, const afz_scan *gpu, const afz_scan *cpu) {
    const afz_errors *a = &gpu->errors, *b = &cpu->errors;
    CHECK(gpu->worst.index == cpu->worst.index && gpu->worst.got == cpu->worst.got, s);
    CHECK(within(a->error_squares, b->error_squares, 1) && within(a->largest, b->largest, 1), s);
    CHECK(within(fabs(a->outward), fabs(b->outward), 1) && within(a->ulp_sum, b->ulp_sum, 1), s);
    CHECK(bins_agree(a->ulps, b->ulps) && bins_agree(a->ratios, b->ratios), s);
    CHECK(within(cpu->spread_squares, gpu->spread_squares, MOST_INFLATION * MOST_INFLATION), s);
}

/* The index of an element or an LSE inside its entry's length. Row 0 must be. */
static int64_t draw_element(const sitting *s, uint64_t *state, bool or_lse) {
    const afz_problem *p = &s->exam.problem;
    int64_t row = sitting_draw(state, 0, (int)s->rows - 1);
    while (!row_is_used(s, row)) row--;
    return row * (p->dv + 1) + sitting_draw(state, 0, p->dv - !or_lse);
}

static void spoil(const mirror *m, sitting *s, int64_t index, double value) {
    const afz_tensor *out = &s->exam.problem.out;
    sitting_set(s, AFZ_OUT, index - index / (s->exam.problem.dv + 1), value);
    CUDA(cudaMemcpy(m->exam.problem.out.data, out->data, afz_tensor_bytes(out),
                    cudaMemcpyHostToDevice));
}

/* Ends the sitting. `plain` says that its limits are narrow, and that its values do not cancel. */
static void compare_tiers(sitting *s, uint64_t *state, bool plain) {
    sitting_answer(s);
    poison_tails(&s->exam.problem);
    mirror m;
    mirror_begin(&m, s);
    const int64_t sample = draw_element(s, state, true), spoiled = draw_element(s, state, false);
    spoil(&m, s, spoiled, plain ? 100 : NAN);
    const afz_scan cpu = scan_of(&s->exam, sample), gpu = scan_of(&m.exam, sample);
    double *arrays = download(m.exam.exact, array_bytes(s));
    compare_arrays(s, arrays, s->exam.exact, false);
    compare_arrays(s, arrays + 2 * s->elements, s->exam.exact_lse, true);
    compare_scans(s, &gpu, &cpu);
    CHECK(gpu.inconclusive_rows == inconclusive_rows(s, arrays), s);
    if (plain) compare_errors(s, &gpu, &cpu);
    if (plain || cpu.worst.ratio > 1) CHECK(gpu.worst.index == spoiled, s);

    const afz_scan again = scan_of(&m.exam, sample);
    CHECK(again.worst.index == gpu.worst.index && again.worst.ratio == gpu.worst.ratio, s);
    CHECK(again.spread_squares == gpu.spread_squares && again.top_sum == gpu.top_sum, s);

    afz_result result = {0};
    afz_error error;
    cr_expect(afz_judge(&result, &m.exam, &error), "%s: %s", s->text, error.text);
    if (plain) CHECK(result.kind == AFZ_LIMIT, s);
    free(arrays);
    CUDA(cudaFree(m.memory));
    sitting_end(s);
}

/* A row for each feature, with its forms between bars. */
static const char *const features[] = {
    "hkv=1|hkv=2|hkv=3",
    "causal=1",
    "align=top-left",
    "window=0,0|window=37,-1|window=-1,20|window=100,17|window=21,2 first_keys=70",
    "chunk=3|chunk=48|chunk=130",
    "scale=-0.3|scale=0|scale=2",
    "softcap=1|softcap=50",
    "sinks=1",
    "alibi=signed|alibi=absolute",
    "bias=inf bias_broadcast=bq|bias=least|bias=large bias_dtype=f32|bias=normal bias_broadcast=hk",
    "mask=tree|mask=pad-left mask_broadcast=h|mask=blocks block=16|mask=random mask_empty=both",
    "dv=1|dv=33|dv=96|dv=200",
    "dtype=f32|dtype=bf16|dtype=e5m2|dtype=e4m3 descale=head|kv_dtype=e4m3 descale=batch",
    "out_dtype=f32|out_dtype=e5m2",
    "spare=19",
};

static const char *const contracts =
    "flash|flash|f32|flash8 promote=64|flash normalised_p rounded_scores|flash flush scaled_q|"
    "f32 tf32x3 rounded_sum v=f16|flash tanh_approx alibi_by_key accumulator=bf16";

static void begin_with_features(sitting *s, uint64_t *state, unsigned wanted) {
    char words[512] = "", contract[64] = "";
    for (int f = 0; f < AFZ_COUNT(features); f++)
        if (wanted >> f & 1 || !sitting_draw(state, 0, 7))
            sitting_append_form(words, sizeof words, features[f], state);
    sitting_append_form(words, sizeof words, "d=1|d=13|d=24|d=64|d=64|d=128|d=131", state);
    sitting_append_form(contract, sizeof contract, contracts, state);
    const afz_key *values = AFZ_KEY(values);
    const int most[] = {39, 9, 399, 40, (int)values->high, 15, 1 << 30};
    int n[AFZ_COUNT(most)];
    for (int i = 0; i < AFZ_COUNT(most); i++) n[i] = sitting_draw(state, 0, most[i]);
    sitting_begin(s, contract, "b=2 hq=6 %snq=%d,%d nk=%d,%d values=%s strength=%d seed=%d", words,
                  n[0] + 1, n[1], n[2] + 1, n[3], values->names[n[4]], n[5], n[6]);
}

Test(gpu, tiers_agree_on_every_pair_of_features) {
    require_gpu();
    enum { ROUNDS = 4, COUNT = AFZ_COUNT(features) };
    uint64_t state = 2;
    for (int pair = 0; pair < ROUNDS * COUNT * COUNT; pair++) {
        const int first = pair % COUNT, second = pair / COUNT % COUNT;
        if (first > second) continue;
        sitting s;
        begin_with_features(&s, &state, 1U << first | 1U << second);
        s.exam.terms.empty_rows_any = sitting_draw(&state, 0, 4) == 0;
        compare_tiers(&s, &state, false);
    }
}

Test(gpu, tiers_agree_at_the_extremes_of_size) {
    require_gpu();
    static const char *const cases[] = {
        "nq=1 nk=1 d=1",
        "b=3 hq=2 nq=5,0,17 nk=0,9,40 d=32",
        "hq=2 nq=300 nk=1100 d=128 causal=1 dtype=bf16",
        "nq=20 nk=150 d=1024",
        "hq=16 hkv=1 nq=2 nk=700 d=576 dv=512 dtype=bf16",
        "nq=3 nk=90 d=1023 dv=1021 dtype=f32",
        "hq=66000 nq=1 nk=3 d=8",
        "b=66000 nq=2 nk=2 d=4",
        "hq=66000 hkv=1 nq=1 nk=20 d=8",
        "nq=2 nk=1048577 d=8 dtype=bf16",
        "nq=5000 nk=5000 d=16 window=200,0 first_keys=5",
        /* Several batches of tiles. */
        "b=3 hq=32 nq=40,1,3 nk=5,30000,70 d=8",
    };
    uint64_t state = 3;
    for (int i = 0; i < AFZ_COUNT(cases); i++) {
        sitting s;
        sitting_begin(&s, "flash", "%s seed=%d", cases[i], i);
        compare_tiers(&s, &state, true);
    }
}

/* Sums in float32 must neither lose small weights and values nor be swamped by what stands in for
 * them. */
Test(gpu, limits_stay_close_near_underflow_and_overflow) {
    require_gpu();
    uint64_t state = 4;
    for (int power = -140; power <= 100; power += 20)
        for (int role = AFZ_K; role <= AFZ_V; role++) {
            sitting s;
            sitting_begin(&s, "f32", "hq=2 nq=9 nk=500 d=16 dtype=f32 sinks=1 seed=%d",
                          140 + power);
            for (int64_t i = 0; i < afz_tensor_bytes(&s.exam.problem.v) / 4; i++)
                sitting_set(&s, role, i, ldexp(sitting_get(&s, role, i), power));
            compare_tiers(&s, &state, false);
        }
    for (int sink = 20; sink <= 220; sink += 25) {
        sitting s;
        sitting_begin(&s, "flash", "hq=2 nq=9 nk=3000 d=16 dtype=bf16 sinks=1");
        const afz_facts facts = s.exam.terms.facts;
        sitting_fill(&s, AFZ_SINKS, sink);
        s.exam.terms.facts = facts; /* V's signs are still fair */
        compare_tiers(&s, &state, false);
    }
}

Test(gpu, offsets_have_64_bits) {
    require_gpu();
    const int64_t stride = INT64_C(1) << 31;
    sitting s;
    sitting_begin(&s, "flash", "b=3 hq=2 nq=7 nk=50 d=16 mask=random bias=normal");
    mirror m;
    mirror_begin(&m, &s);
    const afz_scan close = scan_of(&m.exam, 0);
    char *memory;
    if (cudaMalloc((void **)&memory, 2 * stride * sizeof(uint16_t) + m.used) != cudaSuccess)
        cr_skip_test("the GPU has less than 8 GiB free");
    for (int role = 0; role < AFZ_LAID_OUT; role++) {
        afz_tensor *t = afz_problem_tensor(&m.exam.problem, role);
        const int64_t size = afz_dtype_size((int)t->dtype), entry = t->stride[0] * size;
        char *to = memory + ((char *)t->data - m.memory);
        for (int b = 0; b < 3; b++)
            CUDA(cudaMemcpy(to + b * stride * size, (char *)t->data + b * entry, entry,
                            cudaMemcpyDeviceToDevice));
        t->data = to;
        t->stride[0] = stride;
    }
    const afz_scan apart = scan_of(&m.exam, 0);
    cr_expect_gt(close.errors.error_squares, 0);
    cr_expect_eq(apart.errors.error_squares, close.errors.error_squares);
    cr_expect_eq(apart.spread_squares, close.spread_squares);
    sitting_end(&s);
}

static void compare_gradients(sitting *s) {
    mirror m;
    poison_tails(&s->exam.problem);
    mirror_begin(&m, s);
    sitting_compare_gradients(s, &m.exam, MOST_INFLATION);
    CUDA(cudaFree(m.memory));
}

Test(gpu, gradients_match_the_cpu) {
    require_gpu();
    sitting_for_each_pair_in(compare_gradients, 3, (sitting_range){70, 150, 20, true});
    sitting_for_each_pair_in(compare_gradients, 1, (sitting_range){40, 40, 300, true});
}

#endif
