/* A cause, as the line of results.jsonl that stands for it tells it. */
#ifndef AFZ_FUZZ_TRIAGE_RECALL_H
#define AFZ_FUZZ_TRIAGE_RECALL_H

#include "core/record.h"
#include "fuzz/triage/cause.h"

/* Returns false if the line does not say what the cause needs, as that of `check` does not, or
 * says it in words that this release does not know. */
bool afz_cause_recall(afz_cause *cause, const afz_trial_record *trial);

/* Hashes of what a line says that the kernel computes instead, and of a rival that no case told
 * from that. Each is 0 if the line has none. */
typedef struct afz_said {
    uint64_t meaning, rival;
} afz_said;

afz_said afz_explanation_recall(const afz_trial_record *trial);

/* Whether the run ended while this failure was being shrunk. */
bool afz_failure_is_unexamined(const afz_trial_record *trial);

#endif
