#include "core/contract.h"
#include "core/domain.h"
#include "tests/core/cases.h"

static afz_error error;

Test(contract, words_set_their_fields) {
    afz_contract c;
    cr_assert(afz_contract_parse(&c, NULL, &error));
    cr_expect(c.preset == AFZ_PRESET_FLASH && c.p == -1 && !c.scaled_q && c.poly_exp == 0);
    cr_assert(afz_contract_parse(&c, "Scaled_Q f32 p=half poly_exp promote = 128", &error));
    cr_expect(c.preset == AFZ_PRESET_F32 && c.scaled_q && c.p == AFZ_F16 && c.v == -1);
    cr_expect(c.poly_exp == 8.8e-5 && c.promote == 128);
    static const char *const bad[][2] = {
        {"flsh", "did you mean flash?"},  {"f32 flash", "one preset"},
        {"flush=1", "no value"},          {"promote", "takes a number"},
        {"p_scale=512", "from 1 to 256"}, {"partials=e4m3", "f16 or bf16"},
        {"tf32 tf32x3", "not both"}};
    for (int i = 0; i < AFZ_COUNT(bad); i++) {
        cr_expect_not(afz_contract_parse(&c, bad[i][0], &error));
        EXPECT_MESSAGE(error, bad[i][1]);
    }
}

Test(conventions, words_set_their_fields_and_reach_the_domain) {
    static afz_domain domain;
    afz_conventions c;
    cr_assert(afz_conventions_parse(
        &c, "lse=base2 empty_lse=+inf window=inclusive deterministic align=top-left alibi=signed",
        &error));
    cr_expect(c.lse_base2 && c.empty_lse_positive && c.deterministic);
    cr_expect_not(c.exclusive_window || c.batch_invariant || c.finite_tail || c.empty_rows_any);
    cr_assert(afz_domain_declare(&domain, "f16", "causal alibi", "", c.domain, 0, &error));
    afz_case fitted = case_of("causal=1 alibi=signed");
    cr_assert(afz_domain_fit(&fitted, &domain, &error));
    cr_expect(fitted.top_left && fitted.alibi == AFZ_ALIBI_SIGNED);
    fitted = case_of("alibi=absolute");
    cr_assert(afz_domain_fit(&fitted, &domain, &error));
    cr_expect_eq(fitted.alibi, AFZ_ALIBI_SIGNED, "a case keeps its ALiBi, in the kernel's kind");
    cr_expect_not(afz_conventions_parse(&c, "lse=base10", &error));
    EXPECT_MESSAGE(error, "did you mean base2?");
    cr_expect_not(afz_conventions_parse(&c, "deterministic=0", &error));
    EXPECT_MESSAGE(error, "takes no value");
}
