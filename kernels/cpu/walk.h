/* The steps that cpu_flash and the model share. */
#ifndef AFZ_KERNELS_CPU_WALK_H
#define AFZ_KERNELS_CPU_WALK_H

#include "kernels/cpu/block.h"

/* Calls `attend` on each block of `height` rows, with its queries loaded and its output zero. Uses
 * threads if that is `least_work` multiply-adds or more. Returns 0 or an error code. */
int afz_walk_blocks(const afz_problem *problem, int height, double least_work,
                    void (*attend)(afz_block *block));

/* Loads K and V of the next tile of `tile` keys that a row may see; false after the last. */
bool afz_walk_next_tile(afz_block *block, int tile);

/* Adds the bias and ALiBi to the scores of row r, and hides the keys that it does not see. */
void afz_walk_finish_scores(afz_block *block, int r);

void afz_walk_store(const afz_block *block, int r, float lse);

#endif
