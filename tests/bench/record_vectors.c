/* Records dot products on this GPU, for tests/runner/vectors: `record_vectors FOLDER BATCHES`.
 * Each file has BATCHES times 16 lines of each kind of input, one instruction deep. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "runner/probe/inputs.h"
#include "runner/probe/probe.h"

static void write_batch(FILE *file, const afz_dots *dots, int depth) {
    for (int l = 0; l < AFZ_LANES; l++) {
        for (int t = 0; t < 2 * depth; t++)
            fprintf(file, "%x ", afz_float_bits_((t < depth ? dots->a : dots->b)[t % depth][l]));
        fprintf(file, "%x %x\n", afz_float_bits_(dots->c[l]), afz_float_bits_(dots->d[l]));
    }
}

static const char *record(const afz_target *gpu, const char *folder, int batches, int instruction,
                          int dtype) {
    char path[PATH_MAX] = "";
    afz_append(path, sizeof path, "%s/", folder);
    afz_adder_name_append(path, sizeof path, instruction, dtype);
    *strrchr(path, '/') = '-';
    afz_append(path, sizeof path, ".txt");
    FILE *file = fopen(path, "we");
    if (!file) return "cannot write in that folder";
    const int depth = 32 / afz_dtype_size(dtype);
    const char *trouble = NULL;
    for (int i = 0; i < batches * AFZ_CRAFTS && !trouble; i++) {
        afz_dots dots;
        afz_dots_draw(&dots, dtype, i % AFZ_CRAFTS, depth, ~(uint64_t)i);
        trouble = gpu->multiply(gpu, &dots, 1, instruction, dtype);
        write_batch(file, &dots, depth);
    }
    return fclose(file) == 0 ? trouble : "cannot write in that folder";
}

int main(int argc, char **argv) {
    afz_target gpu;
    const char *trouble = argc == 3 ? afz_target_of_gpu(&gpu) : "give FOLDER BATCHES";
    for (int i = 0; i < AFZ_INSTRUCTIONS; i++)
        for (int dtype = 0; dtype < AFZ_ADDER_FORMATS; dtype++)
            if (!trouble && gpu.has[i][dtype])
                trouble = record(&gpu, argv[1], (int)strtol(argv[2], NULL, 10), i, dtype);
    if (trouble) fprintf(stderr, "record_vectors: %s\n", trouble);
    return trouble != NULL;
}
