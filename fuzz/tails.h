/* A kernel that compiles for each shape gets few of them. This shares those out evenly among the
 * ways in which the keys can end in a tile, where chance would leave some out. */
#ifndef AFZ_FUZZ_TAILS_H
#define AFZ_FUZZ_TAILS_H

#include "fuzz/proposer.h"

enum { AFZ_TAILS = 8 };

/* All zero has met nothing. */
typedef struct afz_tails {
    int32_t met[2][AFZ_TAILS]; /* without gradients, and with */
    bool compiles;             /* the last case that was noted */
    int64_t proposed, chosen;  /* the keys of the last case that was offered */
} afz_tails;

/* Notes a case that the kernel took. */
void afz_tails_note(afz_tails *tails, const afz_case *c, bool compiled);

/* After a case that compiled, gives this one a number of keys whose tail has been met least, as far
 * as the proposer's domain and the cost allow. It is called for every proposal, so that two in a
 * row that had the same number still do. */
void afz_tails_even_out(afz_case *c, afz_tails *tails, afz_proposer *proposer);

#endif
