/* Other things that a kernel may take attention to mean. A kind of meaning is a row in one of the
 * tables below, with up to two parameters, x and y. */
#ifndef AFZ_ORACLE_MEANINGS_MEANING_H
#define AFZ_ORACLE_MEANINGS_MEANING_H

#include "oracle/meanings/reading.h"

/* The more freedom a meaning has, the later it is tried. */
typedef enum afz_freedom {
    AFZ_FIXED,  /* its parameters are among its choices */
    AFZ_PROBED, /* x and y come from a probe */
    AFZ_FITTED, /* y is any number, and is fitted to each case */
    AFZ_BY_ROW  /* each row may differ, as it does with the tiles that a block of rows visits */
} afz_freedom;

/* A parameter's values. With names and no values, a value is a name's index. */
typedef struct afz_choices {
    int count;
    const double *values;
    const char *const *names;
    const char *unit; /* singular */
} afz_choices;

#define AFZ_NUMBERS(...)                                                                           \
    .count = AFZ_COUNT(((const double[]){__VA_ARGS__})), .values = ((const double[]){__VA_ARGS__})
#define AFZ_NAMES(...)                                                                             \
    .count = AFZ_COUNT(((const char *const[]){__VA_ARGS__})),                                      \
    .names = ((const char *const[]){__VA_ARGS__})
#define AFZ_TILES AFZ_NUMBERS(256, 192, 128, 96, 64, 48, 32, 16, 8, 4), .unit = "key"

typedef struct afz_meaning_kind {
    const char *name;  /* fit for a file's name */
    const char *words; /* X and Y stand for the parameters */
    /* Changes the reading, and returns how many options the row has: as a rule 1, and 0 if the
     * meaning makes no difference to it. */
    int64_t (*read)(afz_reading *r);
    afz_choices x, y;
    void (*rescore)(afz_reading *r); /* changes the pairs, or sets the row's fate; may be NULL */
    afz_freedom freedom;
    bool nested;     /* whatever an earlier choice fits, a later one does */
    bool by_values;  /* it may show under extreme values alone */
    bool backward;   /* it is about the backward pass alone */
    bool remembers;  /* it takes something from an earlier call */
    bool about_keys; /* it changes only which keys a row attends to */
} afz_meaning_kind;

typedef struct afz_meaning {
    const afz_meaning_kind *kind; /* NULL for none */
    double x, y;
    bool backward; /* the forward pass is right, and the backward pass has this meaning */
} afz_meaning;

/* Each ends with a kind that has no name. Of kinds that fit equally well, the first is named. */
extern const afz_meaning_kind afz_meanings_of_keys[], afz_meanings_of_hidden_keys[],
    afz_meanings_of_scores[], afz_meanings_of_addresses[], afz_meanings_of_sums[],
    afz_meanings_of_overflow[], afz_meanings_of_stretches[], afz_meanings_of_gradients[];

/* The kind that has this name, which must be one. */
const afz_meaning_kind *afz_meaning_kind_named(const char *name);

/* All kinds, by index from 0, and then NULL. */
const afz_meaning_kind *afz_meaning_kind_at(int index);

void afz_meaning_describe(char *text, size_t size, const afz_meaning *meaning);

#endif
