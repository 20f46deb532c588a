#include "fuzz/past.h"

#include <stdlib.h>

#include "fuzz/triage/recall.h"

typedef struct reading {
    afz_past *past;
    afz_ledger *ledger;
} reading;

static bool note_unexamined(afz_past *past, const afz_trial_record *trial, afz_error *error) {
    afz_unexamined *grown =
        reallocarray(past->unexamined, (size_t)past->unexamined_count + 1, sizeof *grown);
    if (!grown) return afz_fail(error, "out of memory");
    past->unexamined = grown;
    afz_unexamined *added = &grown[past->unexamined_count++];
    *added = (afz_unexamined){.offset = trial->offset, .shrunk = trial->shrunk};
    if (trial->finding) afz_append(added->finding, sizeof added->finding, "%s", trial->finding);
    return afz_case_parse(&added->c, NULL, trial->case_text, error);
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
    if (afz_failure_is_unexamined(trial)) return note_unexamined(r->past, trial, error);
    if (trial->result.verdict == AFZ_FAIL) recall_failure(r->ledger, trial);
    r->past->count += !trial->shrunk;
    afz_seen_add(&r->past->cases, afz_text_hash(trial->case_text));
    return true;
}

bool afz_past_recall(afz_past *past, afz_ledger *ledger, afz_error *error) {
    reading r = {.past = past, .ledger = ledger};
    const afz_record_reader reader = {.on_trial = recall_trial, .state = &r};
    if (!afz_records_load(&reader, ledger->folder->path, error)) return false;
    int kept = 0;
    for (int i = 0; i < past->unexamined_count; i++) {
        if (!past->unexamined[i].shrunk) {
            afz_seen_add(&past->cases, afz_case_hash(&past->unexamined[i].c));
            past->unexamined[kept++] = past->unexamined[i];
        } else if (!afz_past_withdraw(past, &past->unexamined[i], ledger->folder, error)) {
            return false;
        }
    }
    past->unexamined_count = kept;
    return true;
}

bool afz_past_withdraw(afz_past *past, const afz_unexamined *failure, afz_folder *folder,
                       afz_error *error) {
    const int64_t offset = failure->offset, bytes = folder->bytes;
    if (!afz_folder_withdraw(folder, offset, error)) return false;
    if (*failure->finding) afz_folder_forget(folder, failure->finding);
    for (int i = 0; i < past->unexamined_count; i++)
        if (past->unexamined[i].offset > offset)
            past->unexamined[i].offset -= bytes - folder->bytes;
    return true;
}

bool afz_past_has(const afz_past *past, const afz_case *c) {
    return past->cases.tree && afz_seen_has(&past->cases, afz_case_hash(c));
}

void afz_past_free(afz_past *past) {
    afz_seen_free(&past->cases);
    free(past->unexamined);
}
