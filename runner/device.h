/* The memory and the bulk operations of the CPU or the GPU, behind one set of functions. On the GPU
 * they are queued on one stream, which is not the default, and `wait` reports what went wrong. */
#ifndef AFZ_RUNNER_DEVICE_H
#define AFZ_RUNNER_DEVICE_H

#include "core/recipe.h"
#include "core/result.h"

AFZ_BEGIN_C

/* Bytes that are poisoned, or summed into total number `tag`. To be summed, they start at and
 * number a multiple of 4. */
typedef struct afz_span {
    char *at;
    int64_t bytes;
    int32_t poison, tag;
} afz_span;

/* Copies between a logical tensor and the place where the kernel finds it. */
typedef struct afz_move {
    char *logical, *placed; /* with no `logical`, no row is in use */
    int32_t size;           /* of an element */
    int32_t count[4];       /* indices to go over */
    int32_t page_size, table_stride;
    int64_t logical_stride[4], placed_stride[4];
    const int32_t *lengths, *starts, *table; /* each may be NULL */
} afz_move;

enum { AFZ_MAX_MOVES = 20, AFZ_MAX_SPANS = 1 << 17, AFZ_TAGS = 32 };

/* The harness's work on one side of a launch. */
typedef struct afz_chores {
    const afz_span *spans;
    const afz_move *moves;
    int span_count, move_count;
    int watched; /* how many of the spans, from the first, are summed */
    int poison;
} afz_chores;

typedef struct afz_totals {
    uint64_t before[AFZ_TAGS], after[AFZ_TAGS];
    uint64_t hash, entry_hash; /* of all the outputs, and of one batch entry's */
} afz_totals;

AFZ_INLINE bool afz_move_uses(const afz_move *m, int64_t b, int64_t row) {
    return m->logical && (!m->lengths || row < m->lengths[b]);
}

/* The element offset of a row's place. */
AFZ_INLINE int64_t afz_move_place(const afz_move *m, int64_t b, int64_t h, int64_t row) {
    if (m->table) {
        b = m->table[b * m->table_stride + row / m->page_size];
        row %= m->page_size;
    } else if (m->starts) {
        row += m->starts[b];
    }
    return b * m->placed_stride[0] + h * m->placed_stride[1] + row * m->placed_stride[2];
}

/* What word `index` adds to a total. The products do not wrap, so no one change can hide. */
AFZ_INLINE uint64_t afz_total_term(uint32_t word, uint32_t index) {
    return (uint64_t)word * (index * 0x9E3779B2U + 1);
}

/* What an output's element adds to a hash. It does not depend on the batch entry's number. */
AFZ_INLINE uint64_t afz_hash_term(uint32_t bits, int64_t h, int64_t row, int64_t c) {
    return afz_mix(((uint64_t)(h << 36 ^ row << 11 ^ c) * 0x9E3779B97F4A7C15ULL) ^ bits);
}

typedef struct afz_machine {
    char gpu[128], driver[32]; /* empty on the CPU */
    int capability;
    bool translates;      /* its driver compiles the build's PTX, as each kernel is first used */
    double memory, cache; /* bytes; of a GPU, the memory that was free */
    double installed;     /* a GPU's whole memory */
    char note[160];       /* something that the user should be told, or empty */
} afz_machine;

typedef struct afz_backend {
    afz_device device;
    afz_machine machine;
    void *stream;
    int64_t granule; /* addresses are reserved and mapped in multiples of this */

    char *(*reserve)(int64_t bytes);
    void (*unreserve)(char *at, int64_t bytes);
    bool (*map)(char *at, int64_t bytes);
    void (*unmap)(char *at, int64_t bytes);

    void (*copy)(void *to, const void *from, int64_t bytes); /* `from` may be the host's */
    void (*generate)(const afz_problem *problem, const afz_recipe *recipe, void *stream);
    void (*zero)(void *at, int64_t bytes);
    /* Does what `dirty` does, makes the moves to their places, and takes the totals `before`. */
    void (*fill)(const afz_chores *chores);
    /* Makes the moves back and hashes them, poisons what it read and the rows past the lengths, and
     * takes the totals `after`. */
    void (*collect)(const afz_chores *chores, int entry);
    /* Poisons the spans, and leaves `poison` in all of a GPU's shared memory. */
    void (*dirty)(const afz_chores *chores);
    /* Keeps the stream busy, so that work on any other stream runs ahead of what follows. */
    void (*stall)(void);
    /* Waits for the queue, then reads the last `collect`'s totals, if asked. */
    bool (*wait)(afz_totals *totals, afz_error *error);
    const char *(*error_name)(int code);
    /* Why a healthy device would not start one of these operations; else NULL. */
    const char *(*refusal)(void);

    void (*clock_start)(void);
    double (*clock_stop)(void); /* seconds */
    /* A graph of the launches between the two calls; NULL if they cannot be captured. */
    void (*capture_start)(void);
    void *(*capture_stop)(void);
    void (*replay)(void *graph);
    void (*forget)(void *graph);
} afz_backend;

/* A process opens each at most once. */
bool afz_backend_open_cpu(afz_backend *backend, afz_error *error);
bool afz_backend_open_gpu(afz_backend *backend, afz_error *error);

AFZ_END_C
#endif
