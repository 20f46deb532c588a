/* What the host works out for one launch of gqa_decode. */
#ifndef AFZ_KERNELS_CUDA_GQA_DECODE_PLAN_CUH
#define AFZ_KERNELS_CUDA_GQA_DECODE_PLAN_CUH

#include "kernels/cuda/decode/rows.cuh"

namespace afz::gqa_decode {

constexpr int oldest_sm = 90;
constexpr int tile_rows = 16;
constexpr int most_cluster_blocks = 16;

struct Plan : decode::Plan {
    int blocks;      /* of a cluster */
    bool has_tables; /* lengths, offsets or pages, which a block must read to find its rows */
};

/* A compiled kernel. */
struct Entry {
    void (*kernel)(Plan);
    int threads, shared_bytes, step;
};

/* Each format of Q is compiled in a file of its own. */
Entry f16_entry(const afz_problem &p);
Entry bf16_entry(const afz_problem &p);

} // namespace afz::gqa_decode

#endif
