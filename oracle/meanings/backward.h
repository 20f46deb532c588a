/* Gradients under another meaning. The forward pass is taken to be right, so the LSE and D are the
 * declared ones, and each pair's weight and limit are derived anew from the reading's scores. */
#ifndef AFZ_ORACLE_MEANINGS_BACKWARD_H
#define AFZ_ORACLE_MEANINGS_BACKWARD_H

#include "oracle/meanings/meaning.h"

afz_accord afz_backward_judge(const afz_meaning *meaning, const afz_exhibit *exhibit);

#endif
