/* Describes a tensor to Hopper's copy engine. */
#ifndef AFZ_KERNELS_CUDA_COMMON_TENSOR_MAP_CUH
#define AFZ_KERNELS_CUDA_COMMON_TENSOR_MAP_CUH

#include <cuda.h>

#include "attnfuzz/attnfuzz.h"

namespace afz {

/* The map counts bytes of a row, rows, heads and entries, and a broadcast axis has one index. Its
 * box is one swizzled panel of `rows` rows. Returns whether the driver took it.
 * Requires: rows are contiguous, aligned to 16 bytes, and 64 bytes long or at least 128. */
bool map_tensor(CUtensorMap &map, const afz_tensor &t, int element_bytes, int rows);

} // namespace afz

#endif
