/* What the parts of a split row leave in the workspace, and the kernel that merges them. */
#ifndef AFZ_KERNELS_CUDA_SPLIT_PARTS_CUH
#define AFZ_KERNELS_CUDA_SPLIT_PARTS_CUH

#include "kernels/cuda/common/scoring.cuh"
#include "kernels/cuda/common/work.cuh"

namespace afz {

/* A part is the state of an online softmax in float32, with weights lifted as Softmax lifts them.
 * One that saw no key, as in a row past its entry's length, has the least finite maximum and zeros.
 */
struct Parts {
    static constexpr int most = 64;

    int count;       /* of each row */
    float *outs;     /* [row][part][channel] */
    float2 *softmax; /* [row][part]: the maximum and the sum */

    static int64_t rows(const afz_problem &p) {
        return int64_t(p.b) * p.hq * p.nq;
    }

    static size_t bytes(const afz_problem &p, int count) {
        return size_t(rows(p)) * count * (p.dv * sizeof(float) + sizeof(float2));
    }

    /* As many as give each of `slots` a block, if one part of every row takes `blocks`. */
    static int count_for(int64_t blocks, int slots, int64_t tiles) {
        return int(std::clamp<int64_t>(std::min(slots / blocks, tiles), 1, most));
    }

    static Parts at(void *memory, const afz_problem &p, int count) {
        float *outs = (float *)memory;
        return {count, outs, (float2 *)(outs + rows(p) * count * p.dv)};
    }

    AFZ_DEVICE int64_t index(const afz_problem &p, int entry, int head, int query, int part) const {
        return ((int64_t(entry) * p.hq + head) * p.nq + query) * count + part;
    }
};

struct SplitPlan : Scoring {
    Parts parts;
};

/* Writes the output and the LSE from the parts. Requires: dv is 64 or 128. */
cudaError_t merge_parts(const SplitPlan &plan, void *stream);

} // namespace afz

#endif
