/* The things that can be said of a case in stating when it fails, such as nk % 64 != 0. */
#ifndef AFZ_FUZZ_TRIAGE_CLAUSE_H
#define AFZ_FUZZ_TRIAGE_CLAUSE_H

#include "core/domain.h"
#include "fuzz/random.h"

typedef enum afz_relation {
    AFZ_ORACLE_SAW, /* `number` is an AFZ_SAW bit */
    AFZ_HAS_TRAIT,  /* `number` is a trait's index */
    AFZ_UNEQUAL,
    AFZ_OVER,
    AFZ_AT_MOST,
    AFZ_NO_MULTIPLE,
    AFZ_LEAVES /* `remainder`, when divided by `number` */
} afz_relation;

/* It holds of a case with a list of lengths if it holds of any entry. */
typedef struct afz_clause {
    afz_relation relation;
    const afz_key *key, *other; /* if there is an `other`, its value is added to `number` */
    int64_t number, remainder;
} afz_clause;

enum { AFZ_MOST_CLAUSES = 400 };

/* Lists the clauses that hold of a case, and returns how many. Those that a person would sooner
 * write come first, and of those about one number, the weakest. */
int afz_clauses_of(afz_clause clauses[AFZ_MOST_CLAUSES], const afz_case *c, uint32_t saw);

bool afz_clause_holds(const afz_clause *clause, const afz_case *c, uint32_t saw);

/* Changes the case so that the clause is false, if it knows a way. Turns 1 and 2 take the least
 * step, 3 and 4 take three and five times a modulus, and any other a random one. afz_domain_fit
 * comes after. */
void afz_clause_break(afz_case *c, const afz_clause *clause, const afz_domain *domain, int turn,
                      afz_random *r);

void afz_clause_describe(char *text, size_t size, const afz_clause *clause);

/* Takes away what makes scores large. afz_domain_fit comes after. */
void afz_case_tame_scores(afz_case *c);

#endif
