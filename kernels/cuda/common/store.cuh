/* Writes a warp's finished rows. */
#ifndef AFZ_KERNELS_CUDA_COMMON_STORE_CUH
#define AFZ_KERNELS_CUDA_COMMON_STORE_CUH

#include "kernels/cuda/common/scoring.cuh"
#include "kernels/cuda/common/softmax.cuh"
#include "kernels/cuda/common/work.cuh"

namespace afz {

/* Not inlined: it holds every format's conversion, and has up to 64 callers in a kernel. */
static __device__ __noinline__ void store_converted(void *data, int dtype, int64_t index, float low,
                                                    float high) {
    afz_value_store(data, dtype, index, low);
    afz_value_store(data, dtype, index + 1, high);
}

/* Divides a warp's rows by their denominators, and writes `width` channels of each. */
template <afz_dtype Format, bool Plain, int Rows, int Slice>
AFZ_DEVICE void store(const Scoring &plan, const Work &work, int first_query, int width,
                      Fragment<Rows, Slice> &out, const Softmax<Rows> &softmax) {
    const afz_problem &p = plan.p;
    unrolled<Rows / 8>([&](int r) {
        const float total = softmax.total(r), inverse = total > 0 ? 1 / total : 0;
        const int query = first_query + out.row_of(r);
        if (query >= work.nq) return;
        if (p.lse.data && work.first_channel == 0 && lane() % 4 == 0)
            ((float *)p.lse.data)[work.query_index(p, p.lse, query)] =
                softmax.lse(r, total, plan.unit);
        const int64_t row = work.query_index(p, p.out, query) + work.first_channel;
        unrolled<Slice / 8>([&](int pair) {
            if (8 * pair >= width) return;
            /* Adding zero drops the sign of a zero, which a wholly masked tile could change. */
            const float low = fmaf(out(r, 2 * pair), inverse, 0);
            const float high = fmaf(out(r, 2 * pair + 1), inverse, 0);
            const int64_t index = row + out.column_of(2 * pair);
            if (Plain || p.out.dtype == Format)
                *(uint32_t *)((uint16_t *)p.out.data + index) = ptx::round_pair<Format>(low, high);
            else
                store_converted(p.out.data, p.out.dtype, index, low, high);
        });
    });
}

} // namespace afz

#endif
