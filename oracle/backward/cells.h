/* The exact value and the limit of every element of the gradients: where these cells lie, and
 * which tier fills them (afz_gradients_bound). */
#ifndef AFZ_ORACLE_BACKWARD_CELLS_H
#define AFZ_ORACLE_BACKWARD_CELLS_H

#include "oracle/oracle.h"

/* A gradient's distinct elements; 0 if it is absent. */
int64_t afz_cell_count(const afz_problem *p, int gradient);

/* Each gradient's cells follow the last one's, from `first` on, which cells[0] is set to. Those of
 * an absent gradient are NULL. */
void afz_cells_place(afz_grad_cell *cells[AFZ_GRADIENTS], afz_grad_cell *first,
                     const afz_problem *p);

#endif
