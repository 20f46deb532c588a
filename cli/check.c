#include "cli/cases.h"

static int check(const afz_options *options) {
    return afz_cases_command(options, "quick", false);
}

const afz_command afz_check_command = {
    .name = "check",
    .summary = "judge kernels on given cases, or on the shipped corpus",
    .options = AFZ_RUN_OPTIONS "cases-from shrink save-tensors jobs devices ",
    .usage = "[-k KERNEL]... [key=value... | FILE | FOLDER]...",
    .examples = "  attnfuzz check -k ./mine.so\n"
                "  attnfuzz check -k flash_mma hq=8 hkv=2 nq=77 nk=333 dtype=bf16 causal=1\n"
                "  attnfuzz check -k ./mine.so RUN/findings\n"
                "  attnfuzz check -k mine.py calls/call-00003.safetensors\n"
                "  attnfuzz check nq=16 nk=100 --contract flash --save-tensors gold.safetensors\n",
    .run = check,
};
