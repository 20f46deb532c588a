#include <sys/mman.h>
#include <unistd.h>

#include "core/generate.h"
#include "core/inputs.h"
#include "runner/device.h"

enum { THREADED_BYTES = 1 << 22, BLOCK_BYTES = 1 << 20, HUGE_PAGE = 1 << 21 };

static afz_totals running, collected;
static double clock_started;

static char *reserve(int64_t bytes) {
    void *at =
        mmap(NULL, (size_t)bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return at == MAP_FAILED ? NULL : at;
}

static void unreserve(char *at, int64_t bytes) {
    munmap(at, (size_t)bytes);
}

static bool map(char *at, int64_t bytes) {
    if (bytes > HUGE_PAGE) madvise(at, (size_t)bytes, MADV_HUGEPAGE);
    return mprotect(at, (size_t)bytes, PROT_READ | PROT_WRITE) == 0;
}

static void unmap(char *at, int64_t bytes) {
    (void)mmap(at, (size_t)bytes, PROT_NONE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
}

static void copy(void *to, const void *from, int64_t bytes) {
    memcpy(to, from, (size_t)bytes);
}

static void zero(void *at, int64_t bytes) {
    memset(at, 0, (size_t)bytes);
}

static void generate(const afz_problem *problem, const afz_recipe *recipe, void *stream) {
    (void)stream;
    afz_generate_cpu(problem, recipe);
}

static void dirty(const afz_chores *chores) {
    for (const afz_span *s = chores->spans; s < chores->spans + chores->span_count; s++) {
#pragma omp parallel for if (s->bytes > THREADED_BYTES)
        for (int64_t at = 0; at < s->bytes; at += BLOCK_BYTES)
            memset(s->at + at, s->poison, (size_t)afz_imin(BLOCK_BYTES, s->bytes - at));
    }
}

static void copy_row(char *to, int64_t to_step, const char *from, int64_t from_step,
                     const afz_move *m) {
    const size_t size = (size_t)m->size;
    if (to_step == 1 && from_step == 1)
        memcpy(to, from, size * (size_t)m->count[3]);
    else
        for (int64_t c = 0; c < m->count[3]; c++)
            memcpy(to + c * to_step * m->size, from + c * from_step * m->size, size);
}

static char *logical_row(const afz_move *m, int64_t b, int64_t h, int64_t row) {
    const int64_t *stride = m->logical_stride;
    return m->logical + (b * stride[0] + h * stride[1] + row * stride[2]) * m->size;
}

static char *placed_row(const afz_move *m, int64_t b, int64_t h, int64_t row) {
    return m->placed + afz_move_place(m, b, h, row) * m->size;
}

static void scatter(const afz_move *moves, int count) {
    for (const afz_move *m = moves; m < moves + count; m++) {
        const int64_t heads = (int64_t)m->count[0] * m->count[1];
        /* Entries that share pages write the same bytes, which threads must not do. */
#pragma omp parallel for if (!m->table && heads * m->count[2] * m->count[3] > THREADED_BYTES)
        for (int64_t head = 0; head < heads; head++) {
            const int64_t b = head / m->count[1];
            const int64_t h = head % m->count[1];
            for (int64_t row = 0; row < (m->lengths ? m->lengths[b] : m->count[2]); row++)
                copy_row(placed_row(m, b, h, row), m->placed_stride[3], logical_row(m, b, h, row),
                         m->logical_stride[3], m);
        }
    }
}

AFZ_VECTORISED static uint64_t hash_row(const char *row_data, int64_t bytes, int64_t h,
                                        int64_t row) {
    uint64_t hash = 0;
    uint32_t word = 0;
    for (int64_t i = 0; i < bytes / 4; i++) {
        memcpy(&word, row_data + 4 * i, sizeof word);
        hash += afz_hash_term(word, h, row, i);
    }
    word = 0;
    memcpy(&word, row_data + bytes / 4 * 4, (size_t)(bytes % 4));
    return hash + afz_hash_term(word, h, row, bytes / 4);
}

static uint64_t gather_head(const afz_move *m, int64_t b, int64_t h, const char *poisoned) {
    uint64_t hash = 0;
    for (int64_t row = 0; row < (m->starts ? m->lengths[b] : m->count[2]); row++) {
        char *placed = placed_row(m, b, h, row);
        if (afz_move_uses(m, b, row)) {
            char *logical = logical_row(m, b, h, row);
            copy_row(logical, 1, placed, m->placed_stride[3], m);
            hash += hash_row(logical, (int64_t)m->count[3] * m->size, h, row);
        }
        copy_row(placed, m->placed_stride[3], poisoned, m->count[3] <= AFZ_MAX_HEAD_SIZE, m);
    }
    return hash;
}

static void gather(const afz_move *moves, int count, int byte, int entry) {
    char poisoned[AFZ_MAX_HEAD_SIZE * sizeof(float)];
    memset(poisoned, byte, sizeof poisoned);
    for (const afz_move *m = moves; m < moves + count; m++)
        for (int64_t b = 0; b < m->count[0]; b++) {
            uint64_t hash = 0;
            for (int64_t h = 0; h < m->count[1]; h++) hash += gather_head(m, b, h, poisoned);
            running.hash += hash * (uint64_t)(2 * b + 1);
            if (b == entry) running.entry_hash += hash;
        }
}

AFZ_VECTORISED static uint64_t total_words(const uint32_t *words, int64_t first, int64_t end) {
    uint64_t sum = 0;
    for (int64_t i = first; i < end; i++) sum += afz_total_term(words[i], (uint32_t)i);
    return sum;
}

static void total(uint64_t totals[AFZ_TAGS], const afz_span *spans, int count) {
    for (const afz_span *s = spans; s < spans + count; s++) {
        uint64_t sum = 0;
#pragma omp parallel for reduction(+ : sum) if (s->bytes > THREADED_BYTES)
        for (int64_t at = 0; at < s->bytes; at += BLOCK_BYTES)
            sum += total_words((const uint32_t *)s->at, at / 4,
                               afz_imin(at + BLOCK_BYTES, s->bytes) / 4);
        totals[s->tag] += sum;
    }
}

static void fill(const afz_chores *chores) {
    running = (afz_totals){0};
    dirty(chores);
    scatter(chores->moves, chores->move_count);
    total(running.before, chores->spans, chores->watched);
}

static void collect(const afz_chores *chores, int entry) {
    gather(chores->moves, chores->move_count, chores->poison, entry);
    total(running.after, chores->spans, chores->watched);
    collected = running;
    running = (afz_totals){0};
}

static bool wait_for(afz_totals *totals, afz_error *error) {
    (void)error;
    if (totals) *totals = collected;
    return true;
}

static void clock_start(void) {
    clock_started = afz_seconds();
}

static double clock_stop(void) {
    return afz_seconds() - clock_started;
}

bool afz_backend_open_cpu(afz_backend *backend, afz_error *error) {
    (void)error;
    const long cache = afz_imax(sysconf(_SC_LEVEL2_CACHE_SIZE), sysconf(_SC_LEVEL3_CACHE_SIZE));
    *backend = (afz_backend){
        .device = AFZ_CPU,
        .machine = {.memory = afz_host_memory(), .cache = (double)cache},
        .granule = sysconf(_SC_PAGESIZE),
        .reserve = reserve,
        .unreserve = unreserve,
        .map = map,
        .unmap = unmap,
        .copy = copy,
        .generate = generate,
        .zero = zero,
        .fill = fill,
        .collect = collect,
        .dirty = dirty,
        .wait = wait_for,
        .clock_start = clock_start,
        .clock_stop = clock_stop,
    };
    return true;
}

#ifndef AFZ_HAVE_CUDA
bool afz_backend_open_gpu(afz_backend *backend, afz_error *error) {
    (void)backend;
    return afz_fail(error, "this attnfuzz was built without CUDA");
}
#endif
