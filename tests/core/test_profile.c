#include <criterion/criterion.h>
#include <stdio.h>

#include "core/profile.h"

static afz_profile parsed(const char *text) {
    afz_profile profile;
    afz_error error;
    cr_assert(afz_profile_parse(&profile, "p", text, &error), "%s", error.text);
    return profile;
}

static bool same(afz_profile a, afz_profile b) {
    return memcmp(a.adders, b.adders, sizeof a.adders) == 0 &&
           memcmp(a.cards, b.cards, sizeof a.cards) == 0 && a.errors[0] == b.errors[0] &&
           a.errors[1] == b.errors[1] && a.errors[2] == b.errors[2] && a.errors[3] == b.errors[3];
}

Test(profile, the_shipped_ones_parse_and_their_adders_come_back_from_their_text) {
    int count = 0;
    for (; afz_profile_shipped(count); count++) {
        char text[AFZ_PROFILE_TEXT];
        const afz_profile *shipped = afz_profile_shipped(count);
        afz_profile loaded;
        afz_error error;
        snprintf(text, sizeof text, "profiles/%s.profile", shipped->name);
        cr_assert(afz_profile_load(&loaded, text, &error), "%s", error.text);
        cr_expect(same(loaded, *shipped));
        afz_profile_format(text, shipped);
        cr_expect_arr_eq(parsed(text).adders, shipped->adders, sizeof shipped->adders);
    }
    cr_expect_eq(count, 6);
}

Test(profile, limits_take_the_published_adders_and_the_roughest_where_a_format_is_missing) {
    static const struct {
        const char *name;
        int figures[3][3]; /* of 16-bit, tf32 and 8-bit factors */
    } rows[] = {{"any", {{4, 23, 23}, {4, 24, 23}, {16, 13, 13}}},
                {"volta", {{4, 23, 23}, {4, 24, 23}, {16, 13, 13}}},
                {"ampere", {{8, 24, 23}, {4, 24, 23}, {16, 13, 13}}},
                {"ada", {{8, 24, 23}, {4, 24, 23}, {16, 13, 13}}},
                {"Hopper", {{16, 25, 23}, {8, 25, 23}, {32, 13, 13}}},
                {"blackwell", {{16, 25, 23}, {8, 25, 23}, {32, 25, 23}}}};
    for (int i = 0; i < AFZ_COUNT(rows); i++)
        for (int dtype = 0; dtype < AFZ_ADDER_FORMATS; dtype++) {
            afz_error error;
            const afz_adder a =
                afz_profile_roughest(afz_profile_named(rows[i].name, &error), dtype);
            const int *wanted = rows[i].figures[(int[]){1, 0, 0, 2, 2}[dtype]];
            cr_expect(a.products == wanted[0] && a.aligned == wanted[1] && a.kept == wanted[2],
                      "%s, format %d", rows[i].name, dtype);
        }
}

Test(profile, limits_allow_for_both_instructions) {
    const afz_profile p = parsed("f16/mma.sync products=4 aligned=30 kept=20 subnormals=flushed\n"
                                 "f16 products=16 aligned=22 kept=23 rounding=nearest\n");
    const afz_adder wanted = {.products = 4, .aligned = 22, .kept = 20, .flushes = 1};
    const afz_adder got = afz_profile_roughest(&p, AFZ_F16);
    cr_expect_arr_eq(&got, &wanted, sizeof got);
}

Test(profile, blocks_by_way_of_f16_count_if_two_wide_ones_do_not_cover_them) {
    const afz_profile p = parsed("e4m3 products=32 aligned=25 kept=10\n"
                                 "e4m3/mma.sync products=1 aligned=25 kept=10 via=f16\n"
                                 "e5m2 products=32 aligned=25 kept=10\n"
                                 "e5m2/mma.sync products=1 aligned=25 kept=16 via=f16\n");
    cr_expect_eq(afz_profile_roughest(&p, AFZ_E4M3).products, 1);
    cr_expect_eq(afz_profile_roughest(&p, AFZ_E5M2).products, 32);
}

Test(profile, a_card_names_its_profile) {
    afz_error error;
    cr_expect_eq(afz_profile_named("sm_86", &error), afz_profile_of_card(80));
    cr_expect_eq(afz_profile_named("SM_90a", &error), afz_profile_of_card(90));
    cr_expect_null(afz_profile_named("sm_120", &error));
    cr_expect_null(afz_profile_named("sm_90.profile", &error));
}

Test(profile, a_card_that_no_profile_names_gets_any) {
    cr_expect_str_eq(afz_profile_of_card(86)->name, "ampere");
    cr_expect_str_eq(afz_profile_of_card(90)->name, "hopper");
    cr_expect_str_eq(afz_profile_of_card(120)->name, "any");
}

Test(profile, reads_as_people_type_it) {
    const afz_profile clean =
        parsed("card sm=80,86\nf16 products=8 aligned=24 kept=23\nex2 error=0.0009765625\n");
    cr_expect(same(clean, parsed("\xEF\xBB\xBF# mine\r\n\r\n  EX2\tError = 2^-10 # loose\r\n"
                                 "FP16 kept=23 Aligned= 24 products =8\rcard sm = 80, 86")));
}

Test(profile, nonsense_is_refused_with_its_line) {
    static const char *const rows[][2] = {
        {"bf16 product=8", "unknown key 'product'; did you mean products?"},
        {"colour=red", "unknown key 'colour'"},
        {"f64 products=8", "unknown format or function 'f64'"},
        {"bf16/wmma products=8", "unknown instruction 'wmma'"},
        {"bf16 products=0 aligned=24 kept=23", "products takes a whole number from 1 to 64"},
        {"bf16 products=12 aligned=24 kept=23", "a power of two"},
        {"bf16 products=8 aligned=24.5 kept=23", "aligned takes a whole number"},
        {"bf16 products=8 aligned=24 kept=24", "kept takes a whole number from 4 to 23"},
        {"bf16 products=8 aligned=24", "bf16 needs kept="},
        {"bf16 products=8 products=4", "products is given twice"},
        {"bf16 products=8 aligned=24 kept=23 rounding=up", "unknown rounding 'up'"},
        {"bf16 products=8 aligned=24 kept=23 via=f16", "via=f16 is for"},
        {"f16 products=8 aligned=24 kept=23", "f16 has an earlier line"},
        {"ex2 error=2", "error takes a number from 2^-24 to 2^-6"},
        {"ex2 error=nan", "error takes a number"},
        {"tanh", "tanh needs error="},
        {"card sm=9.0", "sm takes a whole number"},
    };
    for (int i = 0; i < AFZ_COUNT(rows); i++) {
        char text[200];
        afz_profile profile;
        afz_error error;
        snprintf(text, sizeof text, "f16 products=4 aligned=23 kept=23\r\n\r\n%s\r\n", rows[i][0]);
        cr_assert(!afz_profile_parse(&profile, "p", text, &error), "%s", rows[i][0]);
        cr_expect(strstr(error.text, "p, line 3: ") && strstr(error.text, rows[i][1]), "%s",
                  error.text);
    }
}
