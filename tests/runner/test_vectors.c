/* The model's dot product against results from real GPUs. A line is a[0] .. a[k-1] b[0] .. b[k-1]
 * c d, as the bits of float32 values in hex, where d = c + a . b. */
#include <criterion/criterion.h>
#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/dtype.h"
#include "core/profile.h"
#include "core/words.h"
#include "kernels/model/adder.h"

static bool reproduces(const afz_adder *adder, int dtype, char *line) {
    float words[2 * AFZ_DEPTH + 2];
    int count = 0;
    for (char *end = line; count < AFZ_COUNT(words); line = end) {
        const uint32_t bits = (uint32_t)strtoul(line, &end, 16);
        if (end == line) break;
        words[count++] = afz_bits_float_(bits);
    }
    cr_assert(count >= 4 && count % 2 == 0);
    const int k = count / 2 - 1;
    afz_dots dots = {.c = {words[count - 2]}};
    for (int t = 0; t < k; t++) dots.a[t][0] = words[t], dots.b[t][0] = words[k + t];
    afz_adder_dots(dots.d, adder, dtype, &dots);
    const float d = words[count - 1];
    return isnan(d) ? isnan(dots.d[0]) : afz_float_bits_(dots.d[0]) == afz_float_bits_(d);
}

/* Returns how many lines it has. */
static int check_file(const char *path, const char *arch, const char *format, int instruction) {
    afz_error error;
    const afz_profile *profile = afz_profile_named(arch, &error);
    const int dtype =
        strcmp(format, "tf32") == 0 ? AFZ_F32 : afz_name_find(afz_dtype_names, format);
    FILE *file = fopen(path, "re");
    cr_assert(profile && dtype >= 0 && instruction >= 0 && file, "%s", path);
    int lines = 0;
    int wrong = 0;
    for (char line[2048]; fgets(line, sizeof line, file); lines++)
        wrong += !reproduces(&profile->adders[instruction][dtype], dtype, line);
    fclose(file);
    cr_expect(lines > 0 && wrong == 0, "%s: %d of %d lines differ", path, wrong, lines);
    return lines;
}

/* Files are named ARCH-FORMAT.txt; or, with `arch` given, FORMAT-INSTRUCTION.txt. */
static size_t check_folder(const char *folder, const char *arch) {
    char pattern[4096];
    glob_t found;
    snprintf(pattern, sizeof pattern, "%s/*-*.txt", folder);
    cr_assert_eq(glob(pattern, 0, NULL, &found), 0, "nothing is like %s", pattern);
    const size_t files = found.gl_pathc;
    int lines = 0;
    for (size_t i = 0; i < files; i++) {
        const char *path = found.gl_pathv[i];
        char first[64];
        snprintf(first, sizeof first, "%s", basename(path));
        *strrchr(first, '.') = '\0';
        char *second = strchr(first, '-');
        *second++ = '\0';
        lines += arch ? check_file(path, arch, first, afz_name_find(afz_instruction_names, second))
                      : check_file(path, first, second, AFZ_WGMMA);
    }
    globfree(&found);
    cr_log_info("%d lines in %zu files", lines, files);
    return files;
}

/* Khattak and Mikaitis's (arXiv 2512.07004). */
Test(vectors, published) {
    const char *folder = getenv("AFZ_VECTORS");
    if (!folder || !*folder) cr_skip_test("AFZ_VECTORS is not set");
    check_folder(folder, NULL);
}

Test(vectors, recorded_on_hopper) {
    cr_expect_eq(check_folder("tests/runner/vectors", "hopper"), 10);
}
