#include "core/families.h"

int64_t afz_case_shared_keys(const afz_case *c) {
    if (!c->page || c->pages != AFZ_PAGES_SHARED || c->b == 1) return 0;
    return afz_lengths_min(&c->nk) / c->page * c->page;
}

/* The output's elements, over the most that depend on one column of V's signs. */
static int64_t independent_columns(const afz_recipe *r, const afz_case *c) {
    int64_t rows = 0;
    for (int64_t b = 0; b < c->b; b++) rows += r->q_lengths[b];
    const int64_t entries =
        r->shared_keys || (r->repeat[AFZ_V] & 1) ? 1 : afz_imax(rows / r->nq, 1);
    return entries * (r->repeat[AFZ_V] & 2 ? 1 : c->hkv) * c->dv;
}

/* A family treats all rows of a tensor alike in these respects, so one row of each tells. */
static afz_facts facts_of(const afz_recipe *r, const afz_case *c) {
    afz_facts facts = {0};
    afz_recipe probe = *r;
    probe.q_lengths = &r->nq;
    probe.k_lengths = &r->nk;
    const afz_line q = afz_line_make(&probe, AFZ_Q, 0, 0, 0);
    const afz_line v = afz_line_make(&probe, AFZ_V, 0, 0, 0);
    if (v.base <= AFZ_BASE_SIGN && v.shift == 0) facts.fair_columns = independent_columns(r, c);
    if (q.base == AFZ_BASE_WHOLE) facts.integer_bound = q.bound;
    if (r->family == AFZ_VALUES_needles) facts.v_nonzero = 1;
    if (r->family == AFZ_VALUES_count) facts.v_nonzero = afz_ceil_div(r->nk, r->dv);
    if (r->family == AFZ_VALUES_bands) facts.v_nonzero = afz_band_keys(r, r->nk);
    if (r->shared_keys) facts.v_nonzero *= 2; /* the first entry's, and its own */
    if (r->family == AFZ_VALUES_silent) facts.q_silent = AFZ_ODD_SILENT;
    if (r->family == AFZ_VALUES_count || r->family == AFZ_VALUES_bands)
        facts.q_silent = AFZ_ALL_SILENT;
    facts.fair_dout = c->dout <= AFZ_DOUT_CHANNEL;
    return facts;
}

void afz_recipe_make(afz_recipe *recipe, afz_facts *facts, const afz_case *c,
                     const afz_problem *problem) {
    *recipe = (afz_recipe){
        .seed = (uint64_t)c->seed,
        .family = (int32_t)c->values,
        .strength = (int32_t)c->strength,
        .position = (int32_t)c->position,
        .dout = (int32_t)c->dout,
        .hq = problem->hq,
        .hkv = problem->hkv,
        .nq = problem->nq,
        .nk = problem->nk,
        .d = problem->d,
        .dv = problem->dv,
        .shared_keys = (int32_t)afz_case_shared_keys(c),
        .scale = problem->scale,
        .geometry = afz_case_geometry(c),
        .mask = (int32_t)c->mask,
        .mask_empty = (int32_t)c->mask_empty,
        .bias = (int32_t)c->bias,
        .density = (int32_t)c->density,
        .block = (int32_t)c->block,
        .q_lengths = problem->host_q_lengths,
        .k_lengths = problem->host_k_lengths,
    };
    for (int role = 0; role < AFZ_ROLES; role++) {
        const afz_tensor *t = afz_problem_tensor(problem, role);
        recipe->dtype[role] = (int32_t)t->dtype;
        recipe->top[role] = t->dtype == AFZ_BOOL ? 1 : (float)afz_formats[t->dtype].max;
        recipe->repeat[role] = role < AFZ_LAID_OUT
                                   ? (int32_t)c->layout[role].repeat
                                   : (t->stride[0] ? 0 : 1) + (t->stride[1] ? 0 : 2);
    }
    *facts = facts_of(recipe, c);
}
