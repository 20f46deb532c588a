#include <stdio.h>

#include "core/domain.h"
#include "core/generate.h"
#include "core/inputs.h"
#include "core/patterns.h"
#include "core/philox.h"
#include "tests/core/cases.h"

static afz_error error;
static afz_inputs in;
static const afz_problem *const p = &in.problem;

static void make(const afz_case *c) {
    afz_inputs_free(&in);
    cr_assert(afz_inputs_make(&in, c, &error), "%s", error.text);
}

static float at(int role, int64_t b, int64_t h, int64_t i, int64_t c) {
    const afz_tensor *t = afz_problem_tensor(p, role);
    return afz_value_load(t->data, (int)t->dtype, afz_tensor_row(t, b, h, i) + c * t->stride[3]);
}

/* A small valid case, in which every key varies. */
static void make_any(char text[AFZ_CASE_TEXT], uint64_t *state) {
    static afz_domain all;
    afz_domain_open(&all);
    afz_case c = any_case(state, 70);
    c.b = 1 + c.b % 3, c.hq = 1 + c.hq % 4;
    cr_assert(afz_domain_fit(&c, &all, &error));
    afz_case_format(text, &c);
    make(&c);
}

static void expect_philox(afz_philox_run *run) {
    uint32_t words[256];
    for (uint64_t s = 1; s < 3000;) {
        philox4x32_ctr_t counter;
        philox4x32_key_t key;
        for (int i = 0; i < 4; i++) counter.v[i] = (uint32_t)afz_mix(s++);
        for (int i = 0; i < 2; i++) key.v[i] = (uint32_t)afz_mix(s++);
        const int count = 1 + (int)below(&s, 256);
        run(words, &counter, key, count);
        for (int i = 0; i < count; counter.v[0] += ++i % 4 == 0)
            if (words[i] != philox4x32(counter, key).v[i % 4]) cr_assert_fail("word %d", i);
    }
}

Test(generate, every_form_of_philox_is_random123s) {
    expect_philox(afz_philox_portable);
    expect_philox(afz_philox_fastest());
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) expect_philox(afz_philox_avx2);
#endif
}

/* Reads of one value take the GPU's scalar path, and longer ones the vector path. */
static bool row_reads_as_stored(int role, int64_t b, int64_t h, int64_t i, uint64_t *state) {
    static float got[8192], one;
    const int64_t width = afz_problem_tensor(p, role)->shape[3], first = below(state, width);
    const afz_source sources[] = {in.source, {p, &in.recipe}};
    bool equal = true;
    for (int s = 0; s < 2; s++) {
        afz_source_read(got, &sources[s], role, b, h, i, first, width - first);
        for (int64_t c = 0; c < width; c++) {
            afz_source_read(&one, &sources[s], role, b, h, i, c, 1);
            equal &= afz_float_bits_(one) == afz_float_bits_(at(role, b, h, i, c));
            equal &= c < first || got[c - first] == one;
        }
    }
    return equal;
}

static void expect_reads(const char *text, uint64_t *state) {
    for (int role = 0; role < AFZ_ROLES; role++) {
        const afz_tensor *t = afz_problem_tensor(p, role);
        for (int n = 0; n < 6 && t->data && afz_role_is_input(role); n++) {
            const int64_t b = below(state, t->shape[0]), h = below(state, t->shape[1]);
            const int32_t *lengths = afz_role_has_keys(role) ? p->k_lengths : p->q_lengths;
            const int64_t rows = afz_role_has_lines(role) ? lengths[b] : t->shape[2];
            if (rows && !row_reads_as_stored(role, b, h, below(state, rows), state))
                cr_assert_fail("%s of %s", afz_role_names[role], text);
        }
    }
}

Test(generate, reads_of_a_recipe_equal_the_tensors) {
    char text[AFZ_CASE_TEXT];
    uint64_t state = 1;
    for (int round = 0; round < 1000; round++) {
        make_any(text, &state);
        expect_reads(text, &state);
    }
    const char *wide = "nq=3 nk=5000 d=1024 dv=1023 mask=blocks block=7 mask_empty=tiles bias=inf";
    const afz_case c = case_of(wide);
    make(&c);
    expect_reads(wide, &state);
}

static int64_t most_nonzero_in_a_column(void) {
    int64_t most = 0;
    for (int column = 0; column < p->b * p->hkv * p->dv; column++) {
        const int b = column % p->b, h = column / p->b % p->hkv, c = column / p->b / p->hkv;
        int64_t count = 0;
        for (int j = 0; j < p->k_lengths[b]; j++) count += at(AFZ_V, b, h, j, c) != 0;
        most = afz_imax(most, count);
    }
    return most;
}

static bool is_whole_within(const afz_tensor *t, int64_t bound) {
    for (int64_t i = 0; i < afz_tensor_bytes(t) / afz_dtype_size((int)t->dtype); i++) {
        const float x = afz_value_load(t->data, (int)t->dtype, i);
        if (x != floorf(x) || fabsf(x) > (float)bound) return false;
    }
    return true;
}

/* A fair sign is the lowest bit of a word that is this value's alone. */
static bool signs_are_coins(void) {
    for (int j = 0; j < p->k_lengths[0]; j++) {
        const afz_line plain = afz_line_plain(&in.recipe, AFZ_V, 0, 0, j);
        for (int c = 0; c < p->dv; c++) {
            const uint32_t word = afz_line_words(&plain, in.recipe.seed, c / 4).v[c % 4];
            if ((word & 1 ? -1.0F : 1) * at(AFZ_V, 0, 0, j, c) < 0) return false;
        }
    }
    return true;
}

Test(generate, facts_are_true) {
    char text[AFZ_CASE_TEXT];
    int sparse = 0, whole = 0, fair = 0;
    for (uint64_t state = 1, round = 0; round < 1500; round++) {
        make_any(text, &state);
        const afz_facts *f = &in.facts;
        cr_assert(!f->v_nonzero || most_nonzero_in_a_column() <= f->v_nonzero, "%s", text);
        cr_assert(!f->integer_bound || (is_whole_within(&p->q, f->integer_bound) &&
                                        is_whole_within(&p->k, f->integer_bound)),
                  "%s", text);
        cr_assert(!f->fair_columns || signs_are_coins(), "%s", text);
        cr_assert(f->fair_columns <= (int64_t)p->b * p->hkv * p->dv);
        sparse += f->v_nonzero > 0, whole += f->integer_bound > 0, fair += f->fair_columns > 0;
    }
    cr_expect(sparse > 50 && whole > 50 && fair > 50);
}

Test(generate, columns_that_share_signs_count_once) {
    static const struct {
        const char *text;
        int columns;
    } rows[] = {{"b=2 hq=6 hkv=3 d=5", 30},
                {"b=2 hq=3 d=5 v_broadcast=b", 15},
                {"b=2 hq=3 d=5 v_broadcast=h", 10},
                {"b=2 hq=3 d=5 page=4 pages=shared", 15},
                {"nq=100,1 d=5", 5},
                {"values=offset", 0}};
    for (int i = 0; i < AFZ_COUNT(rows); i++) {
        const afz_case c = case_of(rows[i].text);
        make(&c);
        cr_expect_eq(in.facts.fair_columns, rows[i].columns, "%s", rows[i].text);
    }
}

Test(generate, descales_are_never_one) {
    const afz_case c = case_of("b=64 hq=64 nq=1 d=1 dtype=e4m3 descale=batch");
    make(&c);
    for (int role = AFZ_Q_DESCALE; role <= AFZ_V_DESCALE; role++)
        for (int i = 0; i < 64 * 64; i++) {
            const float x = at(role, i / 64, i % 64, 0, 0);
            if (!(x > 0.5F && x < 2 && fabsf(x - 1) > 0.04F)) cr_assert_fail("%g", x);
        }
}

Test(generate, masks_keep_their_density) {
    afz_case c = case_of("b=1000 nq=1 nk=200 d=1 mask=random block=8");
    for (c.mask = AFZ_RANDOM; c.mask <= AFZ_PAD_RIGHT; c.mask++)
        for (c.density = 0; c.density <= 100; c.density += 25) {
            make(&c);
            double kept = 0;
            for (int i = 0; i < 200000; i++) kept += at(AFZ_MASK, i / 200, 0, 0, i % 200);
            cr_expect_float_eq(kept / 2000, c.density, 3, "mask %d", (int)c.mask);
        }
}
