/* The GPU against the CPU: the generated values. */
#include "tests/oracle/sitting.h"

#ifdef AFZ_HAVE_CUDA

#include "core/generate.h"
#include "core/keys.h"
#include "tests/oracle/mirror.h"

static void compare_generation(sitting *s) {
    poison_tails(&s->exam.problem);
    mirror m;
    mirror_begin(&m, s);
    for (int role = 0; role < AFZ_ROLES; role++) {
        const afz_tensor *t = afz_problem_tensor(&m.exam.problem, role);
        if (t->data && afz_role_is_input(role))
            CUDA(cudaMemset(t->data, POISON, afz_tensor_bytes(t)));
    }
    afz_generate_gpu(&m.exam.problem, &s->inputs.recipe, NULL);
    for (int role = 0; role < AFZ_ROLES; role++) {
        const afz_tensor *t = afz_problem_tensor(&s->exam.problem, role);
        if (!t->data) continue;
        void *bits = download(afz_problem_tensor(&m.exam.problem, role)->data, afz_tensor_bytes(t));
        cr_expect(memcmp(bits, t->data, afz_tensor_bytes(t)) == 0, "%s: %s differs", s->text,
                  afz_role_names[role]);
        free(bits);
    }
    CUDA(cudaFree(m.memory));
    sitting_end(s);
}

/* Appends a word that gives a key of named values its `number`-th, counting round. */
static void append_choice(char *text, size_t size, const afz_key *key, int number) {
    afz_case c;
    afz_case_default(&c);
    afz_key_put(key, &c, 0, number % ((int)key->high + 1));
    afz_key_format(text, size, key, &c);
    afz_append(text, size, " ");
}

Test(gpu, generation_gives_the_same_bits) {
    require_gpu();
    const int families = (int)AFZ_KEY(values)->high + 1;
    const afz_key *const drawn[] = {AFZ_KEY(descale),
                                    AFZ_KEY(mask),
                                    AFZ_KEY(mask_empty),
                                    AFZ_KEY(layout[AFZ_MASK].repeat),
                                    AFZ_KEY(bias),
                                    AFZ_KEY(bias_dtype),
                                    AFZ_KEY(layout[AFZ_BIAS].repeat),
                                    AFZ_KEY(alibi),
                                    AFZ_KEY(sinks),
                                    AFZ_KEY(dout),
                                    NULL};
    uint64_t state = 5;
    for (int i = 0; i < 4 * families * AFZ_FLOAT_DTYPES; i++) {
        char words[512] = "";
        append_choice(words, sizeof words, AFZ_KEY(values), i);
        append_choice(words, sizeof words, AFZ_KEY(dtype), i / families);
        for (int k = 0; drawn[k]; k++)
            append_choice(words, sizeof words, drawn[k], sitting_draw(&state, 0, 1 << 20));
        sitting_append_form(words, sizeof words, "d=64|d=7 dv=41|d=130 causal=1|d=32 window=9,9",
                            &state);
        sitting s;
        sitting_begin(&s, "flash",
                      "b=2 hq=4 hkv=2 nq=33,5 nk=70,201 block=8 grad=1 "
                      "%sstrength=%d position=%d seed=%d",
                      words, sitting_draw(&state, 0, 15), i % 7 * 11, i);
        compare_generation(&s);
    }
}

#endif
