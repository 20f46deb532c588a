/* The float64 tier's gradients on the CPU. Each sweep makes its patches' products again, so that a
 * unit of work owns the elements that it sums. */
#include "oracle/arena.h"
#include "oracle/backward/plan.h"
#include "oracle/cpu/block.h"

enum { SIDE = AFZ_TILE, AREA = SIDE * SIDE, THREADED_WORK = 1 << 18 };

/* One of the two products that make a pair: Q by K, or dO by V. */
typedef struct factors {
    afz_role left_role, right_role;
    const afz_terms *terms;
    int channels, stride;
    double *left, *left_size, *right, *right_size;
    double *value, *mass; /* [query][key] */
} factors;

/* A gradient's sums for the unit's rows. */
typedef struct total {
    int gradient, channels, stride;
    afz_grad_lane lane;
    afz_columns shares; /* [the gradient's row][the operand's row] */
    afz_columns sums;   /* [the gradient's row][channel] */
} total;

typedef struct work {
    const afz_grad_plan *plan;
    const afz_loops *loops;
    factors of[2];
    total totals[2];
    int total_count;
    float *loaded;
    afz_columns operand;
} work;

static void take_columns(afz_columns *columns, afz_arena *arena, size_t count) {
    AFZ_TAKE(arena, columns->value, count);
    AFZ_TAKE(arena, columns->worst, count);
    AFZ_TAKE(arena, columns->square, count);
}

static size_t lay_out(work *w, const afz_grad_plan *plan, afz_arena arena) {
    const afz_problem *p = &plan->problem;
    const size_t tile = SIDE * afz_round_up(afz_imax(p->d, p->dv), AFZ_STRIP);
    *w = (work){.plan = plan, .loops = afz_loops_available(0)};
    w->of[0] = (factors){AFZ_Q, AFZ_K, &plan->terms.forward, .channels = p->d};
    w->of[1] = (factors){AFZ_GRAD_OUT, AFZ_V, &plan->terms.dp, .channels = p->dv};
    for (int n = 0; n < 2; n++) {
        factors *f = &w->of[n];
        f->stride = (int)afz_round_up(f->channels, AFZ_STRIP);
        AFZ_TAKE(&arena, f->left, tile);
        AFZ_TAKE(&arena, f->left_size, tile);
        AFZ_TAKE(&arena, f->right, tile);
        AFZ_TAKE(&arena, f->right_size, tile);
        AFZ_TAKE(&arena, f->value, AREA);
        AFZ_TAKE(&arena, f->mass, AREA);
        take_columns(&w->totals[n].shares, &arena, AREA);
        take_columns(&w->totals[n].sums, &arena, tile);
    }
    AFZ_TAKE(&arena, w->loaded, tile);
    take_columns(&w->operand, &arena, tile);
    return arena.used;
}

static int kv_head_of(const work *w, int h) {
    return h / (w->plan->problem.hq / w->plan->problem.hkv);
}

/* Fills `loaded` with the patch's rows of an input, and returns how many. */
static int load(const work *w, afz_role role, const afz_patch *x) {
    const bool keys = afz_role_has_keys(role);
    const int rows = keys ? x->keys : x->queries;
    const afz_tile tile = {keys ? x->j : x->i, rows, (int32_t)afz_round_up(rows, AFZ_STRIP), 0, 0};
    afz_tile_load(w->loaded, afz_problem_tensor(&w->plan->problem, role), x->b,
                  keys ? kv_head_of(w, x->h) : x->h, &tile);
    return rows;
}

AFZ_VECTORISED static void set_queries(const work *w, const afz_patch *x) {
    for (const factors *f = w->of; f < w->of + 2; f++) {
        const int count = load(w, f->left_role, x) * f->stride;
        const afz_floor floor = f->terms->q;
        for (int at = 0; at < count; at++) f->left[at] = w->loaded[at];
        for (int at = 0; at < count; at++) f->left_size[at] = afz_size_of(&floor, w->loaded[at]);
    }
}

static void set_keys(const work *w, const afz_patch *x) {
    for (const factors *f = w->of; f < w->of + 2; f++) {
        const int width = (int)afz_round_up(load(w, f->right_role, x), AFZ_STRIP);
        w->loops->pack_keys(f->right, f->right_size, w->loaded, width, f->channels, f->terms->k);
    }
}

static void multiply(const work *w, const afz_patch *x) {
    for (const factors *f = w->of; f < w->of + 2; f++) {
        afz_product product = {f->value,
                               f->left,
                               f->right,
                               SIDE,
                               f->stride,
                               x->queries,
                               (int)afz_round_up(x->keys, AFZ_STRIP),
                               f->channels,
                               false};
        w->loops->multiply(&product);
        product.c = f->mass;
        product.a = f->left_size;
        product.b = f->right_size;
        w->loops->multiply(&product);
    }
}

static inline bool pair_at(afz_pair *pair, const work *w, const afz_patch *x, int r, int c) {
    const int at = r * SIDE + c;
    const afz_pair_products products = {w->of[0].value[at], w->of[0].mass[at], w->of[1].value[at],
                                        w->of[1].mass[at]};
    return afz_patch_pair(pair, w->plan, x, r, c, products);
}

static void begin_total(work *w, int gradient, int b, int kv_head, int rows) {
    if (!w->plan->cells[gradient]) return;
    total *t = &w->totals[w->total_count++];
    t->gradient = gradient;
    t->channels = w->of[gradient == AFZ_IN_DV].channels;
    t->stride = w->of[gradient == AFZ_IN_DV].stride;
    t->lane = afz_plan_lane(w->plan, gradient, b, kv_head);
    const size_t bytes = sizeof(double) * rows * t->stride;
    memset(t->sums.value, 0, bytes);
    memset(t->sums.worst, 0, bytes);
    memset(t->sums.square, 0, bytes);
}

static void make_shares(const work *w, const afz_patch *x) {
    for (int r = 0; r < x->queries; r++) {
        const afz_grad_row *row = afz_patch_row(w->plan, x, r);
        for (int c = 0; c < x->keys; c++) {
            afz_pair pair;
            const bool visible = pair_at(&pair, w, x, r, c);
            for (const total *t = w->totals; t < w->totals + w->total_count; t++) {
                const int at = t->gradient == AFZ_IN_DQ ? r * SIDE + c : c * SIDE + r;
                afz_column_sums share = {0};
                if (visible) share = afz_plan_share(w->plan, &t->lane, row, &pair, t->gradient);
                t->shares.value[at] = share.value;
                t->shares.worst[at] = share.worst;
                t->shares.square[at] = share.square;
            }
        }
    }
}

static void add_patch(const work *w, const afz_patch *x) {
    make_shares(w, x);
    for (const total *t = w->totals; t < w->totals + w->total_count; t++) {
        double top[SIDE];
        const int depth = load(w, afz_gradient_operand(t->gradient), x);
        w->loops->pack_values(w->operand, top, w->loaded, depth, t->channels, t->lane.sum->terms.v);
        const int rows = t->gradient == AFZ_IN_DQ ? x->queries : x->keys;
        const afz_product products[] = {{t->sums.value, t->shares.value, w->operand.value,
                                         t->stride, SIDE, rows, t->stride, depth, true},
                                        {t->sums.worst, t->shares.worst, w->operand.worst,
                                         t->stride, SIDE, rows, t->stride, depth, true},
                                        {t->sums.square, t->shares.square, w->operand.square,
                                         t->stride, SIDE, rows, t->stride, depth, true}};
        const int count = 2 + afz_grad_is_fair(&w->plan->terms, t->gradient, 1);
        for (int n = 0; n < count; n++) w->loops->multiply(&products[n]);
    }
}

static void finish_totals(const work *w, int b, int h, int first, int rows) {
    for (const total *t = w->totals; t < w->totals + w->total_count; t++)
        for (int r = 0; r < rows; r++)
            for (int c = 0, at = r * t->stride; c < t->channels; c++, at++)
                afz_plan_finish(
                    w->plan, &t->lane, t->gradient, (int64_t[]){b, h, first + r, c},
                    (afz_column_sums){t->sums.value[at], t->sums.worst[at], t->sums.square[at]});
}

static void add_d_errors(const work *w, const afz_patch *x) {
    for (int r = 0; r < x->queries; r++) {
        afz_grad_row *row = (afz_grad_row *)afz_patch_row(w->plan, x, r);
        double error = 0;
        for (int c = 0; c < x->keys; c++) {
            afz_pair pair;
            if (pair_at(&pair, w, x, r, c)) error += afz_pair_d_error(&w->plan->terms, row, &pair);
        }
        row->d_error += error;
    }
}

/* Does `step` for each live patch of the queries of `x`, which are set. */
static void along_keys(const work *w, afz_patch x, void (*step)(const work *, const afz_patch *)) {
    for (; x.keys > 0; x = afz_patch_at(&w->plan->problem, x.b, x.h, x.i, x.j + SIDE, SIDE)) {
        if (!afz_patch_is_live(w->plan, &x)) continue;
        set_keys(w, &x);
        multiply(w, &x);
        step(w, &x);
    }
}

/* A tile of queries: their rows, and dQ. */
static void query_unit(work *w, int64_t unit) {
    const afz_problem *p = &w->plan->problem;
    const int64_t tiles = afz_ceil_div(p->nq, SIDE), head = unit / tiles;
    const afz_patch x = afz_patch_at(p, (int)(head / p->hq), (int)(head % p->hq),
                                     (int)(unit % tiles) * SIDE, 0, SIDE);
    if (x.queries <= 0) return;
    for (int r = 0; r < x.queries; r++) afz_plan_begin_row(w->plan, x.b, x.h, x.i + r);
    set_queries(w, &x);
    along_keys(w, x, add_d_errors);
    for (int r = 0; r < x.queries; r++)
        if (afz_grad_row_is_wild(afz_patch_row(w->plan, &x, r)))
            __atomic_store_n(&w->plan->wild[x.b * p->hkv + kv_head_of(w, x.h)], 1,
                             __ATOMIC_RELAXED);
    begin_total(w, AFZ_IN_DQ, x.b, kv_head_of(w, x.h), x.queries);
    if (w->total_count) along_keys(w, x, add_patch);
    finish_totals(w, x.b, x.h, x.i, x.queries);
}

/* A tile of keys: dK and dV. */
static void key_unit(work *w, int64_t unit) {
    const afz_problem *p = &w->plan->problem;
    const int64_t tiles = afz_ceil_div(p->nk, SIDE), head = unit / tiles;
    const int b = (int)(head / p->hkv), kv_head = (int)(head % p->hkv), group = p->hq / p->hkv;
    const afz_patch keys = afz_patch_at(p, b, kv_head * group, 0, (int)(unit % tiles) * SIDE, SIDE);
    if (keys.keys <= 0) return;
    begin_total(w, AFZ_IN_DK, b, kv_head, keys.keys);
    begin_total(w, AFZ_IN_DV, b, kv_head, keys.keys);
    set_keys(w, &keys);
    for (int h = keys.h; h < keys.h + group; h++)
        for (int i = 0; i < p->q_lengths[b]; i += SIDE) {
            const afz_patch x = afz_patch_at(p, b, h, i, keys.j, SIDE);
            if (!afz_patch_is_live(w->plan, &x)) continue;
            set_queries(w, &x);
            multiply(w, &x);
            add_patch(w, &x);
        }
    finish_totals(w, b, kv_head, keys.j, keys.keys);
}

static void add_to_bias(const work *w, const afz_patch *x) {
    const total *t = w->totals;
    const afz_tensor *bias = &w->plan->problem.grad_bias;
    const int down = bias->stride[2] ? SIDE : 0, across = bias->stride[3] != 0;
    for (int r = 0; r < x->queries; r++)
        for (int c = 0; c < SIDE && afz_grad_row_is_wild(afz_patch_row(w->plan, x, r)); c++)
            t->shares.worst[r * down + c * across] = INFINITY;
    if (!afz_patch_is_live(w->plan, x)) return;
    set_queries(w, x);
    set_keys(w, x);
    multiply(w, x);
    for (int r = 0; r < x->queries; r++)
        for (int c = 0; c < x->keys; c++) {
            afz_pair pair;
            if (!pair_at(&pair, w, x, r, c)) continue;
            const afz_column_sums share = afz_plan_share(
                w->plan, &t->lane, afz_patch_row(w->plan, x, r), &pair, AFZ_IN_DBIAS);
            t->shares.value[r * down + c * across] += share.value;
            t->shares.worst[r * down + c * across] += share.worst;
        }
}

/* A tile of the bias's gradient. */
static void bias_unit(work *w, int64_t unit) {
    const afz_problem *p = &w->plan->problem;
    const afz_bias_tile tile = afz_bias_tile_at(&p->grad_bias, unit, SIDE);
    total *t = w->totals;
    t->lane = afz_plan_lane(w->plan, AFZ_IN_DBIAS, 0, 0);
    memset(t->shares.value, 0, AREA * sizeof(double));
    memset(t->shares.worst, 0, AREA * sizeof(double));
    for (int b = tile.first[0]; b < tile.end[0]; b++)
        for (int h = tile.first[1]; h < tile.end[1]; h++)
            for (int i = tile.first[2]; i < tile.end[2]; i += SIDE)
                for (int j = tile.first[3]; j < tile.end[3]; j += SIDE) {
                    const afz_patch x = afz_patch_at(p, b, h, i, j, SIDE);
                    add_to_bias(w, &x);
                }
    for (int r = 0; r < tile.rows; r++)
        for (int c = 0; c < tile.columns; c++)
            afz_plan_finish_bias(w->plan, &t->lane, &tile, r, c, t->shares.value[r * SIDE + c],
                                 t->shares.worst[r * SIDE + c]);
}

typedef struct job {
    const afz_grad_plan *plan;
    void (*do_unit)(work *w, int64_t unit);
} job;

static void run_unit(afz_scan *unused, const afz_sweep *sweep, int64_t unit, void *scratch) {
    (void)unused;
    const job *j = sweep->context;
    work w;
    lay_out(&w, j->plan, (afz_arena){.base = scratch});
    j->do_unit(&w, unit);
}

static bool sweep(job j, int64_t units, afz_error *error) {
    const afz_problem *p = &j.plan->problem;
    const double products = (double)p->b * p->hq * p->nq * (p->nk + SIDE) * (p->d + p->dv);
    work w;
    afz_scan unused;
    return afz_sweep_run(&unused,
                         &(afz_sweep){.units = units,
                                      .threaded = products >= THREADED_WORK,
                                      .scratch_size = lay_out(&w, j.plan, (afz_arena){0}),
                                      .scan_unit = run_unit,
                                      .context = &j},
                         error);
}

bool afz_grad_fill_cpu(const afz_grad_plan *plan, afz_error *error) {
    const afz_problem *p = &plan->problem;
    const bool keys = plan->cells[AFZ_IN_DK] || plan->cells[AFZ_IN_DV];
    memset(plan->wild, 0, sizeof *plan->wild * p->b * p->hkv);
    if (!sweep((job){plan, query_unit}, afz_ceil_div(p->nq, SIDE) * p->b * p->hq, error) ||
        (keys && !sweep((job){plan, key_unit}, afz_ceil_div(p->nk, SIDE) * p->b * p->hkv, error)))
        return false;
    for (int h = 0; plan->cells[AFZ_IN_DSINKS] && h < p->hq; h++) afz_plan_finish_sink(plan, h);
    return !plan->cells[AFZ_IN_DBIAS] ||
           sweep((job){plan, bias_unit}, afz_bias_tiles(&p->grad_bias, SIDE), error);
}
