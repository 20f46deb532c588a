/* Where the host reads a case's inputs: from tensors in its memory, or by generating them again.
 * The second keeps MPFR independent of the GPU that is on trial. */
#ifndef AFZ_CORE_SOURCE_H
#define AFZ_CORE_SOURCE_H

#include "core/case.h"

AFZ_BEGIN_C

enum { AFZ_ODD_SILENT = 1, AFZ_ALL_SILENT };

/* What is known of the inputs beyond their values. All zero claims nothing. */
typedef struct afz_facts {
    int64_t fair_columns;  /* if the signs of V are fair coins: how many columns are independent */
    int64_t integer_bound; /* if Q and K hold whole numbers: a bound on their size */
    int64_t v_nonzero;     /* if V is sparse: the most values in a column that are not zero */
    int64_t q_silent;      /* the channels in which Q is zero, and the signs of K are fair coins */
    bool fair_dout;        /* the signs of dO are fair coins */
} afz_facts;

typedef struct afz_source {
    const afz_problem *problem;      /* shapes; and the tensors, if there is no recipe */
    const struct afz_recipe *recipe; /* or NULL */
} afz_source;

/* Reads channels (for a mask or bias: keys) [first, first + count) of one row of an input that the
 * problem has, as stored, before any descale. Safe to call from several threads. */
void afz_source_read(float *out, const afz_source *source, afz_role role, int64_t b, int64_t h,
                     int64_t row, int64_t first, int64_t count);

/* The one value at [b][h] of sinks, slopes or descales; `absent` if the problem has none. */
double afz_source_scalar(const afz_problem *problem, const afz_source *source, afz_role role,
                         int64_t b, int64_t h, double absent);

AFZ_END_C
#endif
