#include "fuzz/past.h"

#include <stdlib.h>

#include "fuzz/triage/recall.h"

/* A kernel's unexamined failures: one for each job that was running, and its shrunk case. */
enum { MOST_WITHDRAWN = 512 };

typedef struct reading {
    afz_past *past;
    afz_ledger *ledger;
    int withdrawn;
    int64_t offsets[MOST_WITHDRAWN];
} reading;

static bool withdraw(reading *r, const afz_trial_record *trial, afz_error *error) {
    afz_past *past = r->past;
    r->offsets[r->withdrawn++] = trial->offset;
    if (trial->finding) afz_folder_forget(r->ledger->folder, trial->finding);
    if (trial->shrunk) return true;
    afz_case *grown =
        reallocarray(past->unexamined, (size_t)past->unexamined_count + 1, sizeof *grown);
    if (!grown) return afz_fail(error, "out of memory");
    past->unexamined = grown;
    return afz_case_parse(&grown[past->unexamined_count++], NULL, trial->case_text, error);
}

static void recall_failure(afz_ledger *ledger, const afz_trial_record *trial) {
    for (int i = 0; trial->known && i < ledger->known->count; i++)
        ledger->known_failures[i] += strcmp(ledger->known->entries[i].reason, trial->known) == 0;
    ledger->failures += !trial->known;
    if (!trial->finding || ledger->cause_count == AFZ_MAX_CAUSES ||
        !afz_cause_recall(&ledger->causes[ledger->cause_count], trial))
        return;
    ledger->cause_count++;
    ledger->findings++;
}

static bool recall_trial(void *state, const afz_trial_record *trial, afz_error *error) {
    reading *r = state;
    if (trial->fixed || strcmp(trial->kernel, r->ledger->subject->declared.name) != 0) return true;
    if (afz_failure_is_unexamined(trial) && r->withdrawn < MOST_WITHDRAWN)
        return withdraw(r, trial, error);
    if (trial->result.verdict == AFZ_FAIL) recall_failure(r->ledger, trial);
    r->past->count += !trial->shrunk;
    afz_seen_add(&r->past->cases, afz_text_hash(trial->case_text));
    return true;
}

bool afz_past_recall(afz_past *past, afz_ledger *ledger, afz_error *error) {
    reading r = {.past = past, .ledger = ledger};
    const afz_record_reader reader = {.on_trial = recall_trial, .state = &r};
    if (!afz_records_load(&reader, ledger->folder->path, error)) return false;
    while (r.withdrawn)
        if (!afz_folder_withdraw(ledger->folder, r.offsets[--r.withdrawn], error)) return false;
    return true;
}

static uint64_t hash_of(const afz_case *c) {
    char text[AFZ_CASE_TEXT];
    afz_case_format(text, c);
    return afz_text_hash(text);
}

void afz_past_note(afz_past *past, const afz_case *c) {
    afz_seen_add(&past->cases, hash_of(c));
}

bool afz_past_has(const afz_past *past, const afz_case *c) {
    return past->cases.tree && afz_seen_has(&past->cases, hash_of(c));
}

void afz_past_free(afz_past *past) {
    afz_seen_free(&past->cases);
    free(past->unexamined);
}
