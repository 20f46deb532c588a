#include "fuzz/triage/ledger.h"

#include <unistd.h>

#include "core/shell.h"
#include "fuzz/triage/group.h"
#include "fuzz/triage/race.h"
#include "runner/script.h"

static bool write_trial(afz_ledger *ledger, const afz_trial_record *record, const afz_case *c,
                        afz_error *error) {
    char text[AFZ_CASE_TEXT];
    afz_case_format(text, c);
    afz_trial_record line = *record;
    line.kernel = ledger->subject->declared.name;
    line.case_text = text;
    if (ledger->trials++ == 0 || line.finding) line.contract = ledger->subject->declared.contract;
    return afz_folder_add(ledger->folder, &line, error);
}

enum { NAME_SIZE = 256 };

/* A plugin's kernel goes by its own name. A number keeps the file apart from another plugin's, and
 * from what a run that is resumed found earlier. */
static void name_file(char name[NAME_SIZE], char path[PATH_MAX], const afz_ledger *ledger,
                      const char *signature) {
    const char *kernel = ledger->subject->declared.name;
    const char *in_plugin = strrchr(kernel, ':');
    for (int number = 1; number == 1 || access(path, F_OK) == 0; number++) {
        snprintf(name, NAME_SIZE, "findings/%.60s-%.120s", in_plugin ? in_plugin + 1 : kernel,
                 signature);
        for (char *at = strchr(name, '/') + 1; *at; at++)
            if (*at == '/') *at = '.';
        if (number > 1) afz_append(name, NAME_SIZE, "-%d", number);
        afz_append(name, NAME_SIZE, ".case");
        snprintf(path, PATH_MAX, "%s/%s", ledger->folder->path, name);
    }
}

/* The record is of `f`, and the files are of `to_replay`. */
static bool write_finding(char path[PATH_MAX], afz_ledger *ledger, const afz_finding *f,
                          const afz_finding *to_replay, bool shrunk, afz_worker *worker,
                          afz_error *error) {
    const char *kernel = ledger->subject->declared.name;
    char name[NAME_SIZE];
    char needs[400];
    char comment[2000] = "";
    char replay[3 * PATH_MAX] = "";
    afz_cause_describe(needs, sizeof needs, &f->cause);
    afz_append(comment, sizeof comment, "%s: %s", kernel, to_replay->result.detail);
    snprintf(path, PATH_MAX, "%s/findings", ledger->folder->path);
    if (!afz_folder_make(path, error)) return false;
    name_file(name, path, ledger, f->cause.signature);
    afz_append(replay, sizeof replay, "attnfuzz %s -k", worker->timed ? "bench" : "check");
    afz_append_quoted(replay, sizeof replay, kernel);
    afz_append(replay, sizeof replay, "%s", ledger->replay_options);
    afz_append_quoted(replay, sizeof replay, path);
    char script[PATH_MAX] = "";
    if (worker->is_python && f->cause.theme != AFZ_UNEXAMINED) {
        afz_append(script, sizeof script, "%.*s.py", (int)(strrchr(path, '.') - path), path);
        if (!afz_script_write(script, worker, &to_replay->calls, &to_replay->result, error))
            return false;
    }
    const bool raised = f->result.kind == AFZ_ERROR && *worker->traceback;
    const afz_explanation *said = &f->explanation;
    const afz_trial_record record = {.result = f->result,
                                     .script = access(script, F_OK) == 0 ? script : NULL,
                                     .traceback = raised ? worker->traceback : NULL,
                                     .signature = f->cause.signature,
                                     .finding = name,
                                     .needs = ledger->domain || f->cause.theme ? needs : NULL,
                                     .explanation = *said->cause ? said->cause : NULL,
                                     .conditions = *said->conditions ? said->conditions : NULL,
                                     .replay = replay,
                                     .shrunk = shrunk,
                                     .earlier_calls = f->calls.count - 1};
    return afz_calls_save(path, to_replay->calls.of, to_replay->calls.count, comment, error) &&
           write_trial(ledger, &record, afz_calls_last(&f->calls), error);
}

const afz_cause *afz_ledger_foresee(const afz_ledger *ledger, const afz_case *c, afz_kind kind) {
    const afz_trait_set traits = ledger->cause_count ? afz_traits_of(c) : 0;
    for (const afz_cause *cause = ledger->causes; cause < ledger->causes + ledger->cause_count;
         cause++)
        if (!cause->theme && !(cause->needs & ~traits) &&
            (!kind || afz_kinds_akin(kind, cause->kind)))
            return cause;
    return NULL;
}

/* The inquiry takes seconds, so the failure is on disk as it stands until that has ended. Sets
 * `*same` to the index of an old cause that it is another face of, or -1. */
static bool examine(afz_finding *finding, afz_finding *to_replay, int *same, afz_ledger *ledger,
                    afz_lab *lab, const afz_case *c) {
    const int64_t bytes = ledger->folder->bytes;
    char path[PATH_MAX];
    finding->calls.count = 1;
    finding->calls.of[0] = *c;
    afz_cause_make(&finding->cause, &finding->result, AFZ_UNEXAMINED, 0);
    if (!write_finding(path, ledger, finding, finding, false, lab->worker, lab->error))
        return false;
    afz_inquire(finding, ledger, lab);
    *same = afz_group_finding(finding, ledger, lab);
    *to_replay = *finding;
    if (*same < 0) afz_finding_crowd(to_replay, ledger, lab);
    if (lab->broken || !afz_folder_rewind(ledger->folder, bytes, lab->error)) return false;
    ledger->trials--;
    remove(path);
    return true;
}

/* Another face of an old cause is kept under the old signature, to be steered from too. */
static const afz_cause *add_cause(afz_ledger *ledger, const afz_finding *f, int same) {
    afz_cause *added = &ledger->causes[ledger->cause_count];
    const afz_cause *old = same < 0 ? NULL : &ledger->causes[same];
    *added = f->cause;
    ledger->diagnoses[ledger->cause_count] =
        old ? ledger->diagnoses[same] : f->explanation.diagnosis;
    if (old) memcpy(added->signature, old->signature, sizeof added->signature);
    ledger->cause_count += !old || old->theme != added->theme || old->needs != added->needs ||
                           old->kind != added->kind || old->backward != added->backward;
    ledger->findings += !old;
    ledger->idle_inquiries = old ? ledger->idle_inquiries + 1 : 0;
    return added;
}

static bool add_failure(afz_ledger *ledger, afz_worker *worker, const afz_case *c,
                        afz_trial_record *record, afz_error *error) {
    afz_lab lab = {.worker = worker,
                   .domain = ledger->domain ? ledger->domain : &ledger->subject->domain,
                   .interrupted = ledger->interrupted,
                   .error = error};
    const afz_cause *cause = afz_group_failure(ledger, &lab, c, &record->result);
    if (lab.broken) return false;
    if (!cause) {
        afz_finding finding = {.result = record->result};
        afz_finding to_replay;
        char path[PATH_MAX];
        int same = -1;
        if (!examine(&finding, &to_replay, &same, ledger, &lab, c)) return false;
        cause = add_cause(ledger, &finding, same);
        const bool shrunk = afz_case_differs(afz_calls_last(&finding.calls), c);
        if (same < 0 && !write_finding(path, ledger, &finding, &to_replay, shrunk, worker, error))
            return false;
        if (same < 0 && !shrunk) return true;
    }
    record->signature = cause->signature;
    return write_trial(ledger, record, c, error);
}

/* Sets `*entry` to the known finding that a failure is, or -1. One that needs earlier calls is so
 * only if the case is right in a new process: with repeats too, as a race may be right once. */
static bool recognise(int *entry, const afz_ledger *ledger, afz_worker *worker, const afz_case *c,
                      const afz_result *failure, afz_error *error) {
    const char *kernel = ledger->subject->declared.name;
    *entry = afz_known_find(ledger->known, kernel, c, failure, false);
    if (*entry >= 0 || worker->served == 1) return true;
    const int in_sequence = afz_known_find(ledger->known, kernel, c, failure, true);
    if (in_sequence < 0) return true;
    afz_result alone;
    afz_worker_stop(worker);
    if (!afz_worker_try(&alone, worker, c, worker->timed, error)) return false;
    if (alone.verdict == AFZ_FAIL) return true;
    afz_case repeated = *c;
    afz_case_add_repeats(&repeated, &worker->machine);
    if (!afz_worker_try(&alone, worker, &repeated, worker->timed, error)) return false;
    if (alone.verdict != AFZ_FAIL) *entry = in_sequence;
    return true;
}

bool afz_ledger_add(afz_ledger *ledger, afz_worker *worker, const afz_case *c,
                    const afz_result *result, afz_error *error) {
    const afz_known *known = ledger->known;
    const char *kernel = ledger->subject->declared.name;
    afz_trial_record record = {.result = *result};
    const afz_trait_set traits = known->count ? afz_traits_of(c) : 0;
    for (int i = 0; i < known->count; i++) {
        if (!afz_known_covers(&known->entries[i], kernel, c, traits)) continue;
        ledger->known_passes[i] += result->verdict == AFZ_PASS;
        ledger->known_failures[i] += result->verdict == AFZ_FAIL;
    }
    if (result->verdict != AFZ_FAIL) return write_trial(ledger, &record, c, error);
    int entry = -1;
    if (!recognise(&entry, ledger, worker, c, result, error)) return false;
    if (entry < 0) {
        ledger->failures++;
        return add_failure(ledger, worker, c, &record, error);
    }
    /* Where an earlier call is to blame, nothing about this case is worth avoiding. */
    if (!(known->entries[entry].themes >> AFZ_EARLIER_CALLS & 1))
        ledger->known_is_slow[entry] |=
            result->kind == AFZ_HANG || (result->kind == AFZ_CRASH && *worker->machine.gpu);
    char signature[32];
    snprintf(signature, sizeof signature, "known-%d", entry + 1);
    record.signature = signature;
    record.known = known->entries[entry].reason;
    return write_trial(ledger, &record, c, error);
}

bool afz_ledger_expects_delay(const afz_ledger *ledger, const afz_case *c) {
    const afz_trait_set traits = ledger->known->count ? afz_traits_of(c) : 0;
    for (int i = 0; i < ledger->known->count; i++)
        if (ledger->known_is_slow[i] &&
            afz_known_covers(&ledger->known->entries[i], ledger->subject->declared.name, c, traits))
            return true;
    return false;
}

bool afz_ledger_close(afz_ledger *ledger, afz_error *error) {
    afz_case none;
    afz_case_default(&none);
    for (int i = 0; i < ledger->known->count; i++) {
        if (!ledger->known_passes[i] || ledger->known_failures[i]) continue;
        afz_trial_record record = {.fixed = ledger->known->entries[i].reason};
        afz_result_decline(&record.result, "not a trial: all %lld cases of a known finding passed",
                           (long long)ledger->known_passes[i]);
        if (!write_trial(ledger, &record, &none, error)) return false;
    }
    return true;
}
