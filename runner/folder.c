#include "runner/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "core/case_file.h"

enum { LOCK_TRIES = 50, LOCK_PAUSE_MICROSECONDS = 10000 };

/* Takes `line`, which it frees. A line that does not fit on the disk is taken back. */
static bool add_line(afz_folder *folder, char *line, afz_error *error) {
    const int64_t length = line ? (int64_t)strlen(line) : 0;
    int64_t done = 0;
    for (ssize_t some = 0; done < length && some >= 0; done += afz_imax(some, 0))
        some = pwrite(folder->results, line + done, (size_t)(length - done), folder->bytes + done);
    const int cause = errno;
    const bool whole = line && done == length;
    free(line);
    if (whole) folder->bytes += length;
    if (!whole && ftruncate(folder->results, folder->bytes) != 0) folder->bytes += done;
    return whole ||
           afz_fail(error, "cannot write %s/results.jsonl: %s", folder->path, strerror(cause));
}

/* The size of the file without a last line that was cut short. */
static int64_t whole_lines(int file) {
    int64_t end = lseek(file, 0, SEEK_END);
    for (char last = 0; end > 0 && pread(file, &last, 1, end - 1) == 1 && last != '\n';) end--;
    return end;
}

/* The children of a run that was just killed hold its lock for a moment longer. */
static bool lock(const afz_folder *folder, afz_error *error) {
    for (int i = 0; i < LOCK_TRIES; i++, usleep(LOCK_PAUSE_MICROSECONDS))
        if (flock(folder->results, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return true;
    return afz_fail(error, "another attnfuzz is writing to %s", folder->path);
}

typedef struct resuming {
    afz_folder *folder;
    const afz_run_record *now;
} resuming;

static bool same(const char *a, const char *b) {
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* A command that has only CPU kernels does not look for the GPU. */
static bool has_moved(const afz_run_record *was, const afz_run_record *now) {
    if (!same(was->version, now->version)) return true;
    if (was->gpu && !now->gpu) return now->arch && !same(was->arch, now->arch);
    return !same(was->gpu, now->gpu) || !same(was->driver, now->driver) ||
           !same(was->arch, now->arch);
}

static bool recall_run(void *state, const afz_run_record *was, afz_error *error) {
    const resuming *r = state;
    r->folder->seed = was->seed;
    r->folder->has_moved = has_moved(was, r->now);
    return !was->shard || same(was->shard, r->now->shard) ||
           afz_fail(error, "this run is of --shard %s, so it must be resumed with that",
                    was->shard);
}

static void name_mark(char mark[PATH_MAX], const char *path) {
    snprintf(mark, PATH_MAX, "%s/unfinished", path);
}

static bool mark_unfinished(afz_folder *folder, afz_error *error) {
    char mark[PATH_MAX];
    name_mark(mark, folder->path);
    const int file = creat(mark, 0666);
    folder->is_marked = file >= 0 && close(file) == 0;
    return folder->is_marked || afz_fail(error, "cannot write %s: %s", mark, strerror(errno));
}

void afz_folder_mark_finished(const afz_folder *folder) {
    char mark[PATH_MAX];
    name_mark(mark, folder->path);
    if (folder->is_marked) remove(mark);
}

bool afz_folder_is_finished(const char *path) {
    char mark[PATH_MAX];
    name_mark(mark, path);
    return access(mark, F_OK) != 0;
}

/* Nothing is changed before the file is known to be empty, or a run that may be added to. */
static bool begin(afz_folder *folder, bool resume, const afz_run_record *run, afz_error *error) {
    if (!resume && lseek(folder->results, 0, SEEK_END) > 0)
        return afz_fail(
            error,
            "%s already holds a run; name another folder, or give --resume if the command takes it",
            folder->path);
    const afz_record_reader reader = {.on_run = recall_run, .state = &(resuming){folder, run}};
    folder->seed = run->seed;
    folder->has_moved = folder->is_marked = false;
    folder->bytes = whole_lines(folder->results);
    if (folder->bytes > 0 && !afz_records_load(&reader, folder->path, error)) return false;
    return afz_folder_rewind(folder, folder->bytes, error) &&
           (!run->shard || mark_unfinished(folder, error)) &&
           (folder->bytes > 0 || afz_folder_add_run(folder, run, error));
}

bool afz_folder_open(afz_folder *folder, const char *path, bool resume, const afz_run_record *run,
                     afz_error *error) {
    /* The path goes into replay commands, where it must not look like an option. */
    int length =
        snprintf(folder->path, sizeof folder->path, "%s%s", *path == '-' ? "./" : "", path);
    if (length == 0 || length >= (int)sizeof folder->path)
        return afz_fail(error, "the path of the run's folder is empty or too long");
    while (length > 1 && folder->path[length - 1] == '/') folder->path[--length] = '\0';
    if (!afz_folder_make(path, error)) return false;
    char file[PATH_MAX];
    snprintf(file, sizeof file, "%s/results.jsonl", folder->path);
    folder->results = open(file, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (folder->results < 0) return afz_fail(error, "cannot write %s: %s", file, strerror(errno));
    if (lock(folder, error) && begin(folder, resume, run, error)) return true;
    afz_folder_close(folder);
    return false;
}

bool afz_folder_add_run(afz_folder *folder, const afz_run_record *run, afz_error *error) {
    return add_line(folder, afz_run_record_line(run), error);
}

bool afz_folder_add(afz_folder *folder, const afz_trial_record *trial, afz_error *error) {
    return add_line(folder, afz_trial_record_line(trial), error);
}

bool afz_folder_rewind(afz_folder *folder, int64_t bytes, afz_error *error) {
    folder->bytes = bytes;
    return ftruncate(folder->results, bytes) == 0 ||
           afz_fail(error, "cannot write %s/results.jsonl: %s", folder->path, strerror(errno));
}

bool afz_folder_withdraw(afz_folder *folder, int64_t offset, afz_error *error) {
    const size_t size = (size_t)(folder->bytes - offset);
    char *tail = calloc(size + 1, 1);
    const bool read = tail && pread(folder->results, tail, size, offset) == (ssize_t)size;
    const char *end = read ? strchr(tail, '\n') : NULL;
    char *rest = end ? strdup(end + 1) : NULL;
    free(tail);
    if (!rest) return afz_fail(error, "cannot read %s/results.jsonl again", folder->path);
    if (afz_folder_rewind(folder, offset, error)) return add_line(folder, rest, error);
    free(rest);
    return false;
}

void afz_folder_forget(const afz_folder *folder, const char *finding) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/findings/%s", folder->path, basename(finding));
    remove(path);
}

void afz_folder_close(afz_folder *folder) {
    close(folder->results);
}
