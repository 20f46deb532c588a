#include "cli/cases.h"

static int bench(const afz_options *options) {
    return afz_cases_command(options, "timing", true);
}

const afz_command afz_bench_command = {
    .name = "bench",
    .summary = "time kernels, and judge each timed case",
    .options = AFZ_RUN_OPTIONS "cases-from devices ",
    .usage = "[-k KERNEL]... [key=value... | FILE | FOLDER]...",
    .examples = "  attnfuzz bench -k 'flash_mma/*' b=4 hq=16 nq=4096 d=128 dtype=bf16\n"
                "  attnfuzz bench -k ./mine.so hq=8 nq=256..4096:128 nk=nq 'd=64|128'\n",
    .run = bench,
};
