/* What the tests of the GPU against the CPU share. For builds with CUDA. */
#ifndef AFZ_TESTS_ORACLE_MIRROR_H
#define AFZ_TESTS_ORACLE_MIRROR_H

#include <cuda_runtime_api.h>

#include "tests/oracle/sitting.h"

/* A byte that fills every format with NaN. */
#define POISON 0xFF

#define CUDA(call) cr_assert_eq((call), cudaSuccess, "%s", cudaGetErrorString(cudaGetLastError()))

/* Skips the test if there is none. */
void require_gpu(void);

/* A sitting's copy in the GPU's memory. */
typedef struct mirror {
    afz_exam exam;
    char *memory;
    size_t used;
} mirror;

/* The caller frees `memory`, with cudaFree. */
void mirror_begin(mirror *m, const sitting *s);

/* Of an exam's four optional arrays, which lie one after another. */
size_t array_bytes(const sitting *s);

/* A copy on the host, to be freed. */
void *download(const void *from, size_t bytes);

/* Fills the rows of Q, K, V and dO that lie past their entry's length, on the host. */
void poison_tails(const afz_problem *p);

#endif
