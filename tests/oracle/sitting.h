/* A generated case with its exam, for tests that edit its inputs and write its output. */
#ifndef AFZ_TESTS_ORACLE_SITTING_H
#define AFZ_TESTS_ORACLE_SITTING_H

#include <criterion/criterion.h>

#include "core/inputs.h"
#include "oracle/scan.h"

/* It points into itself, so it must not be moved. The exam has all four optional arrays. */
typedef struct sitting {
    char text[1024];
    afz_inputs inputs;
    afz_exam exam;
    int64_t rows, elements;
} sitting;

/* Judged by Hopper's figures, with MPFR generating the inputs again. The case is a printf format.
 */
AFZ_PRINTF(3) void sitting_begin(sitting *s, const char *contract, const char *format, ...);
void sitting_end(sitting *s);

/* Makes MPFR read the tensors, and withdraws all facts, as for a user's own tensors. */
void sitting_disown(sitting *s);

/* Element `index` of a contiguous tensor. Setting an input disowns the sitting. */
float sitting_get(const sitting *s, afz_role role, int64_t index);
void sitting_set(sitting *s, afz_role role, int64_t index, double value);
void sitting_fill(sitting *s, afz_role role, double value);

/* Fills the optional arrays with the exam's tier, and writes the exact output and LSE, rounded. */
void sitting_answer(sitting *s);

afz_result sitting_judge(const sitting *s);

/* The next of a seeded sequence of whole numbers from `low` to `high`. */
int sitting_draw(uint64_t *state, int low, int high);

/* Appends one of the forms between bars, drawn likewise, and a space. */
void sitting_append_form(char *text, size_t size, const char *forms, uint64_t *state);

/* The most queries, keys and channels of drawn cases, and whether they ask for gradients. */
typedef struct sitting_range {
    int queries, keys, channels;
    bool gradients;
} sitting_range;

/* Checks a case for each pair of features, in each round. One without gradients is answered. */
void sitting_for_each_pair(void (*check)(sitting *s), int rounds);
void sitting_for_each_pair_in(void (*check)(sitting *s), int rounds, sitting_range range);

/* Holds the gradients of `exam`, which has the sitting's inputs, against the CPU's float64 tier.
 * Its limits may be up to `inflation` times those. */
void sitting_compare_gradients(const sitting *s, const afz_exam *exam, double inflation);

#endif
