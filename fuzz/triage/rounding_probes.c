#include "fuzz/triage/rounding.h"

/* clang-format off */
static const char *const probes[] = {
    "nq=16 nk=16 d=2",                                      /* scores, of few products */
    "nq=16 nk=16 d=24 values=peaked",
    "nq=16 nk=16 d=8 bias=large values=flat",               /* sums of scores */
    "nq=64 nk=2 d=32 values=flat",                          /* the denominator */
    "nq=16 nk=1 d=64 values=flat strength=8",               /* V alone */
    "nq=16 nk=40 d=64 values=needles",                      /* P alone */
    "hq=2 nq=16 nk=2000 d=32 values=needles strength=2",    /* its underflow, if it is normalised */
    "nq=16 nk=200 d=8 values=tail",                         /* and if it is not */
    "nq=16 nk=200 d=8 values=tail strength=7",
    "nq=2 nk=700 d=48 values=count",                        /* the parts of a split alone */
    "nq=2 nk=3000 d=24 values=count",
    "nq=32 nk=16 d=32 values=uniform",
    "nq=4 nk=1500 d=16 values=offset",                      /* the accumulator */
    "nq=32 nk=3000 d=8 values=constant",                    /* and the denominator's */
    "nq=16 nk=4 d=2 softcap=2",                             /* tanh */
    "nq=16 nk=16 d=16 softcap=30 values=peaked",
    "hq=8 nq=4 nk=4000 d=8 causal=1 window=3,-1 alibi=signed",
    "nq=16 nk=4096 d=8 values=abyss strength=2",            /* rescales at a large maximum */
    "nq=8 nk=1000 d=16 values=ramp strength=4",
    "hq=2 nq=37 nk=333 d=64 causal=1",
    "nq=16 nk=100 d=16 values=huge strength=1",             /* the largest score that it takes */
    "nq=16 nk=100 d=16 values=huge strength=5",
    "nq=16 nk=100 d=16 values=huge strength=9",
    "nq=16 nk=100 d=16 values=huge strength=13",
};
static const char *const gradient_probes[] = {
    "hq=16 nq=1 nk=64 d=8 grad=k values=peaked strength=2", /* P and dS */
    "nq=100 nk=200 d=32 grad=1",                            /* the parts of a gradient */
    "nq=4000 nk=4 d=8 grad=v dout=ones",                    /* and their sum */
};
/* Three passes of tf32 pass float32's limit in one product of many thousands. */
static const char tf32x3_probe[] = "hq=100 nq=1000 nk=1 d=1 scale=32 seed=1";
/* clang-format on */

static void add_probe(afz_specimens *specimens, afz_lab *lab, const char *words, int dtype) {
    afz_case c;
    afz_error why;
    afz_case_parse(&c, NULL, words, &why);
    afz_case_set(&c, AFZ_KEY(dtype), dtype);
    c.out_dtype = AFZ_F32;
    if (afz_domain_fit(&c, lab->domain, &why) && c.dtype == dtype)
        afz_specimens_add(specimens, lab, &c);
}

void afz_rounding_probe(afz_specimens *specimens, afz_lab *lab, int dtype, bool gradients) {
    for (int i = 0; gradients && i < AFZ_COUNT(gradient_probes); i++)
        add_probe(specimens, lab, gradient_probes[i], dtype);
    for (int i = 0; i < AFZ_COUNT(probes); i++) add_probe(specimens, lab, probes[i], dtype);
    if (dtype == AFZ_F32) add_probe(specimens, lab, tf32x3_probe, dtype);
}
