/* Changes to a case that aim at the places where kernels go wrong. A changed case need not be
 * valid: afz_domain_fit comes after. */
#ifndef AFZ_FUZZ_MUTATE_H
#define AFZ_FUZZ_MUTATE_H

#include "core/domain.h"
#include "fuzz/random.h"

/* A length up to `most`: tiny, beside a multiple of a tile, page, window or chunk, or anything. */
int64_t afz_length_draw(afz_random *r, const afz_case *c, int64_t most);

/* A case from nothing. */
void afz_case_draw(afz_case *c, const afz_domain *domain, afz_random *r);

/* One change. With `same_shape`, it leaves the sizes and formats alone. */
void afz_case_mutate(afz_case *c, const afz_domain *domain, afz_random *r, bool same_shape);

/* The changes that concern layouts, for the table in mutate.c. */
void afz_mutate_values(afz_case *c, afz_random *r);
void afz_mutate_strides(afz_case *c, afz_random *r);
void afz_mutate_score_layout(afz_layout *layout, afz_random *r, bool strides);
void afz_mutate_far(afz_case *c, afz_random *r);
void afz_mutate_pool(afz_case *c, afz_random *r);

#endif
