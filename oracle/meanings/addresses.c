/* Meanings in which the inputs are read from other places. */
#include "oracle/meanings/meaning.h"

/* clang-format off */
#define TENSORS AFZ_NAMES("K is", "V is", "K and V are", "Q is", "the mask is", "the bias is")
#define TENSORS_AND_SCALARS                                                                        \
    AFZ_NAMES("K is", "V is", "K and V are", "Q is", "the mask is", "the bias is", "the sink is",  \
              "ALiBi's slope is", "Q's descale is", "K's descale is", "V's descale is",            \
              "the descales are")
static const uint32_t roles_named[] = {
    1 << AFZ_K, 1 << AFZ_V, 1 << AFZ_K | 1 << AFZ_V, 1 << AFZ_Q, 1 << AFZ_MASK, 1 << AFZ_BIAS,
    1 << AFZ_SINKS, 1 << AFZ_SLOPES, 1 << AFZ_Q_DESCALE, 1 << AFZ_K_DESCALE, 1 << AFZ_V_DESCALE,
    7 << AFZ_Q_DESCALE};
/* clang-format on */

/* Calls `change` for each input that x names, and says whether that moved any element. */
static int64_t each_named(afz_reading *r, void (*change)(afz_reading *, afz_tensor *, int role)) {
    bool moved = false;
    for (int role = 0; role < AFZ_ROLES; role++) {
        afz_tensor *t = afz_problem_tensor(&r->p, role);
        if (!(roles_named[(int)r->x] >> role & 1) || !t->data) continue;
        const afz_tensor old = *t;
        const int64_t old_start = afz_placed_row(&r->p, role, r->entry[role], r->head[role], 0);
        change(r, t, role);
        moved |= old_start != afz_placed_row(&r->p, role, r->entry[role], r->head[role], 0) ||
                 old.data != t->data || old.dtype != t->dtype || old.stride[2] != t->stride[2] ||
                 old.stride[3] != t->stride[3] ||
                 (r->p.page_size && (old.stride[0] != t->stride[0] || r->entry[role] != r->b));
    }
    return moved;
}

static void change_index(afz_reading *r, afz_tensor *t, int role) {
    const int64_t group = r->p.hq / r->p.hkv;
    const int64_t heads[] = {0, r->h % r->p.hkv, r->h / group, r->h / r->p.hkv, r->h % group, r->h};
    if (r->y < AFZ_COUNT(heads)) r->head[role] = heads[(int)r->y];
    if (r->y == AFZ_COUNT(heads)) r->entry[role] = 0;
    if (r->y > AFZ_COUNT(heads) && (role == AFZ_MASK || role == AFZ_BIAS)) t->stride[2] = 0;
}

static int64_t misindex(afz_reading *r) {
    return each_named(r, change_index);
}

static void choose_head(afz_reading *r, afz_tensor *t, int role) {
    r->head[role] = r->option % t->shape[1];
}

static int64_t any_head(afz_reading *r) {
    enum { MOST_HEADS = 128 };
    const int role = __builtin_ctz(roles_named[(int)r->x]);
    const afz_tensor *t = afz_problem_tensor(&r->p, role);
    each_named(r, choose_head);
    return t->data && t->shape[1] > 1 ? afz_imin(t->shape[1], MOST_HEADS) : 0;
}

static void change_strides(afz_reading *r, afz_tensor *t, int role) {
    (void)role;
    const afz_problem *given = &r->exhibit->placed;
    const afz_tensor *others[] = {&given->q, &given->k, &given->v};
    int64_t *stride = t->stride;
    const int64_t *shape = t->shape;
    const int way = (int)r->y;
    if (way == 0 || way == 4) stride[3] = 1;
    if (way == 1 || way == 4) stride[2] = shape[3] * stride[3];
    if (way == 2 || way == 4) stride[1] = shape[2] * stride[2];
    if (way == 3 || way == 4) stride[0] = shape[1] * stride[1];
    if (way == 5) {
        const int64_t bshd[] = {shape[1] * shape[2] * shape[3], shape[3], shape[1] * shape[3], 1};
        memcpy(stride, bshd, sizeof bshd);
    }
    if (way >= 6 && way < 9) stride[2] = others[way - 6]->stride[2];
    if (way >= 9 && way < 12) memcpy(stride, others[way - 9]->stride, sizeof t->stride);
    if (way == 12) {
        const int64_t by_row = stride[2];
        stride[2] = stride[3];
        stride[3] = by_row;
    }
}

static int64_t misstride(afz_reading *r) {
    return each_named(r, change_strides);
}

static int64_t earlier_strides(afz_reading *r) {
    for (int role = AFZ_Q; r->exhibit->earlier && role <= AFZ_V; role++)
        memcpy(afz_problem_tensor(&r->p, role)->stride,
               afz_problem_tensor(r->exhibit->earlier, role)->stride, sizeof r->p.q.stride);
    return 1;
}

static void round_address(afz_reading *r, afz_tensor *t, int role) {
    t->data = (char *)t->data - ((char *)t->data - r->exhibit->buffers[role].at) % (int)r->y;
}

static int64_t misalign(afz_reading *r) {
    return each_named(r, round_address);
}

static void change_format(afz_reading *r, afz_tensor *t, int role) {
    const int64_t dtype = r->y == 0 ? r->p.q.dtype : (int64_t)r->y - 1;
    if (role != AFZ_MASK && afz_dtype_size((int)dtype) == afz_dtype_size((int)t->dtype))
        t->dtype = dtype;
}

static int64_t misformat(afz_reading *r) {
    return each_named(r, change_format);
}

static int64_t wrap_offsets(afz_reading *r) {
    for (int role = 0; role < AFZ_ROLES; role++)
        if (r->exhibit->buffers[role].bytes > UINT32_MAX)
            r->wrapped |= roles_named[(int)r->x] & 1U << role;
    return 1;
}

static int64_t swap_starts(afz_reading *r) {
    if (r->x == 0) r->p.cu_seqlens_k = r->p.cu_seqlens_q;
    if (r->x == 1) r->p.cu_seqlens_q = r->p.cu_seqlens_k;
    return 1;
}

static int64_t look_up_rarely(afz_reading *r) {
    r->lookup_keys = (int64_t)r->x;
    return r->p.page_size % r->lookup_keys != 0;
}

static int64_t ignore_table(afz_reading *r) {
    r->first_page = r->x == 0 ? r->b * r->p.page_table_stride : 0;
    return r->p.page_size > 0;
}

/* A wrong row's options are each of its pages, read from each page of the pool. Among too many,
 * none is looked for. */
static int64_t stale_page(afz_reading *r) {
    enum { MOST_OPTIONS = 1 << 12 };
    if (!r->p.page_size || !afz_exhibit_is_wrong(r->exhibit, r->row)) return 0;
    const int64_t pool = r->p.k.shape[0], pages = afz_ceil_div(r->nk, r->p.page_size);
    r->stale_page = pages - 1 - r->option / pool;
    r->instead = r->option % pool;
    if (pages * pool <= MOST_OPTIONS) return pages * pool;
    r->fate = AFZ_ANYTHING;
    return 1;
}

/* clang-format off */
const afz_meaning_kind afz_meanings_of_addresses[] = {
    {"wrong_index", "X read from Y", .read = misindex, {TENSORS_AND_SCALARS},
     {AFZ_NAMES("the first head", "head h % hkv", "the key head, h / (hq / hkv)", "head h / hkv",
                "head h % (hq / hkv)", "the query's own head, h", "the first batch entry",
                "the first query's row")}},
    {"stale_strides", "the strides are those of an earlier call", .read = earlier_strides,
     .remembers = true},
    {"wrong_strides", "X read Y", .read = misstride, {TENSORS},
     {AFZ_NAMES("as if channels were contiguous", "as if rows followed each other",
                "as if heads followed each other", "as if batch entries followed each other",
                "as if contiguous", "as if laid out bshd", "with Q's row stride",
                "with K's row stride", "with V's row stride", "with Q's strides",
                "with K's strides", "with V's strides", "transposed")}},
    {"misaligned", "X read from an address that is rounded down to Y", .read = misalign, {TENSORS},
     {AFZ_NUMBERS(4, 8, 16, 32, 64), .unit = "byte"}},
    {"wrong_format", "X read as Y", .read = misformat, {TENSORS},
     {AFZ_NAMES("Q's format", "f32", "f16", "bf16", "e4m3", "e5m2")}},
    {"offsets_wrap", "X read with byte offsets that wrap at 32 bits", .read = wrap_offsets, {TENSORS}},
    {"packed_starts", "packed X", .read = swap_starts,
     {AFZ_NAMES("keys are found by the queries' offsets", "queries are found by the keys' offsets")}},
    {"page_straddled", "the page table is read only once in X", .read = look_up_rarely, {AFZ_TILES}},
    {"table_ignored", "the page table is ignored, and X", .read = ignore_table,
     {AFZ_NAMES("the pool is read in order", "every entry reads the pool from its start")}},
    {"wrong_head", "X read from another head", .read = any_head, {TENSORS_AND_SCALARS},
     .freedom = AFZ_BY_ROW},
    {"stale_page", "one of a row's pages is stale: another page of the pool is read in its place",
     .read = stale_page, .freedom = AFZ_BY_ROW},
    {.name = NULL},
};
/* clang-format on */
