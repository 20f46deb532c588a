/* Cases that hold every pair of features, under contracts that hold every allowance. */
#include "core/keys.h"
#include "tests/oracle/sitting.h"

/* Each is a feature, in up to four forms. No two set the same key. */
static const char *const features[][4] = {
    {"hkv=1", "hkv=2"},
    {"scale=0", "scale=-0.7", "scale=3"},
    {"causal=1"},
    {"align=top-left"},
    {"window=5,3", "window=70,-1", "window=-1,0", "window=9,9 first_keys=4"},
    {"chunk=7", "chunk=64"},
    {"mask=random", "mask=blocks block=4 mask_empty=both", "mask=pad-left mask_broadcast=hq",
     "mask=tree"},
    {"bias=normal bias_broadcast=k", "bias=large", "bias=inf", "bias=least bias_dtype=f32"},
    {"softcap=0.5", "softcap=30"},
    {"alibi=absolute", "alibi=signed"},
    {"sinks=1"},
    {"dv=1", "dv=19"},
    {"dtype=bf16", "dtype=f32", "dtype=e4m3 descale=batch", "kv_dtype=e5m2 descale=head"},
    {"out_dtype=f32", "out_dtype=e4m3"},
};

static const char *const contracts[] = {
    "flash",
    "f32",
    "flash8 promote=128 p_scale=256",
    "flash scaled_q rounded_sum tanh_approx poly_exp",
    "flash rounded_scores normalised_p grad_rounded_p",
    "f32 tf32 flush v=bf16 partials=bf16 splits=4 grad_partials",
    "flash accumulator=f16 alibi_by_key fused_rescale grad_accumulator",
};

static void begin_with_pair(sitting *s, uint64_t *state, int first, int second,
                            const sitting_range *range) {
    char words[400] = "";
    for (int f = 0; f < AFZ_COUNT(features); f++) {
        if (f != first && f != second && sitting_draw(state, 0, 5)) continue;
        int form = sitting_draw(state, 0, 3);
        while (!features[f][form]) form = sitting_draw(state, 0, 3);
        afz_append(words, sizeof words, "%s ", features[f][form]);
    }
    for (int k = 0; k < 2; k++) {
        afz_append(words, sizeof words, "%s=%d", k ? "nk" : "nq",
                   sitting_draw(state, 1, k ? range->keys : range->queries));
        afz_append(words, sizeof words, ",%d ", sitting_draw(state, 0, 3));
    }
    const afz_key *values = AFZ_KEY(values);
    afz_append(words, sizeof words, "values=%s ",
               values->names[sitting_draw(state, 0, (int)values->high)]);
    afz_append(words, sizeof words, "d=%d ", sitting_draw(state, 1, range->channels));
    afz_append(words, sizeof words, "strength=%d ", sitting_draw(state, 0, 15));
    afz_append(words, sizeof words, "seed=%d", sitting_draw(state, 0, 1 << 30));
    if (range->gradients) {
        afz_append(words, sizeof words, " grad=1 dout=%s",
                   AFZ_KEY(dout)->names[sitting_draw(state, 0, (int)AFZ_KEY(dout)->high)]);
        if (!strstr(words, "bias_broadcast"))
            afz_append(words, sizeof words, " bias_broadcast=%s",
                       AFZ_KEY(layout[AFZ_BIAS].repeat)->names[sitting_draw(state, 0, 15)]);
    }
    sitting_begin(s, contracts[sitting_draw(state, 0, AFZ_COUNT(contracts) - 1)], "b=2 hq=4 %s",
                  words);
}

void sitting_for_each_pair_in(void (*check)(sitting *s), int rounds, sitting_range range) {
    uint64_t state = 1;
    for (int round = 0; round < rounds; round++)
        for (int first = 0; first < AFZ_COUNT(features); first++)
            for (int second = first; second < AFZ_COUNT(features); second++) {
                sitting s;
                begin_with_pair(&s, &state, first, second, &range);
                if (!range.gradients) sitting_answer(&s);
                check(&s);
                sitting_end(&s);
            }
}

void sitting_for_each_pair(void (*check)(sitting *s), int rounds) {
    sitting_for_each_pair_in(check, rounds, (sitting_range){5, 150, 20, false});
}
