#include "kernels/builtin.h"

/* clang-format off */
static const afz_kernel *(*const families[])(int) = {
#ifdef AFZ_HAVE_CUDA
    afz_naive_kernel,
    afz_flash_mma_kernel,
    afz_flash_wgmma_kernel,
    afz_lean_kernel,
    afz_gqa_decode_kernel,
    afz_split_window_kernel,
    afz_masked_split_kernel,
    afz_flash_bwd_kernel,
    afz_planted_cuda_kernel,
    afz_planted_wgmma_kernel,
#endif
    afz_cpu_flash_kernel,
    afz_sound_kernel,
    afz_planted_kernel,
    afz_cpu_backward_kernel,
};
/* clang-format on */

const afz_kernel *afz_builtin_kernel(int index) {
    for (size_t f = 0; f < sizeof families / sizeof *families; f++)
        for (int i = 0; families[f](i); i++)
            if (index-- == 0) return families[f](i);
    return NULL;
}
