/* A cause, as the line of results.jsonl that stands for it tells it. */
#ifndef AFZ_FUZZ_TRIAGE_RECALL_H
#define AFZ_FUZZ_TRIAGE_RECALL_H

#include "core/record.h"
#include "fuzz/triage/cause.h"

/* Returns false if the line does not say what the cause needs, as that of `check` does not, or
 * says it in words that this release does not know. */
bool afz_cause_recall(afz_cause *cause, const afz_trial_record *trial);

/* A hash of what the line says that the kernel computes instead; 0 if it does not say. */
uint64_t afz_explanation_recall(const afz_trial_record *trial);

/* Whether the run ended while this failure was being shrunk. */
bool afz_failure_is_unexamined(const afz_trial_record *trial);

#endif
