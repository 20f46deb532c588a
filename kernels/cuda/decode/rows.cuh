/* The rows of a block. The query heads that share a key head share its tiles: of a group of g
 * heads, row r is query r / g of head r % g. */
#ifndef AFZ_KERNELS_CUDA_DECODE_ROWS_CUH
#define AFZ_KERNELS_CUDA_DECODE_ROWS_CUH

#include "kernels/cuda/common/scoring.cuh"
#include "kernels/cuda/common/work.cuh"

namespace afz::decode {

struct Plan : Scoring {
    int group;     /* query heads for each key head */
    int row_tiles; /* of one key head of the longest entry */

    static const char *decline(const afz_problem &p, int rows) {
        const double all_rows = double(p.b) * (double(p.nq) * (p.hq / p.hkv) + rows);
        return all_rows > Geometry::unbounded ? "more than 2^30 rows for a key head"
                                              : Geometry::decline(p);
    }

    static Plan of(const afz_problem &p, int rows) {
        const int group = p.hq / p.hkv;
        const Scoring scoring = Scoring::of(p, Scoring::must_form(p) || p.k_descale.data);
        return {scoring, group, int(tiles_in(int64_t(p.nq) * group, rows))};
    }
};

struct KeyRange {
    int begin, end;
};

struct RowTile {
    Work work; /* its head is the group's first */
    int group, first_row;
    int rows; /* that exist; 0 or less past the entry's last query */

    AFZ_DEVICE RowTile(const Plan &plan, int entry, int key_head, int index, int most_rows)
        : group(plan.group), first_row(index * most_rows) {
        const afz_problem &p = plan.p;
        const int nq = p.q_lengths ? p.q_lengths[entry] : p.nq;
        const int nk = p.k_lengths ? p.k_lengths[entry] : p.nk;
        work = {entry, key_head * group, key_head, 0, 0, nq, nk, p.top_left ? 0 : nk - nq};
        rows = min(most_rows, nq * group - first_row);
    }

    /* A row past the end stands for the last one. */
    AFZ_DEVICE Work work_of(int row) const {
        const unsigned packed = first_row + min(row, rows - 1);
        Work one = work;
        one.head += packed % group;
        one.first_query = packed / group;
        return one;
    }

    /* The index of a row in q, out or lse. */
    AFZ_DEVICE int64_t index(const afz_problem &p, const afz_tensor &t, int row) const {
        const Work one = work_of(row);
        return one.query_index(p, t, one.first_query);
    }

    AFZ_DEVICE KeyRange keys_of(const Plan &plan, int row) const {
        const Span span = plan.geometry.band(work_of(row).first_query + work.diagonal, work.nk);
        return {span.begin, span.end};
    }

    /* The keys that some row sees. */
    AFZ_DEVICE KeyRange keys(const Plan &plan) const {
        const int begin = keys_of(plan, 0).begin;
        return {begin, max(begin, keys_of(plan, rows - 1).end)};
    }

    AFZ_DEVICE float descale(const afz_tensor &t) const {
        return ((const float *)t.data)[index_of(t, work.entry, work.key_head, 0)];
    }
};

} // namespace afz::decode

#endif
