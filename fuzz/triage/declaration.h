/* Works out what a kernel should declare: its conventions, and the tightest contract it meets. */
#ifndef AFZ_FUZZ_TRIAGE_DECLARATION_H
#define AFZ_FUZZ_TRIAGE_DECLARATION_H

#include "fuzz/triage/lab.h"

typedef struct afz_declaration {
    afz_subject subject; /* the kernel, with the conventions and the contract that were found */
    bool has_contract;
    int cases;         /* that were judged */
    bool has_failure;  /* some case fails under the declaration, or under every contract */
    afz_case failure;  /* that case */
    afz_result result; /* and its result */
} afz_declaration;

/* Takes the formats, features and domain of the worker's kernel on trust, and nothing else but its
 * kinds of page table and descale. Leaves the worker stopped. Fails if the harness does. */
bool afz_declaration_find(afz_declaration *declaration, afz_lab *lab);

#endif
