#include "fuzz/merge/move.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "core/case_file.h"
#include "core/shell.h"

static bool copy(const char *to, const char *from, afz_error *error) {
    const int in = open(from, O_RDONLY | O_CLOEXEC);
    const int out = in < 0 ? -1 : open(to, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    ssize_t sent = out < 0 ? -1 : 1;
    while (sent > 0) sent = sendfile(out, in, NULL, INT_MAX);
    if (out >= 0 && close(out) != 0) sent = -1;
    if (sent < 0) afz_error_set(error, "cannot copy %s to %s: %s", from, to, strerror(errno));
    if (in >= 0) close(in);
    return sent == 0;
}

/* The length of a command without its last word. */
static int before_last_word(const char *command) {
    int length = 0;
    bool quoted = false;
    for (int i = 0; command[i]; i++) {
        if (command[i] == '\'') quoted = !quoted;
        if (command[i] == ' ' && !quoted) length = i;
        if (command[i] == '\\' && !quoted && command[i + 1]) i++;
    }
    return length;
}

typedef struct place {
    char name[NAME_MAX + 32], file[PATH_MAX], script[PATH_MAX], tensors[PATH_MAX];
} place;

/* `number` keeps apart the findings of two kernels that go by one name. */
static void locate(place *p, const char *folder, const char *finding, int number) {
    const char *base = basename(finding);
    const size_t stem = strlen(base) - (afz_path_ends(base, ".case") ? strlen(".case") : 0);
    *p = (place){0};
    afz_append(p->name, sizeof p->name, "findings/%.*s", (int)stem, base);
    if (number > 1) afz_append(p->name, sizeof p->name, "-%d", number);
    afz_append(p->script, sizeof p->script, "%s/%s.py", folder, p->name);
    afz_append(p->tensors, sizeof p->tensors, "%s/%s.pt", folder, p->name);
    afz_append(p->name, sizeof p->name, ".case");
    afz_append(p->file, sizeof p->file, "%s/%s", folder, p->name);
}

bool afz_finding_move(afz_folder *to, const afz_trial_record *trial, const char *from,
                      afz_error *error) {
    place old, new;
    locate(&old, from, trial->finding, 1);
    if (access(old.file, F_OK) != 0) return afz_folder_add(to, trial, error);
    for (int number = 1; number == 1 || access(new.file, F_OK) == 0; number++)
        locate(&new, to->path, trial->finding, number);
    char findings[PATH_MAX] = "";
    afz_append(findings, sizeof findings, "%s/findings", to->path);
    const bool has_script = trial->script && access(old.script, F_OK) == 0;
    if (!afz_folder_make(findings, error) || !copy(new.file, old.file, error) ||
        (has_script && !copy(new.script, old.script, error)) ||
        (access(old.tensors, F_OK) == 0 && !copy(new.tensors, old.tensors, error)))
        return false;
    afz_trial_record line = *trial;
    char replay[3 * PATH_MAX] = "";
    line.finding = new.name;
    if (has_script) line.script = new.script;
    if (trial->replay) {
        afz_append(replay, sizeof replay, "%.*s", before_last_word(trial->replay), trial->replay);
        afz_append_quoted(replay, sizeof replay, new.file);
        line.replay = replay;
    }
    return afz_folder_add(to, &line, error);
}
