/* What the host works out for one launch of masked_split. */
#ifndef AFZ_KERNELS_CUDA_MASKED_SPLIT_PLAN_CUH
#define AFZ_KERNELS_CUDA_MASKED_SPLIT_PLAN_CUH

#include "kernels/cuda/common/products.cuh"
#include "kernels/cuda/common/tensor_map.cuh"
#include "kernels/cuda/split/parts.cuh"

namespace afz::masked_split {

constexpr int unit_keys = 64; /* the mask is surveyed in units of so many; a tile has one or two */

/* Which keys each query sees, as bits in the workspace: the dense mask, the lengths, the causal
 * mask and the window together. A strip is the tiles of one entry, head and tile of queries. */
struct Sight {
    int heads; /* 1 if they share the mask */
    int query_tiles;
    int words; /* of `live`, in each strip */

    uint32_t *live; /* [strip][words]: a bit for each unit, set in the first of a tile where some
                       query sees some key */
    uint32_t *seen; /* [strip][32 words][threads]: in such a tile, a bit for each score of each
                       thread of the block, in the order of the thread's fragment */

    AFZ_DEVICE int64_t strip(int entry, int head, int query_tile) const {
        return (int64_t(entry) * heads + (heads > 1 ? head : 0)) * query_tiles + query_tile;
    }
};

struct Plan : SplitPlan {
    Sight sight;
    uint32_t bias_size;                  /* of an element; 0 if there is no bias */
    bool mask_in_pieces, bias_in_pieces; /* its rows can be read 16 bytes at a time */
    bool bias_in_bulk;
    CUtensorMap k_map, v_map, bias_map; /* where the copy engine is used */
};

/* Fills plan.sight, for square tiles of that side. */
cudaError_t survey_mask(const Plan &plan, int side, void *stream);

} // namespace afz::masked_split

#endif
