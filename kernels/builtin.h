/* The kernels that ship with attnfuzz. Each family has the shape of a plugin's entry point. */
#ifndef AFZ_KERNELS_BUILTIN_H
#define AFZ_KERNELS_BUILTIN_H

#include "attnfuzz/attnfuzz.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Every built-in kernel of this build, by index from 0, and then NULL. */
const afz_kernel *afz_builtin_kernel(int index);

const afz_kernel *afz_cpu_flash_kernel(int index);
const afz_kernel *afz_sound_kernel(int index);
const afz_kernel *afz_planted_kernel(int index);
const afz_kernel *afz_cpu_backward_kernel(int index);
const afz_kernel *afz_naive_kernel(int index);
const afz_kernel *afz_flash_mma_kernel(int index);
const afz_kernel *afz_split_window_kernel(int index);
const afz_kernel *afz_masked_split_kernel(int index);
const afz_kernel *afz_flash_bwd_kernel(int index);
const afz_kernel *afz_lean_kernel(int index);
const afz_kernel *afz_gqa_decode_kernel(int index);
const afz_kernel *afz_planted_cuda_kernel(int index);
const afz_kernel *afz_flash_wgmma_kernel(int index);
const afz_kernel *afz_planted_wgmma_kernel(int index);

#ifdef __cplusplus
}
#endif

#endif
