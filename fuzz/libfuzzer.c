#include "fuzz/libfuzzer.h"

#include "fuzz/coverage.h"

int LLVMFuzzerRunDriver(int *argc, char ***argv, int (*run)(const uint8_t *data, size_t size));
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

__attribute__((section("__libfuzzer_extra_counters"), used,
               aligned(64))) static uint8_t counters[AFZ_COUNTERS];

afz_libfuzzer afz_linked_libfuzzer = {.drive = LLVMFuzzerRunDriver, .counters = counters};

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    (void)seed;
    return afz_linked_libfuzzer.mutate(data, size, most);
}
