/* Where a case's layout keys put each element: strides, pages, and the memory that is used. */
#ifndef AFZ_RUNNER_LAYOUT_H
#define AFZ_RUNNER_LAYOUT_H

#include "runner/slot.h"

enum { AFZ_MAX_STRETCHES = 4096 };

typedef struct afz_placement {
    afz_tensor tensor; /* as the kernel sees it, with no address yet; shape[0] is 0 if absent */
    int owner;         /* the role whose buffer holds it: its own, or Q under qkv=1 */
    int64_t offset;    /* bytes from that buffer's aligned start */

    /* The buffer, for an owner. With huge gaps or a huge pool it is many stretches. */
    int64_t shape[4];
    int order[4];       /* axes, outermost first */
    int scattered_axes; /* how many of those are gone through index by index */
    bool paged;
    int64_t stretches, stretch_bytes;
} afz_placement;

typedef struct afz_plan {
    afz_placement of[AFZ_ROLES];
    int64_t used_pages, pages, pool; /* `pages` counts a few free ones, and is spread over `pool` */
    double bytes;                    /* of the placed tensors, without what is never mapped */
} afz_plan;

/* `logical` is the case's problem. Fails if a stated limit on addresses is passed. */
bool afz_plan_make(afz_plan *plan, const afz_case *c, const afz_problem *logical, afz_error *error);

static inline bool afz_role_has_lengths(int role) {
    return afz_role_primal(role) <= AFZ_OUT || role == AFZ_LSE;
}

bool afz_role_is_packed(const afz_case *c, int role);

/* The number in the pool of page `index` of plan->pages. */
int64_t afz_plan_page(const afz_plan *plan, int64_t index);

/* Stretch `index` of an owner's buffer. They come in order. */
afz_stretch afz_plan_stretch(const afz_plan *plan, int role, int64_t index);

#endif
