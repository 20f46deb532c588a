#include <stdio.h>

#include "core/case_file.h"
#include "core/domain.h"
#include "tests/core/cases.h"

static afz_error error;
static char text[AFZ_CASE_TEXT];

static void expect_same(const char *one, const char *other) {
    const afz_case a = case_of(one), b = case_of(other);
    cr_expect_not(afz_case_differs(&a, &b), "'%s' is not '%s'", one, other);
}

Test(case_text, defaults_are_written_in_canonical_form) {
    const afz_case c = case_of("");
    afz_case_format(text, &c);
    cr_expect_str_eq(text, "format=1 b=1 hq=1 nq=128 nk=128 d=64 dtype=f16 values=normal seed=0");
    expect_same("hq=4 nq=3,5 d=8 dtype=e4m3 bias=1",
                "b=2 hq=4 hkv=4 nq=3,5 nk=3,5 d=8 dv=8 dtype=e4m3 kv_dtype=e4m3 out_dtype=bf16 "
                "bias=normal bias_dtype=bf16");
    expect_same("b=2 nk=7,7 align=top-left density=3 pool=9 first_keys=2", "b=2 nk=7");
    expect_same("k_layout=bhsd layout=bshd", "q_layout=bshd v_layout=bshd out_layout=bshd");
}

Test(case_text, canonical_text_reads_back) {
    static afz_domain all;
    afz_domain_open(&all);
    int valid = 0;
    for (uint64_t state = 1, round = 0; round < 3000; round++) {
        afz_case c = any_case(&state, round % 2 ? 9 : 200);
        c.seed = below(&state, 1LL << 53);
        if (!afz_domain_fit(&c, &all, &error)) continue;
        afz_case_format(text, &c);
        const afz_case again = case_of(text);
        if (afz_case_differs(&c, &again)) cr_assert_fail("%s", text);
        valid++;
    }
    cr_expect_eq(valid, 3000);
}

Test(case_text, spellings_agree) {
    static const char *const spellings[] = {
        "nq=3,4\r\ndtype=fp16\r\ncausal=true\r\n", "\xEF\xBB\xBFnq=3,4 dtype=float16 causal=yes",
        "NQ=3,4 DType=HALF Causal=True", "nq = 3 , 4\tdtype =f16 causal= 1",
        "# d=3\nnq=3,4 # d=4\rcausal=1#d=5"};
    for (int i = 0; i < AFZ_COUNT(spellings); i++)
        expect_same(spellings[i], "nq=3,4 dtype=f16 causal=1");
}

Test(case_text, bad_input_names_its_cause) {
    static const char *const bad[][2] = {
        {"casual=1", "unknown key 'casual'; did you mean causal?"},
        {"values=needle", "did you mean needles?"},
        {"causal", "causal needs a value"},
        {"d=8 d=8", "d is given twice"},
        {"layout=bshd layout=bhsd", "layout is given twice"},
        {"d=1.5", "d takes a whole number, not '1.5'"},
        {"scale=nan", "scale takes a number"},
        {"softcap=1e-60", "too small for a float32"},
        {"softcap=1e-9", "at least 2^-20"},
        {"d=1025", "outside its limits, 1 to 1024"},
        {"nk=-1", "outside its limits"},
        {"seed=9007199254740993", "outside its limits"},
        {"window=4", "window takes 2 values with commas between, not 1"},
        {"bias=1 bias_dtype=e4m3", "bias_dtype cannot be e4m3"},
        {"format=2", "this version reads format=1"},
        {"hq=6 hkv=4", "hq=6 is not a multiple of hkv=4"},
        {"b=3 nk=1,2", "nk lists 2 lengths, but b=3"},
        {"nk=1,2 k_broadcast=b", "needs equal lengths"},
        {"qkv=1 nk=5", "qkv=1 needs nk=nq"},
        {"qkv=1 dv=5", "qkv=1 needs dv=d"},
        {"qkv=1 k_offset=1", "needs one layout"},
        {"b=16777216 hq=16777216 nq=16777216", "overflows the limit of 2^40"},
        {"b=1024 nq=1 nk=2000000 packed=1", "limit of 2^30"},
        {"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa=1", "is too long"},
        {"\x1B[0m=1", "unknown key '?[0m'"}};
    afz_case c;
    for (int i = 0; i < AFZ_COUNT(bad); i++) {
        cr_expect_not(afz_case_parse(&c, NULL, bad[i][0], &error), "%s", bad[i][0]);
        EXPECT_MESSAGE(error, bad[i][1]);
    }
    strcpy(text, "nk=1");
    for (int i = 0; i < AFZ_MAX_LENGTHS; i++) afz_append(text, sizeof text, ",16777216");
    cr_expect_not(afz_case_parse(&c, NULL, text, &error));
    EXPECT_MESSAGE(error, "more than 256 lengths");
}

Test(case_file, then_separates_calls) {
    static afz_calls calls;
    char three[] = "# then\nnk=1\r\n  THEN # again\r\nnk=2\nthen\nnk=3", empty[] = "nk=1\nthen\n";
    cr_assert(afz_calls_parse(&calls, three, &error), "%s", error.text);
    cr_assert_eq(calls.count, 3);
    for (int i = 0; i < 3; i++) cr_expect_eq(calls.of[i].nk.of[0], i + 1);
    cr_expect_not(afz_calls_parse(&calls, empty, &error));
    EXPECT_MESSAGE(error, "no case in it");
    for (int i = 0; i <= AFZ_MAX_CALLS; i++) afz_append(text, sizeof text, "d=8\nthen\n");
    cr_expect_not(afz_calls_parse(&calls, text, &error));
    EXPECT_MESSAGE(error, "at most 32 calls");
}

Test(case_file, a_file_is_no_folder) {
    cr_expect_not(afz_folder_make("README.md", &error));
    EXPECT_MESSAGE(error, "is not a folder");
}

static bool note_family(void *state, const char *path, afz_error *why) {
    static afz_calls calls;
    if (!afz_calls_load(&calls, path, why)) return false;
    *(uint32_t *)state |= 1U << afz_calls_last(&calls)->values;
    return true;
}

Test(case_file, the_corpus_parses_and_its_quick_tier_has_every_family) {
    uint32_t families = 0;
    cr_assert(afz_case_files("corpus/quick", note_family, &families, &error), "%s", error.text);
    cr_expect_eq(families, (2U << (int)AFZ_KEY(values)->high) - 1);
    cr_expect(afz_case_files("corpus", note_family, &families, &error), "%s", error.text);
}

/* The list in kernel.h, line for line. */
static bool visible(const afz_geometry *g, int p, int j) {
    if (g->causal && j > p) return false;
    if (g->window_right >= 0 && j > p + g->window_right) return false;
    if (g->window_left >= 0 && j < p - g->window_left && j >= g->first_keys) return false;
    return !g->chunk || (p >= 0 && j / g->chunk == p / g->chunk);
}

Test(geometry, sight_is_what_the_interface_says) {
    for (uint64_t s = 1, round = 0; round < 20000; round++) {
        afz_case c = {.b = 1, .hq = 1, .nq = {1, {below(&s, 14)}}, .nk = {1, {below(&s, 14)}}};
        c.causal = below(&s, 2), c.top_left = below(&s, 2), c.first_keys = below(&s, 6);
        c.window[0] = below(&s, 7) - 1, c.window[1] = below(&s, 4) - 1, c.chunk = below(&s, 7);
        const afz_geometry g = afz_case_geometry(&c);
        const int nq = (int)c.nq.of[0], nk = (int)c.nk.of[0];
        int pairs = 0, wrong = 0;
        for (int i = 0; i < nq; i++) {
            const afz_sight sight = afz_sight_of(&g, i, nq, nk);
            for (int j = -2; j < nk + 2; j++) {
                const bool want = j >= 0 && j < nk && visible(&g, g.top_left ? i : i + nk - nq, j);
                wrong += afz_sight_has(&sight, j) != want;
                pairs += want;
            }
        }
        if (wrong || afz_case_pairs(&c) != pairs) cr_assert_fail("round %d", (int)round);
    }
}
