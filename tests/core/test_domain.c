#include "core/domain.h"
#include "tests/core/cases.h"

static afz_domain domain;
static afz_error error;

static void declare(const char *features, const char *rules, int alignment) {
    cr_assert(afz_domain_declare(&domain, "f16 bf16", features, rules, "", alignment, &error), "%s",
              error.text);
}

Test(domain, admits_only_what_is_declared) {
    static const char *const rows[][4] = {
        /* features, rules, a case, and the reason against it */
        {"", "", "b=2 hq=3 nq=5 nk=9 d=8", NULL},
        {"", "", "dtype=f32", "it needs dtype=f16|bf16"},
        {"", "", "hq=2 hkv=1", "feature gqa"},
        {"", "", "nk=0", "feature lengths"},
        {"lengths", "", "nq=1,2", "feature query_lengths"},
        {"packed", "", "nq=0,2 packed=1", NULL},
        {"causal", "", "causal=1 align=top-left", "align=bottom-right"},
        {"kv_dtype", "", "kv_dtype=e5m2", NULL},
        {"kv_dtype", "", "kv_dtype=f32", "8-bit cache under 16-bit queries"},
        {"", "kv_dtype=dtype|f32", "kv_dtype=f32", NULL},
        {"strides", "", "k_gap=0,0,4,0", "aligned to 16 bytes"},
        {"strides", "", "k_layout=bhds", "rows of k contiguous"},
        {"", "layout=bshd", "layout=bshd", NULL},
        {"", "layout=bshd", "", "q_layout=bshd"},
        {"", "d=64 | 128", "d=96", "it needs d=64|128"},
        {"", "d=16..256:16", "d=48", NULL},
        {"", "d=16..256:16", "d=40", "it needs d="},
        {"", "nk=nq..", "nq=9 nk=8", "it needs nk=nq.."},
        {"", "window=7,0..3", "window=7,2", NULL}};
    for (int i = 0; i < AFZ_COUNT(rows); i++) {
        declare(rows[i][0], rows[i][1], 16);
        const afz_case c = case_of(rows[i][2]);
        cr_expect_eq(afz_domain_admits(&domain, &c, &error), !rows[i][3], "%s", rows[i][2]);
        if (rows[i][3]) EXPECT_MESSAGE(error, rows[i][3]);
    }
}

Test(domain, bad_rules_name_their_cause) {
    static const char *const bad[][2] = {{"d=9..8", "range of d is empty"},
                                         {"d=8..64:0", "step of d"},
                                         {"d=8|", "is missing"},
                                         {"window=1", "wrong number"},
                                         {"pgae=16", "did you mean page?"},
                                         {"d=8 d=16", "twice"}};
    for (int i = 0; i < AFZ_COUNT(bad); i++) {
        cr_expect_not(afz_domain_declare(&domain, "f16", "", bad[i][0], "", 0, &error));
        EXPECT_MESSAGE(error, bad[i][1]);
    }
    cr_expect_not(afz_domain_declare(&domain, "", "", "", "", 0, &error));
    EXPECT_MESSAGE(error, "no formats");
    cr_expect_not(afz_domain_declare(&domain, "f16", "", "", "", 24, &error));
    EXPECT_MESSAGE(error, "power of two");
}

Test(domain, fitting_lands_inside_and_then_stays) {
    static const char *const kernels[][2] = {
        {"", ""},
        {"causal lengths", "nk=nq d=64|128 layout=bshd"},
        {"causal kv_dtype", "hq=8 hkv=2 nq=8 d=64|128 window=2047,2047 page=16..256"},
        {"gqa dv strides mask bias packed paged", "d=8..576:8 dv=8..576:8"},
        {"gqa query_lengths lengths", "nk=nq.. b=2..4"},
        {"gqa strides", "qkv=1 packed=1"},
        {"scale", "nk=64..:64 scale=0.1..0.3 softcap=30|50"},
        {"gqa", "hkv=4 nk=5,70,9"}};
    uint64_t state = 1;
    char text[AFZ_CASE_TEXT];
    for (int round = 0; round < 8000; round++) {
        const char *const *kernel = kernels[round % AFZ_COUNT(kernels)];
        declare(kernel[0], kernel[1], round % 3 ? 16 : 0);
        afz_case c = any_case(&state, round % 5 ? 40 : 4);
        const bool fitted = afz_domain_fit(&c, &domain, &error);
        afz_case_format(text, &c);
        cr_assert(fitted, "%s: %s: %s", kernel[1], text, error.text);
        afz_case again = case_of(text);
        cr_assert(afz_domain_admits(&domain, &again, &error), "%s: %s", text, error.text);
        cr_assert(afz_domain_fit(&again, &domain, &error) && !afz_case_differs(&c, &again),
                  "%s: %s", kernel[1], text);
    }
}

Test(domain, a_rule_cannot_push_a_key_past_its_limits) {
    declare("lengths", "d=nk", 0);
    afz_case c = case_of("nk=5000");
    cr_expect_not(afz_domain_fit(&c, &domain, &error));
    cr_expect_eq(c.d, AFZ_MAX_HEAD_SIZE);
    declare("lengths", "hq=nk", 0);
    c = case_of("nk=0");
    cr_expect_not(afz_domain_fit(&c, &domain, &error));
    cr_expect_eq(c.hq, 1);
}
