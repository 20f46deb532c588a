/* Changes of layout, from odd offsets to addresses past 32 bits. */
#include "fuzz/aspects.h"

enum { MOST_FAR_ROWS = 24 };

static void change_layout(afz_layout *layout, afz_random *r) {
    switch (afz_random_between(r, 0, 6)) {
    case 0: layout->order = afz_random_between(r, 0, AFZ_ORDERS - 1); break;
    case 1: layout->order = afz_random_between(r, 0, AFZ_CHANNEL_LAST_ORDERS - 1); break;
    case 2: layout->order = AFZ_BSHD; break;
    case 3: layout->offset = AFZ_ONE_OF(r, 1, 1, 2, 3, 4, 8, 17); break;
    default: {
        const int64_t axis = AFZ_ONE_OF(r, 0, 0, 1, 1, 2, 2, 2, 3);
        layout->gap[axis] = axis == 3 ? 1 : AFZ_ONE_OF(r, 1, 3, 8, 8, 16, 64, 200);
    }
    }
}

void afz_mutate_strides(afz_case *c, afz_random *r) {
    afz_layout *layout = &c->layout[afz_random_between(r, AFZ_Q, AFZ_OUT)];
    if (afz_random_chance(r, 0.2))
        layout->repeat = AFZ_ONE_OF(r, 1, 2, 2, 3);
    else
        change_layout(layout, r);
    /* Callers often lay several tensors out alike, and as often do not. */
    const double kind = afz_random_unit(r);
    for (int role = AFZ_Q; role <= AFZ_OUT; role++) {
        if (kind < 0.25) c->layout[role] = *layout;
        if (kind > 0.6 && afz_random_chance(r, 0.5)) change_layout(&c->layout[role], r);
    }
    /* K and V mostly come from one cache, or are expanded together. */
    if (kind >= 0.25 && kind < 0.5) c->layout[AFZ_K] = c->layout[AFZ_V] = *layout;
    c->layout[AFZ_OUT].repeat = 0;
}

void afz_mutate_score_layout(afz_layout *layout, afz_random *r, bool strides) {
    const int64_t any = afz_random_between(r, 0, 15);
    *layout = (afz_layout){.repeat = AFZ_ONE_OF(r, 0, 0, 0, 1, 2, 3, 6, any)};
    if (strides) change_layout(layout, r);
}

/* An offset, in elements, just past what 31 or 32 bits hold, as elements or as bytes. */
static int64_t far_offset(afz_random *r) {
    const int64_t edge = 1LL << AFZ_ONE_OF(r, 30, 31, 31, 32, 32, 32);
    return edge + afz_random_between(r, edge / 16, edge / 2);
}

void afz_mutate_far(afz_case *c, afz_random *r) {
    int64_t role = AFZ_ONE_OF(r, AFZ_Q, AFZ_K, AFZ_K, AFZ_V, AFZ_OUT);
    if (c->mask && afz_random_chance(r, 0.4)) role = AFZ_MASK;
    if (c->bias && afz_random_chance(r, 0.3)) role = AFZ_BIAS;
    const bool keys = role == AFZ_K || role == AFZ_V;
    const int64_t axis = afz_random_between(r, c->packed || (keys && c->page), 2);
    const int64_t count = afz_random_between(r, 2, axis == 2 ? MOST_FAR_ROWS : 4);
    if (axis == 0) c->b = count;
    if (axis == 1) {
        c->hq = count * (keys ? afz_imax(c->hq / c->hkv, 1) : 1);
        c->hkv = count;
    }
    if (axis == 2) afz_case_set(c, keys ? AFZ_KEY(nk) : AFZ_KEY(nq), (double)count);
    if (axis == 2 && keys) c->spare = c->page = 0;
    /* The far axis goes outermost, so that the others do not multiply its pieces. */
    static const int64_t orders[] = {0, 1, 5};
    c->layout[role] = (afz_layout){.order = orders[axis]};
    c->layout[role].gap[axis] = afz_round_up(far_offset(r) / (count - 1), 256);
}

void afz_mutate_pool(afz_case *c, afz_random *r) {
    if (!c->page) c->page = AFZ_ONE_OF(r, 16, 64, 256);
    c->b = afz_imin(c->b, 3);
    for (int b = 0; b < c->nk.count; b++) c->nk.of[b] = afz_imin(c->nk.of[b], 4 * c->page - b % 2);
    c->pages = AFZ_PAGES_SHUFFLED;
    c->layout[AFZ_K] = c->layout[AFZ_V] = (afz_layout){.order = AFZ_ONE_OF(r, 0, AFZ_BSHD)};
    c->pool = afz_imin(2 * far_offset(r) / (c->page * c->hkv * afz_imin(c->d, c->dv)), INT32_MAX);
}
