/* One block's share of a problem, and where its rows lie in memory. */
#ifndef AFZ_KERNELS_CUDA_COMMON_WORK_CUH
#define AFZ_KERNELS_CUDA_COMMON_WORK_CUH

#include <math.h>

#include "kernels/cuda/problem.cuh"

namespace afz {

struct Work {
    int entry, head, key_head;
    int first_query, first_channel;
    int nq, nk;   /* of this entry */
    int diagonal; /* query i stands at the position i + diagonal */

    /* The index of the entry's query `query` in q, out or lse. */
    AFZ_DEVICE int64_t query_index(const afz_problem &p, const afz_tensor &t, int query) const {
        return index_of(t, entry, head, query + (p.cu_seqlens_q ? p.cu_seqlens_q[entry] : 0));
    }
};

/* Requires: the problem has q_lengths and k_lengths. */
AFZ_DEVICE Work work_at(const afz_problem &p, int entry, int head, int first_query) {
    const int nq = p.q_lengths[entry], nk = p.k_lengths[entry];
    return {entry, head, head / (p.hq / p.hkv), first_query, 0, nq, nk, p.top_left ? 0 : nk - nq};
}

/* The head's sink, or minus infinity. */
AFZ_DEVICE float sink_of(const afz_problem &p, int head) {
    return p.sinks.data ? ((const float *)p.sinks.data)[head * p.sinks.stride[1]] : -INFINITY;
}

/* The rows of one head of Q, K or V. A row past the end reads as the last one, which is finite
 * and may be read: its scores are masked, or its output is not stored.
 * Here and in the other helpers, `Plain` promises no pages, chunks or first keys, whole panels, and
 * rows less than 2^31 elements apart. */
template <bool Plain, class Element = uint16_t> struct Source {
    const afz_tensor &tensor;
    const Element *start;
    int last;
    const int32_t *pages; /* of this entry, or NULL */
    int page_size;

    AFZ_DEVICE const Element *row(int index) const {
        const unsigned i = min(index, last);
        if constexpr (Plain) {
            const uint32_t row_bytes = uint32_t(sizeof(Element)) * uint32_t(tensor.stride[2]);
            return (const Element *)((const char *)start + uint64_t(i) * row_bytes);
        }
        if (!pages) return start + i * tensor.stride[2];
        return start + pages[i / page_size] * tensor.stride[0] + i % page_size * tensor.stride[2];
    }
};

template <bool Plain>
AFZ_DEVICE Source<Plain> query_source(const afz_problem &p, const Work &work) {
    return {p.q, (const uint16_t *)p.q.data + work.query_index(p, p.q, 0), work.nq - 1, nullptr, 0};
}

/* K or V, from the channel `channel` on. */
template <bool Plain, class Element = uint16_t>
AFZ_DEVICE Source<Plain, Element> cache_source(const afz_problem &p, const Work &work,
                                               const afz_tensor &t, int channel) {
    const Element *start = (const Element *)t.data + work.key_head * t.stride[1] + channel;
    if (Plain || p.page_size == 0) {
        const int first = p.cu_seqlens_k ? p.cu_seqlens_k[work.entry] : 0;
        return {t, start + index_of(t, work.entry, 0, first), work.nk - 1, nullptr, 0};
    }
    const int32_t *pages = p.page_indptr ? p.page_indices + p.page_indptr[work.entry]
                                         : p.page_table + int64_t(work.entry) * p.page_table_stride;
    return {t, start, work.nk - 1, pages, p.page_size};
}

} // namespace afz

#endif
