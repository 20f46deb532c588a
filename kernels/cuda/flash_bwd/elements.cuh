/* Reads the 16-bit inputs of flash_bwd, and writes its gradients. */
#ifndef AFZ_KERNELS_CUDA_FLASH_BWD_ELEMENTS_CUH
#define AFZ_KERNELS_CUDA_FLASH_BWD_ELEMENTS_CUH

#include <cuda_fp16.h>

#include "kernels/cuda/common/products.cuh"

namespace afz::flash_bwd {

template <afz_dtype Format> AFZ_DEVICE float widen(uint16_t x) {
    return Format == AFZ_F16 ? __half2float(__ushort_as_half(x)) : afz_bf16_to_float(x);
}

/* Writes a warp's rows of a gradient, times `scale`. `first` is where they start, and `count` how
 * many exist. */
template <afz_dtype Format, int Columns>
AFZ_DEVICE void store_rows(const afz_tensor &t, int64_t first, int count,
                           Fragment<warp_rows, Columns> &x, float scale) {
    unrolled<2>([&](int r) {
        if (x.row_of(r) >= count) return;
        uint16_t *row = (uint16_t *)t.data + first + x.row_of(r) * t.stride[2];
        unrolled<Columns / 8>([&](int pair) {
            *(uint32_t *)(row + x.column_of(2 * pair)) =
                ptx::round_pair<Format>(x(r, 2 * pair) * scale, x(r, 2 * pair + 1) * scale);
        });
    });
}

} // namespace afz::flash_bwd

#endif
