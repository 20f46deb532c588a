/* The arithmetic of a GPU architecture: how its tensor cores add, and how exact its approximate
 * functions are. docs/profiles.md has the text form.
 *
 * afz_profile starts with a version and a size, which never move, and grows only at the end. */
#ifndef ATTNFUZZ_PROFILE_H
#define ATTNFUZZ_PROFILE_H

#include "attnfuzz/formats.h"

#define AFZ_PROFILE_VERSION 1

typedef enum afz_rounding {
    AFZ_TOWARD_ZERO = 0,
    AFZ_TO_NEAREST = 1, /* ties to even */
    AFZ_DOWNWARD = 2
} afz_rounding;

/* One step of a tensor core. `products` exact products and the float32 accumulator are aligned to
 * their largest exponent, each is rounded to `aligned` fraction bits, and their exact sum is
 * rounded to `kept` fraction bits. A product's exponent is the sum of its factors', a subnormal has
 * its format's least exponent, and a term that is zero has none. */
typedef struct afz_adder {
    int32_t products; /* a power of two up to 64; 0 if there is no such adder */
    int32_t aligned, kept;
    int32_t aligning, rounding; /* the afz_rounding of each term, and of the sum */
    int32_t flushes;            /* subnormal factors, accumulators and sums become zero */
    int32_t floor;              /* the least exponent that terms are aligned to; 0 for no bound */

    /* The 8-bit factors are widened to f16. Each 32 products are summed from zero, first numbers
     * 0, 1, 4, 5, ... and then 2, 3, 6, 7, ..., and that sum joins the accumulator in float32. */
    int32_t via_f16;
} afz_adder;

/* AFZ_WGMMA stands for a card's widest instruction, whatever its name there. */
typedef enum afz_instruction { AFZ_MMA_SYNC = 0, AFZ_WGMMA = 1 } afz_instruction;

typedef enum afz_function { AFZ_EX2 = 0, AFZ_LG2 = 1, AFZ_RCP = 2, AFZ_TANH = 3 } afz_function;

enum { AFZ_INSTRUCTIONS = 2, AFZ_ADDER_FORMATS = 5, AFZ_FUNCTIONS = 4 };

typedef struct afz_profile {
    uint32_t version, size; /* AFZ_PROFILE_VERSION and sizeof(afz_profile) */
    char name[32];
    int32_t cards[8]; /* the compute capabilities that it describes, as in 90, and then zeros */

    /* By afz_instruction, and the factors' afz_dtype. AFZ_F32 is tf32: its low 13 bits are cut. */
    afz_adder adders[AFZ_INSTRUCTIONS][AFZ_ADDER_FORMATS];

    /* By afz_function: the largest |error| / |exact|. For lg2, |exact| counts as at least 1. */
    double errors[AFZ_FUNCTIONS];
} afz_profile;

#endif
