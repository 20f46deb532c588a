#include "runner/layout.h"

#include "core/generate.h"
#include "core/keys.h"

#define SCATTERING_GAP (1 << 20) /* elements; a gap this wide is left unmapped */
#define MAX_SPANNED_BYTES 0x1p40

static int64_t total_length(const afz_lengths *lengths, int64_t b) {
    int64_t total = 0;
    for (int i = 0; i < lengths->count; i++) total += lengths->of[i];
    return total * (b / lengths->count);
}

static void count_pages(afz_plan *plan, const afz_case *c) {
    for (int i = 0; i < c->nk.count; i++) plan->used_pages += afz_ceil_div(c->nk.of[i], c->page);
    plan->used_pages *= c->b / c->nk.count;
    plan->used_pages -= (c->b - 1) * (afz_case_shared_keys(c) / c->page);
    plan->pages = plan->used_pages + plan->used_pages / 8 + 1;
    plan->pool = afz_imax(plan->pages, c->pool);
}

int64_t afz_plan_page(const afz_plan *plan, int64_t index) {
    return plan->pages == 1 ? 0 : index * (plan->pool - 1) / (plan->pages - 1);
}

bool afz_role_is_packed(const afz_case *c, int role) {
    return c->packed && afz_role_has_lengths(role) && !(c->page && afz_role_has_keys(role));
}

static void shape_tensor(afz_placement *p, const afz_plan *plan, const afz_case *c, int role) {
    int64_t *shape = p->tensor.shape;
    const bool keys = afz_role_has_keys(role);
    if (keys) shape[2] += c->spare;
    if (role == AFZ_MASK || afz_role_primal(role) == AFZ_BIAS) shape[3] += c->spare;
    p->paged = keys && c->page && role <= AFZ_V;
    if (p->paged) {
        shape[0] = plan->pool;
        shape[2] = c->page;
    } else if (afz_role_is_packed(c, role)) {
        shape[0] = 1;
        shape[2] = total_length(keys ? &c->nk : &c->nq, c->b);
    }
}

static afz_layout layout_of(const afz_case *c, const afz_placement *p, int role) {
    afz_layout layout = {0};
    const int primal = afz_role_primal(role);
    if (primal < AFZ_LAID_OUT) layout = c->layout[primal];
    if (role == AFZ_GRAD_OUT) layout.order = c->dout_order;
    if (role != primal && primal <= AFZ_V) layout.repeat = 0;
    for (int axis = 0; primal > AFZ_LSE && axis < 2; axis++)
        layout.repeat |= p->tensor.stride[axis] ? 0 : 1 << axis;
    if (afz_role_is_packed(c, role)) layout.repeat |= 1;
    return layout;
}

static int64_t indices_of(const afz_plan *plan, const afz_placement *p, int axis) {
    return p->tensor.stride[axis] == 0 ? 1 : p->paged && axis == 0 ? plan->pages : p->shape[axis];
}

static bool set_strides(afz_placement *p, const afz_plan *plan, const afz_layout *layout) {
    static const char axes[] = "bhsd";
    const int size = afz_dtype_size((int)p->tensor.dtype);
    int64_t inner = 1;
    for (int place = 3; place >= 0; place--) {
        const int axis = (int)(strchr(axes, afz_order_names[layout->order][place]) - axes);
        p->order[place] = axis;
        p->tensor.stride[axis] = layout->repeat >> axis & 1 ? 0 : inner + layout->gap[axis];
        if (p->tensor.stride[axis] == 0) continue;
        if ((double)p->tensor.stride[axis] * (double)p->shape[axis] * size > MAX_SPANNED_BYTES)
            return false;
        inner = p->tensor.stride[axis] * p->shape[axis];
        const bool scattered = layout->gap[axis] >= SCATTERING_GAP ||
                               (p->paged && axis == 0 && plan->pool > plan->pages);
        if (scattered && !p->scattered_axes) p->scattered_axes = place + 1;
    }
    p->offset = layout->offset * size;
    p->stretches = 1;
    p->stretch_bytes = size;
    for (int place = 0; place < 4; place++) {
        const int axis = p->order[place];
        if (place < p->scattered_axes)
            p->stretches *= indices_of(plan, p, axis);
        else
            p->stretch_bytes += (p->shape[axis] - 1) * p->tensor.stride[axis] * size;
    }
    return true;
}

afz_stretch afz_plan_stretch(const afz_plan *plan, int role, int64_t index) {
    const afz_placement *p = &plan->of[role];
    int64_t from = p->offset;
    for (int place = p->scattered_axes - 1; place >= 0; place--) {
        const int axis = p->order[place];
        const int64_t at = index % indices_of(plan, p, axis);
        index /= indices_of(plan, p, axis);
        from += (p->paged && axis == 0 ? afz_plan_page(plan, at) : at) * p->tensor.stride[axis] *
                afz_dtype_size((int)p->tensor.dtype);
    }
    return (afz_stretch){from, from + p->stretch_bytes};
}

/* K and V are more heads of Q's buffer. */
static void interleave(afz_placement *p, const afz_placement *q, int64_t first_head) {
    p->owner = AFZ_Q;
    memcpy(p->tensor.stride, q->tensor.stride, sizeof p->tensor.stride);
    p->offset = q->offset + first_head * q->tensor.stride[1] * afz_dtype_size((int)q->tensor.dtype);
}

bool afz_plan_make(afz_plan *plan, const afz_case *c, const afz_problem *logical,
                   afz_error *error) {
    *plan = (afz_plan){0};
    if (c->page) count_pages(plan, c);
    /* Both kinds of page table, on the host, in the harness's memory and in the kernel's. */
    if (c->page) plan->bytes = 24 * (double)c->b * (double)afz_ceil_div(logical->nk, c->page);
    for (int role = 0; role < AFZ_ROLES; role++) {
        afz_placement *p = &plan->of[role];
        p->tensor = *afz_problem_tensor(logical, role);
        p->owner = role;
        if (!p->tensor.shape[0]) continue;
        shape_tensor(p, plan, c, role);
        if (c->qkv && (role == AFZ_K || role == AFZ_V)) {
            interleave(p, &plan->of[AFZ_Q], c->hq + (role == AFZ_V ? c->hkv : 0));
            continue;
        }
        for (int axis = 0; axis < 4; axis++) p->shape[axis] = afz_imax(p->tensor.shape[axis], 1);
        if (c->qkv && role == AFZ_Q) p->shape[1] += 2 * c->hkv;
        const afz_layout layout = layout_of(c, p, role);
        if (!set_strides(p, plan, &layout))
            return afz_fail(error, "the addresses of %s overflow the limit of 2^40 bytes",
                            afz_role_names[role]);
        if (p->stretches > AFZ_MAX_STRETCHES)
            return afz_fail(error, "huge gaps or a pool cut %s into more than %d pieces",
                            afz_role_names[role], AFZ_MAX_STRETCHES);
        plan->bytes += (double)p->stretches * (double)p->stretch_bytes;
    }
    return true;
}
