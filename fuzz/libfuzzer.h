/* libFuzzer, which is linked into the program and not the library: its thread-local variables
 * would keep Python from loading that. It sees only the counters and mutator of its own module. */
#ifndef AFZ_FUZZ_LIBFUZZER_H
#define AFZ_FUZZ_LIBFUZZER_H

#include "core/base.h"

typedef struct afz_libfuzzer {
    int (*drive)(int *argc, char ***argv, int (*run)(const uint8_t *data, size_t size));
    uint8_t *counters;                                         /* AFZ_COUNTERS of them */
    size_t (*mutate)(uint8_t *data, size_t size, size_t most); /* for the engine to set */
} afz_libfuzzer;

/* Only the program may name this. It hands it to the library, which keeps it in the other. */
extern afz_libfuzzer afz_linked_libfuzzer;
extern afz_libfuzzer *afz_engine_libfuzzer;

#endif
