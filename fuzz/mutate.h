/* Draws a case, or changes one, by its aspects and the domain's rules. The result need not be
 * valid: afz_domain_fit comes after. */
#ifndef AFZ_FUZZ_MUTATE_H
#define AFZ_FUZZ_MUTATE_H

#include "core/domain.h"
#include "fuzz/aspects.h"

/* A case from nothing. */
void afz_case_draw(afz_case *c, const afz_domain *domain, afz_random *r);

/* One change. With `same_shape`, it leaves the sizes and formats alone. */
void afz_case_mutate(afz_case *c, const afz_domain *domain, afz_random *r, bool same_shape);

#endif
