/* Finds the way in a problem: tiles, indices, and which keys a position sees. */
#ifndef AFZ_KERNELS_CUDA_PROBLEM_CUH
#define AFZ_KERNELS_CUDA_PROBLEM_CUH

#include "kernels/cuda/common/warp.cuh"

namespace afz {

constexpr int64_t most_blocks = INT32_MAX; /* along a grid's first axis */

__host__ __device__ constexpr int64_t tiles_in(int64_t length, int tile) {
    return (length + tile - 1) / tile;
}

/* The index of element [b][h][i][c]. */
AFZ_DEVICE int64_t index_of(const afz_tensor &t, int64_t b, int64_t h, int64_t i, int64_t c = 0) {
    return b * t.stride[0] + h * t.stride[1] + i * t.stride[2] + c * t.stride[3];
}

/* The keys that one position sees: those in [begin, end), but for those in [gap, window).
 * All four are at least 0, and none falls as the position rises. */
struct Span {
    int begin, gap, window, end;

    AFZ_DEVICE bool sees(int key) const {
        return key >= begin && key < end && (key < gap || key >= window);
    }
};

/* The masks that depend only on positions, in a form where nothing overflows 32 bits. */
struct Geometry {
    static constexpr int longest = 1 << 29; /* of nq and nk */
    static constexpr int unbounded = 2 * longest;

    int left, right, first_keys, chunk;

    static const char *decline(const afz_problem &p) {
        return p.nq > longest || p.nk > longest ? "more than 2^29 queries or keys" : nullptr;
    }

    static Geometry of(const afz_problem &p) {
        const auto bounded = [](int n) { return n < 0 || n > unbounded ? unbounded : n; };
        return {bounded(p.window_left), p.causal ? 0 : bounded(p.window_right),
                p.window_left < 0 ? 0 : bounded(p.first_keys), bounded(p.chunk)};
    }

    /* Requires: no chunks and no first keys. */
    AFZ_DEVICE Span band(int position, int nk) const {
        return {max(position - left, 0), 0, 0, max(min(position + right + 1, nk), 0)};
    }

    AFZ_DEVICE Span span(int position, int nk) const {
        const Span near = band(position, nk);
        if (chunk == 0) return {0, first_keys, near.begin, near.end};
        const int start = max(position, 0) / chunk * chunk;
        return {start, first_keys, near.begin, position < 0 ? 0 : min(near.end, start + chunk)};
    }
};

} // namespace afz

#endif
