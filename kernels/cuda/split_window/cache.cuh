/* Which keys a block of split_window takes, and where they lie. */
#ifndef AFZ_KERNELS_CUDA_SPLIT_WINDOW_CACHE_CUH
#define AFZ_KERNELS_CUDA_SPLIT_WINDOW_CACHE_CUH

#include "kernels/cuda/split/divisor.cuh"
#include "kernels/cuda/split/parts.cuh"
#include "kernels/cuda/split_window/tile.cuh"

namespace afz::split_window {

struct Plan : SplitPlan {
    int rows;      /* of one key head: the queries of each head of its group, head after head */
    int row_tiles; /* of one key head */
    Divisor nq, page_size; /* an entry that is not paged counts as one long page */
};

/* This lane's key in each pass over a tile. */
struct Keys {
    uint32_t slot[passes], page[passes]; /* its place in the entry's table, and what stands there */
    const uint16_t *k[passes], *v[passes];
};

/* The keys of one entry and key head. Lengths and tables are read past L1, so that they can be read
 * both before and after the end of the previous kernel. */
struct Cache {
    const Plan &plan;
    int entry, key_head;
    const int32_t *pages; /* the entry's table, or NULL */
    int nq, nk;

    /* The lengths are held in bounds, whatever is read, and a CSR table is left for later. */
    AFZ_DEVICE Cache(const Plan &plan, int entry, int key_head)
        : plan(plan), entry(entry), key_head(key_head), pages(plan.p.page_table),
          nq(min(unsigned(__ldcg(plan.p.q_lengths + entry)), plan.p.nq)),
          nk(min(unsigned(__ldcg(plan.p.k_lengths + entry)), plan.p.nk)) {
        if (pages) pages += int64_t(entry) * plan.p.page_table_stride;
    }

    AFZ_DEVICE Span span_of(int query) const {
        return plan.geometry.band(query + (plan.p.top_left ? 0 : nk - nq), query < nq ? nk : 0);
    }

    /* The first key of a part. The parts take the window's tiles in turn, so they are even at any
     * length. */
    AFZ_DEVICE int first_of(int part) const {
        return span_of(0).begin + part * tile_keys;
    }

    AFZ_DEVICE uint32_t page_in(uint32_t slot) const {
        return pages && nk > 0 ? __ldcg(pages + slot) : entry;
    }

    /* A key past the end stands for the last one. */
    AFZ_DEVICE Keys locate(int tile) const {
        Keys keys;
        unrolled<passes>([&](int i) {
            const uint32_t key = min(tile + first_key_of(i) + lane() / 4, max(nk - 1, 0));
            keys.slot[i] = plan.page_size.quotient(key);
            keys.page[i] = page_in(keys.slot[i]);
            const auto row_of = [&](const afz_tensor &t) {
                return (const uint16_t *)t.data +
                       index_of(t, keys.page[i], key_head, plan.page_size.remainder(key));
            };
            keys.k[i] = row_of(plan.p.k);
            keys.v[i] = row_of(plan.p.v);
        });
        return keys;
    }

    /* Reads again all that `guess` was made from, at once. Returns whether it was right. */
    AFZ_DEVICE bool confirm(const Keys &guess) {
        const afz_problem &p = plan.p;
        const int queries = __ldcg(p.q_lengths + entry), keys = __ldcg(p.k_lengths + entry);
        bool right = (queries == nq) & (keys == nk) & !p.page_indptr;
        unrolled<passes>([&](int i) { right &= page_in(guess.slot[i]) == guess.page[i]; });
        nq = queries, nk = keys;
        if (p.page_indptr) pages = p.page_indices + p.page_indptr[entry];
        return right;
    }
};

} // namespace afz::split_window

#endif
