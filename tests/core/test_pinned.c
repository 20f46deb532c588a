/* A stored case generates the same tensors in every release. Never change a hash: add rows. */
#include <inttypes.h>
#include <stdio.h>

#include "core/generate.h"
#include "core/inputs.h"
#include "tests/core/cases.h"

#define SHAPE "format=1 hq=4 hkv=2 nq=19,5 nk=70,37 d=21 dv=18 seed=1234567890123"

static const struct {
    uint64_t hash;
    const char *words;
} pinned[] = {
    {0xC1D15B290D092600, "values=normal strength=1 position=3 dtype=f32"},
    {0x92C387122F30198A, "values=uniform strength=2 position=10 dtype=f16"},
    {0x714A34B45200B3D2, "values=integers strength=3 position=17 dtype=bf16"},
    {0xD68E55B9CA2B63C9, "values=outliers strength=4 position=24 dtype=f32"},
    {0x10B944898A03ACDC, "values=flat strength=5 position=31 dtype=f16"},
    {0x73181B79080C765B, "values=peaked strength=1 position=38 dtype=bf16"},
    {0xD13099CEDBED11FC, "values=huge strength=2 position=45 dtype=f32"},
    {0xAA845BA86EFC200C, "values=negative strength=3 position=52 dtype=f16"},
    {0xC8A4712C003FE9A4, "values=abyss strength=4 position=59 dtype=bf16"},
    {0xE8C8006FABCF2F45, "values=sink strength=5 position=66 dtype=f32"},
    {0xAED09426FF8E33AB, "values=tail strength=1 position=73 dtype=f16"},
    {0x46EBB9026EA6E474, "values=ramp strength=2 position=80 dtype=bf16"},
    {0xE0BFAAE831270728, "values=offset strength=3 position=87 dtype=f32"},
    {0x39CA253FAA641652, "values=constant strength=4 position=94 dtype=f16"},
    {0xB1B2C52EFF3EB43D, "values=count strength=5 position=101 dtype=bf16"},
    {0x2BBB7696FE568048, "values=needles strength=1 position=108 dtype=f32"},
    {0x7B9436F11600EFA9, "values=pointer strength=2 position=115 dtype=f16"},
    {0x608623C4FEB004CA, "values=bands strength=3 position=122 dtype=bf16"},
    {0x2593B52C49FD0D49, "values=ternary strength=4 position=129 dtype=f32"},
    {0xFF93CA1A1921532C, "values=silent strength=5 position=136 dtype=f16"},
    {0xC7D11CD8200E8A1A, "dtype=e4m3 descale=batch values=tail"},
    {0x42F1873E06976E02, "dtype=e5m2 descale=head values=huge strength=15"},
    {0x53836DDD2CC7D409, "kv_dtype=e4m3 sinks=1 alibi=signed"},
    {0xFE1CC562E359DC88, "values=pointer causal=1 window=20,0 first_keys=3 scale=-2"},
    {0x68BB8D1467AB94D9, "values=pointer chunk=16 align=top-left"},
    {0x6AEC3AC2197F74F7, "values=needles page=16 pages=shared"},
    {0xBA5CADF9631255D2, "q_broadcast=h v_broadcast=h"},
    {0xFC933B34A23AB0B1, "mask=random density=30"},
    {0x2BDC837ACE93CF34, "mask=blocks block=8 mask_empty=both"},
    {0xAF7BDC3A61DA386C, "mask=pad-left density=70 mask_broadcast=q"},
    {0x776A9DBD1FBB857C, "mask=pad-right density=20"},
    {0x7953625763D5BB40, "mask=tree mask_broadcast=bh"},
    {0x4B599BDF9F4D04B7, "bias=normal bias_dtype=f32 bias_broadcast=k"},
    {0xC2DFF7FC7C4849AE, "bias=large"},
    {0xADA52495764E4742, "bias=inf block=8"},
    {0x7EF78269B0A2BF1F, "bias=least block=8 bias_dtype=bf16"},
    {0x5CB6FB2BDEA97C03, "grad=1"},
    {0x80153C3BD91AFEBD, "grad=q dout=row dtype=bf16"},
    {0x2E91CD3F41780AC7, "grad=k dout=channel dtype=f32"},
    {0x58F57B06BB4A5148, "grad=v dout=needles dtype=e4m3"},
    {0x23ACBA1384F460A9, "grad=1 dout=ones"},
};

static uint64_t hash_of(const afz_problem *p) {
    uint64_t hash = 1;
    for (int role = 0; role < AFZ_ROLES; role++) {
        const afz_tensor *t = afz_problem_tensor(p, role);
        for (int64_t i = 0; afz_role_is_input(role) && i < afz_tensor_bytes(t); i++)
            hash = afz_mix(hash + ((const uint8_t *)t->data)[i]);
    }
    return hash;
}

Test(pinned, stored_cases_keep_their_tensors) {
    for (int i = 0; i < AFZ_COUNT(pinned); i++) {
        char text[200];
        afz_inputs in;
        afz_error error;
        snprintf(text, sizeof text, SHAPE " %s", pinned[i].words);
        const afz_case c = case_of(text);
        cr_assert(afz_inputs_make(&in, &c, &error));
        const uint64_t hash = hash_of(&in.problem);
        cr_expect_eq(hash, pinned[i].hash, "{0x%016" PRIX64 ", \"%s\"}", hash, pinned[i].words);
        afz_inputs_free(&in);
    }
}
