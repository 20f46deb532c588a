#include "kernels/cuda/common/tensor_map.cuh"

#include <algorithm>

namespace afz {
namespace {

/* The driver is looked up, since linking it would stop the program where there is none. */
auto find_encoder() {
    void *found = nullptr;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &found, 12000, cudaEnableDefault);
    return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(found);
}

} // namespace

bool map_tensor(CUtensorMap &map, const afz_tensor &t, int element_bytes, int rows) {
    static const auto encode = find_encoder();
    const cuuint64_t row_bytes = t.shape[3] * element_bytes;
    cuuint64_t sizes[4] = {row_bytes}, strides[3];
    for (int i = 0; i < 3; i++) {
        const int axis = 2 - i;
        const bool single = t.shape[axis] <= 1 || t.stride[axis] == 0;
        sizes[i + 1] = single ? 1 : t.shape[axis];
        strides[i] = single ? (row_bytes + 15) / 16 * 16 : t.stride[axis] * element_bytes;
    }
    const auto width = cuuint32_t(std::min<cuuint64_t>(row_bytes, 128));
    const cuuint32_t box[] = {width, cuuint32_t(rows), 1, 1}, steps[] = {1, 1, 1, 1};
    return encode && encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT8, 4, t.data, sizes, strides, box,
                            steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                            width == 128 ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B,
                            CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                            CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

} // namespace afz
