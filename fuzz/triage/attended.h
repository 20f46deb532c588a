/* Recovers which keys a row really attends to. With Q zero every key that takes part has the same
 * weight, and with values=bands each channel of the output adds up the weights of one stretch. */
#ifndef AFZ_FUZZ_TRIAGE_ATTENDED_H
#define AFZ_FUZZ_TRIAGE_ATTENDED_H

#include "fuzz/triage/lab.h"
#include "runner/explain_meanings.h"

/* Appends how one wrong row of a case of this shape differs, as in "query 5 lacks keys
 * 64..127". Appends nothing if the probes show no such difference. Returns the meaning
 * that the row has if one range of keys is missing or doubled, and else none. */
afz_meaning afz_attended_describe(char *text, size_t size, afz_lab *lab, const afz_case *c);

#endif
