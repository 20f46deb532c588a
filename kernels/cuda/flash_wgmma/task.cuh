/* A task is one tile of a head's queries, over all the keys that they see. */
#ifndef AFZ_KERNELS_CUDA_FLASH_WGMMA_TASK_CUH
#define AFZ_KERNELS_CUDA_FLASH_WGMMA_TASK_CUH

#include <float.h>

#include "kernels/cuda/flash_wgmma/tiles.cuh"

namespace afz::flash_wgmma {

/* Key tiles, as counted back from the end of an entry: from `first` up to, but without, `end`. */
struct Stretch {
    int first, end;
};

/* What the computing warps are told. Rows count from the top of the query tile. */
struct Task {
    Stretch tiles;    /* that some query sees */
    int nk, position; /* of the entry; of row 0 */
    int first_row;    /* the rows above it are no queries */
    float unit, sign; /* a score is `sign` times `unit` times q . k, in powers of 2; unit > 0 */
    float v_descale;
    uint16_t *out; /* of row 0; NULL if no task is left */
    float *lse;

    /* The tiles that some query among `rows` rows sees, or an empty stretch at 0. */
    template <int Keys>
    AFZ_DEVICE Stretch seen_by(const Geometry &geometry, int row, int rows) const {
        const int begin = geometry.band(position + max(row, first_row), nk).begin;
        const int end = geometry.band(position + row + rows - 1, nk).end;
        if (row + rows <= first_row || begin >= end) return {0, 0};
        return {(nk - end) / Keys, (nk - begin - 1) / Keys + 1};
    }
};

/* Which task a number stands for. In each group of heads the last queries go first, since under a
 * causal mask they take longest. So does the one group that may be short of heads. */
template <class S> struct Assignment {
    static constexpr int queries = S::groups * group_rows;

    const Plan &plan;
    int entry, head, key_head;
    int nq, nk, first_query;

    AFZ_DEVICE Assignment(const Plan &plan, unsigned number) : plan(plan) {
        const afz_problem &p = plan.p;
        const unsigned left = plan.tasks - 1 - number;
        const unsigned group_tasks = plan.heads_together * plan.query_tiles;
        const unsigned first_head = left / group_tasks * plan.heads_together;
        const unsigned heads = min(plan.heads_together, p.b * p.hq - first_head);
        const unsigned rank = left % group_tasks, flat_head = first_head + rank % heads;
        entry = flat_head / p.hq;
        head = flat_head % p.hq;
        key_head = head / (p.hq / p.hkv);
        nq = p.q_lengths ? p.q_lengths[entry] : p.nq;
        nk = p.k_lengths ? p.k_lengths[entry] : p.nk;
        first_query = nq - int(plan.query_tiles - rank / heads) * queries;
    }

    AFZ_DEVICE bool has_queries() const {
        return first_query + queries > 0;
    }

    AFZ_DEVICE int packed_row(const int32_t *starts, int row) const {
        return row + (starts ? starts[entry] : 0);
    }

    AFZ_DEVICE float descale(const afz_tensor &t) const {
        return S::narrow ? ((const float *)t.data)[index_of(t, entry, key_head, 0)] : 1;
    }

    AFZ_DEVICE Task task() const {
        const afz_problem &p = plan.p;
        Task task;
        task.nk = nk;
        task.position = first_query + (p.top_left ? 0 : nk - nq);
        task.first_row = max(-first_query, 0);
        task.tiles = task.seen_by<S::keys>(plan.geometry, 0, queries);

        const float factor = plan.scale_log2 * descale(p.q_descale) * descale(p.k_descale);
        task.unit = fmaxf(fabsf(factor), FLT_MIN);
        task.sign = factor == 0 ? 0 : copysignf(1, factor);
        task.v_descale = descale(p.v_descale);

        const int row = packed_row(p.cu_seqlens_q, first_query);
        task.out = (uint16_t *)p.out.data + index_of(p.out, entry, head, row);
        task.lse = p.lse.data ? (float *)p.lse.data + index_of(p.lse, entry, head, row) : nullptr;
        return task;
    }
};

/* Blocks start with the task of their own number, and draw the rest. Each task ends with one draw,
 * so the last draw puts the ticket back to zero. */
AFZ_DEVICE unsigned next_task(const Plan &plan) {
    return gridDim.x + atomicInc(plan.ticket, plan.tasks - 1);
}

} // namespace afz::flash_wgmma

#endif
