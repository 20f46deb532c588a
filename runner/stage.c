#include "runner/stage.h"

#include <stdlib.h>

#include "core/generate.h"

enum { MARGIN_BYTES = 4096, LEAST_ALIGNMENT = 64, WORKSPACE_ALIGNMENT = 256 };

/* 14.6 in f16 and 1.3e7 in bf16: finite even in a product, for a kernel that declares tail=finite.
 */
enum { MILD_POISON = 0x4B };

_Static_assert(AFZ_PIECES <= (int)AFZ_TAGS, "a total for each piece");
_Static_assert(AFZ_ROLES *AFZ_MAX_STRETCHES + AFZ_PIECES + 2 <= AFZ_MAX_SPANS, "room for spans");

const char *afz_piece_name(int piece) {
    static const char *const others[] = {"q_lengths",    "k_lengths",  "cu_seqlens_q",
                                         "cu_seqlens_k", "page_table", "page_indptr",
                                         "page_indices", "workspace"};
    return piece < AFZ_ROLES ? afz_role_names[piece] : others[piece - AFZ_ROLES];
}

static int64_t table_words(const afz_stage *stage, afz_table table) {
    return stage->tables.first[table + 1] - stage->tables.first[table];
}

static const int32_t *own_table(const afz_stage *stage, afz_table table) {
    const int32_t *words = (const int32_t *)stage->table_slot.base;
    return table_words(stage, table) ? words + stage->tables.first[table] : NULL;
}

bool afz_stage_open(afz_stage *stage, const afz_case *c, afz_problem *logical, afz_error *error) {
    stage->c = c;
    stage->logical = logical;
    if (!afz_plan_make(&stage->plan, c, logical, error) ||
        !afz_tables_make(&stage->tables, c, &stage->plan, error))
        return false;
    int64_t spans = AFZ_PIECES + 2;
    for (int role = 0; role < AFZ_ROLES; role++) spans += stage->plan.of[role].stretches;
    stage->spans = malloc(sizeof *stage->spans * (size_t)spans);
    if (!stage->spans) return afz_fail(error, "out of memory");
    const int64_t bytes = stage->tables.first[AFZ_TABLES] * (int64_t)sizeof(int32_t);
    if (!afz_slot_fit(&stage->table_slot, stage->backend, bytes, error)) return false;
    stage->backend->copy(stage->table_slot.base, stage->tables.words, bytes);
    logical->q_lengths = own_table(stage, AFZ_Q_LENGTHS);
    logical->k_lengths = own_table(stage, AFZ_K_LENGTHS);
    logical->host_q_lengths = stage->tables.words + stage->tables.first[AFZ_Q_LENGTHS];
    logical->host_k_lengths = stage->tables.words + stage->tables.first[AFZ_K_LENGTHS];
    return true;
}

static bool is_given(const afz_stage *stage, afz_table table) {
    const uint32_t varied = AFZ_LENGTHS | AFZ_QUERY_LENGTHS | AFZ_PACKED | AFZ_PAGED;
    if (table <= AFZ_K_LENGTHS) return stage->subject->domain.features & varied;
    if (table >= AFZ_PAGE_TABLE && (table == AFZ_PAGE_TABLE) == stage->c->csr) return false;
    return table_words(stage, table);
}

static int poison_of(const afz_stage *stage, int piece) {
    if (piece < AFZ_ROLES && !afz_role_is_input(piece)) return stage->setting.out_poison;
    const bool cache = piece == AFZ_K || piece == AFZ_V || piece == AFZ_BIAS;
    const bool mild = cache && stage->subject->conventions.finite_tail && stage->setting.poison;
    return mild ? MILD_POISON : stage->setting.poison;
}

/* Watches `used`, counted from the slot's base, with margins as far as `mapped` reaches. */
static void watch(afz_stage *stage, int piece, const afz_slot *slot, afz_stretch used,
                  afz_stretch mapped) {
    const int64_t from = afz_imax(used.from - MARGIN_BYTES, mapped.from) / 16 * 16;
    const int64_t to = afz_round_up(afz_imin(used.to + MARGIN_BYTES, mapped.to), 16);
    afz_span *next = &stage->spans[stage->span_count];
    if (stage->span_count && next[-1].tag == piece &&
        next[-1].at + next[-1].bytes >= slot->base + from) {
        next[-1].bytes = slot->base + to - next[-1].at;
    } else {
        *next = (afz_span){slot->base + from, to - from, poison_of(stage, piece), piece};
        stage->span_count++;
    }
}

static bool place_whole(afz_stage *stage, int piece, int64_t bytes, afz_error *error) {
    afz_piece *p = &stage->pieces[piece];
    const int64_t room =
        afz_round_up(bytes, afz_imax(stage->subject->domain.alignment, LEAST_ALIGNMENT));
    if (!afz_slot_fit(&p->slot, stage->backend, room, error)) return false;
    const int64_t from = stage->setting.at_start ? 0 : p->slot.capacity - room;
    p->start = p->slot.base + from;
    p->bytes = bytes;
    watch(stage, piece, &p->slot, (afz_stretch){from, from + bytes}, p->slot.mapped[0]);
    return true;
}

static bool place_scattered(afz_stage *stage, int role, afz_error *error) {
    afz_piece *p = &stage->pieces[role];
    const int count = (int)stage->plan.of[role].stretches;
    afz_stretch stretches[AFZ_MAX_STRETCHES] = {{0}};
    for (int i = 0; i < count; i++) stretches[i] = afz_plan_stretch(&stage->plan, role, i);
    if (!p->start && !afz_slot_scatter(&p->far, stage->backend, stretches, count, error))
        return false;
    p->start = p->far.base;
    const afz_stretch *mapped = p->far.mapped;
    for (int i = 0; i < count; i++) {
        while (mapped->to < stretches[i].to) mapped++;
        watch(stage, role, &p->far, stretches[i], *mapped);
    }
    return true;
}

bool afz_stage_place(afz_stage *stage, const afz_setting *setting, afz_error *error) {
    stage->setting = *setting;
    stage->span_count = 0;
    for (int role = 0; role < AFZ_ROLES; role++) {
        const afz_placement *p = &stage->plan.of[role];
        if (p->stretches > 1 && !place_scattered(stage, role, error)) return false;
        if (p->stretches == 1 && !place_whole(stage, role, p->offset + p->stretch_bytes, error))
            return false;
    }
    for (int table = 0; table < AFZ_TABLES; table++)
        if (is_given(stage, table) &&
            !place_whole(stage, AFZ_ROLES + table, 4 * table_words(stage, table), error))
            return false;
    return true;
}

bool afz_stage_place_workspace(afz_stage *stage, int64_t bytes, afz_error *error) {
    afz_piece *p = &stage->pieces[AFZ_WORKSPACE];
    if (bytes == 0) return true;
    const int64_t room = afz_round_up(bytes, WORKSPACE_ALIGNMENT);
    if (!afz_slot_fit(&p->slot, stage->backend, room + MARGIN_BYTES, error)) return false;
    p->start = p->slot.base + p->slot.capacity - room;
    p->bytes = bytes;
    const int64_t used = afz_round_up(bytes, 4);
    const int poison = stage->setting.out_poison;
    afz_span *margins = &stage->spans[stage->span_count];
    margins[0] = (afz_span){p->start - MARGIN_BYTES, MARGIN_BYTES, poison, AFZ_WORKSPACE};
    margins[1] = (afz_span){p->start + used, room - used, poison, AFZ_WORKSPACE};
    stage->span_count += 2;
    return true;
}

static char *address_of(const afz_stage *stage, char *const starts[AFZ_PIECES], int role) {
    const afz_placement *p = &stage->plan.of[role];
    return p->tensor.shape[0] ? starts[p->owner] + p->offset : NULL;
}

void afz_stage_problem(afz_problem *problem, const afz_stage *stage,
                       char *const starts[AFZ_PIECES]) {
    *problem = *stage->logical;
    problem->nk += (int32_t)stage->c->spare;
    if (problem->window_left >= 0)
        problem->window_left += stage->subject->conventions.exclusive_window;
    for (int role = 0; role < AFZ_ROLES; role++) {
        afz_tensor *t = afz_problem_tensor(problem, role);
        *t = stage->plan.of[role].tensor;
        t->data = address_of(stage, starts, role);
    }
    const int32_t **tables[AFZ_TABLES] = {
        &problem->q_lengths,  &problem->k_lengths,   &problem->cu_seqlens_q, &problem->cu_seqlens_k,
        &problem->page_table, &problem->page_indptr, &problem->page_indices};
    for (int table = 0; table < AFZ_TABLES; table++)
        *tables[table] = (const int32_t *)starts[AFZ_ROLES + table];
    problem->page_size = (int32_t)stage->c->page;
    problem->page_table_stride = (int32_t)stage->tables.page_table_stride;
    problem->workspace = starts[AFZ_WORKSPACE];
    problem->workspace_size = (size_t)stage->pieces[AFZ_WORKSPACE].bytes;
}

static afz_move move_of(const afz_stage *stage, int role) {
    const afz_placement *p = &stage->plan.of[role];
    const afz_tensor *logical = afz_problem_tensor(stage->logical, role);
    afz_move m = {.logical = logical->data,
                  .placed = stage->pieces[p->owner].start + p->offset,
                  .size = afz_dtype_size((int)logical->dtype)};
    if (afz_role_has_lengths(role)) {
        const bool keys = afz_role_has_keys(role);
        m.lengths = own_table(stage, keys ? AFZ_K_LENGTHS : AFZ_Q_LENGTHS);
        if (afz_role_is_packed(stage->c, role))
            m.starts = own_table(stage, keys ? AFZ_K_STARTS : AFZ_Q_STARTS);
        m.table = p->paged ? own_table(stage, AFZ_PAGE_TABLE) : NULL;
        m.page_size = (int32_t)stage->c->page;
        m.table_stride = (int32_t)stage->tables.page_table_stride;
    }
    for (int axis = 0; axis < 4; axis++) {
        const bool repeats = p->tensor.stride[axis] == 0 && !(axis == 0 && m.starts);
        m.count[axis] = repeats ? 1 : (int32_t)logical->shape[axis];
        m.logical_stride[axis] = logical->stride[axis];
        m.placed_stride[axis] = p->tensor.stride[axis];
    }
    if (role == AFZ_GRAD_K || role == AFZ_GRAD_V) m.count[2] += (int32_t)stage->c->spare;
    return m;
}

void afz_stage_fill(afz_stage *stage, int workspace_poison) {
    const afz_piece *workspace = &stage->pieces[AFZ_WORKSPACE];
    const bool with_workspace = workspace->start && workspace_poison >= 0;
    if (with_workspace)
        stage->spans[stage->span_count] = (afz_span){
            workspace->start, afz_round_up(workspace->bytes, 4), workspace_poison, AFZ_WORKSPACE};
    afz_move moves[AFZ_MAX_MOVES];
    int count = 0;
    for (int role = 0; role < AFZ_ROLES; role++)
        if (stage->plan.of[role].tensor.shape[0] && afz_role_is_input(role))
            moves[count++] = move_of(stage, role);
    for (int table = 0; table < AFZ_TABLES; table++)
        if (is_given(stage, table))
            moves[count++] = (afz_move){.logical = (char *)own_table(stage, table),
                                        .placed = stage->pieces[AFZ_ROLES + table].start,
                                        .size = sizeof(int32_t),
                                        .count = {1, 1, 1, (int32_t)table_words(stage, table)},
                                        .logical_stride[3] = 1,
                                        .placed_stride[3] = 1};
    stage->backend->fill(&(afz_chores){.spans = stage->spans,
                                       .moves = moves,
                                       .span_count = stage->span_count + with_workspace,
                                       .move_count = count,
                                       .watched = stage->span_count,
                                       .poison = stage->setting.poison});
}

/* The bias's gradient for spare keys may be written, and is not kept. */
static afz_move spare_columns(const afz_stage *stage) {
    afz_move m = move_of(stage, AFZ_GRAD_BIAS);
    m.logical = NULL;
    m.placed += m.count[3] * m.placed_stride[3] * m.size;
    m.count[3] = (int32_t)stage->c->spare;
    return m;
}

void afz_stage_collect(const afz_stage *stage, bool watched, int entry) {
    afz_move moves[AFZ_MAX_MOVES];
    int count = 0;
    for (int role = 0; role < AFZ_ROLES; role++)
        if (!afz_role_is_input(role) && stage->plan.of[role].tensor.shape[0])
            moves[count++] = move_of(stage, role);
    if (stage->c->spare && stage->plan.of[AFZ_GRAD_BIAS].tensor.stride[3])
        moves[count++] = spare_columns(stage);
    const afz_chores chores = {.spans = stage->spans,
                               .moves = moves,
                               .span_count = stage->span_count,
                               .move_count = count,
                               .watched = watched ? stage->span_count : 0,
                               .poison = stage->setting.out_poison};
    stage->backend->collect(&chores, entry);
}

void afz_stage_close(afz_stage *stage) {
    for (afz_piece *p = stage->pieces; p < stage->pieces + AFZ_PIECES; p++) {
        afz_slot_trim(&p->slot, stage->backend);
        afz_slot_trim(&p->far, stage->backend);
        p->start = NULL;
        p->bytes = 0;
    }
    free(stage->tables.words);
    free(stage->spans);
    stage->tables.words = NULL;
    stage->spans = NULL;
}

void afz_stage_free(afz_stage *stage) {
    for (int piece = 0; piece < AFZ_PIECES; piece++) {
        afz_slot_free(&stage->pieces[piece].slot, stage->backend);
        afz_slot_free(&stage->pieces[piece].far, stage->backend);
    }
    afz_slot_free(&stage->table_slot, stage->backend);
}
