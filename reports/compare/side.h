/* One side of a comparison: a run's trials, cut down to what is compared. */
#ifndef AFZ_REPORTS_COMPARE_SIDE_H
#define AFZ_REPORTS_COMPARE_SIDE_H

#include "reports/words.h"

/* Bias is in ulps. The others are logarithms: of the relative RMS error, and of microseconds. */
typedef enum afz_measure {
    AFZ_OF_ERROR,
    AFZ_OF_BIAS,
    AFZ_OF_GRADIENTS,
    AFZ_OF_TIME,
    AFZ_OF_BACKWARD,
    AFZ_MEASURES
} afz_measure;

static inline bool afz_is_time(afz_measure measure) {
    return measure >= AFZ_OF_TIME;
}

#define AFZ_LOG_OF_NO_ERROR ((float)log(AFZ_NO_ERROR))

typedef struct afz_reading {
    float value;   /* NaN if it was not measured */
    float scatter; /* its standard error, as far as the case alone shows */
    int freedom;   /* of that */
} afz_reading;

typedef struct afz_outcome {
    char *case_text;
    afz_verdict verdict;
    bool known;
    int order; /* among the kernel's trials */
    afz_reading of[AFZ_MEASURES];
} afz_outcome;

/* One outcome for each case, sorted by the case's text: its first failure, or else its first time,
 * or else its first trial. */
typedef struct afz_side_kernel {
    char *name;
    afz_outcome *outcomes;
    int count, capacity;
} afz_side_kernel;

/* All zero is empty. */
typedef struct afz_side {
    const char *path; /* borrowed */
    afz_list kernels; /* of afz_side_kernel */
    afz_list cards;   /* of names alone */
    afz_phrase machine;
    bool torn;
} afz_side;

bool afz_side_read(afz_side *side, const char *path, afz_error *error);
void afz_side_free(afz_side *side);

/* The kernel of that name; else the only one whose name has it on either side of a colon, as a
 * plugin's has. */
const afz_side_kernel *afz_side_find(const afz_side *side, const char *name);

bool afz_sides_share_card(const afz_side *a, const afz_side *b);

#endif
