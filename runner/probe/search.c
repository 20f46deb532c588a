/* Finds an adder by elimination. The target forms crafted dot products, and every adder that a
 * profile can state is held against its results, until one explains them all. Random dot products
 * then confirm it. Any that refute it join the evidence, and the search starts again. */
#include <stdlib.h>

#include "runner/probe/inputs.h"
#include "runner/probe/probe.h"

/* In batches. */
enum { EACH_CRAFT = 192, PLAIN = EACH_CRAFT * AFZ_PLAIN_CRAFTS, CRAFTED = EACH_CRAFT * AFZ_RANDOM };
enum { MOST_REFUTATIONS = 8, AT_ONCE = 2560, RANDOM_PER_CRAFTED = 4 };

typedef struct search {
    const afz_target *target;
    int instruction, dtype;
    afz_dots *evidence, *fresh;
    int count;    /* of `evidence` */
    int furthest; /* the most batches that an adder has explained */
    afz_fit *fit;
} search;

/* The first lane in which the adder's result is not the target's, or -1. */
static int lane_unexplained(float own[AFZ_LANES], int dtype, const afz_adder *adder,
                            const afz_dots *dots) {
    afz_adder_dots(own, adder, dtype, dots);
    for (int l = 0; l < AFZ_LANES; l++)
        if (afz_float_bits_(own[l]) != afz_float_bits_(dots->d[l]) &&
            !(isnan(own[l]) && isnan(dots->d[l])))
            return l;
    return -1;
}

static bool explains(search *s, const afz_adder *adder, int begin, int end) {
    for (int i = begin; i < end; i++) {
        float own[AFZ_LANES];
        const int lane = lane_unexplained(own, s->dtype, adder, &s->evidence[i]);
        if (lane < 0) continue;
        if (i > s->furthest) {
            s->furthest = i;
            *s->fit = (afz_fit){s->fit->tried, false, *adder, s->evidence[i].d[lane], own[lane]};
        }
        return false;
    }
    return true;
}

/* The plain evidence does not depend on what becomes of the least values. */
static bool find_with_shape(search *s, afz_adder a) {
    if (!explains(s, &a, 0, PLAIN)) return false;
    for (int floor = AFZ_LOWEST_FLOOR - 1; floor <= AFZ_HIGHEST_FLOOR; floor++)
        for (a.flushes = 0; a.flushes <= 1; a.flushes++) {
            a.floor = floor < AFZ_LOWEST_FLOOR ? 0 : floor;
            if (!explains(s, &a, PLAIN, s->count)) continue;
            s->fit->adder = a;
            return true;
        }
    return false;
}

static bool find_with_kept(search *s, int kept, bool via_f16) {
    afz_adder a = {.kept = kept, .via_f16 = via_f16};
    for (a.rounding = 0; a.rounding <= AFZ_DOWNWARD; a.rounding++)
        for (a.aligning = 0; a.aligning <= AFZ_DOWNWARD; a.aligning++)
            for (a.products = via_f16 ? 16 : AFZ_MOST_PRODUCTS; a.products; a.products /= 2)
                for (a.aligned = AFZ_FEWEST_BITS; a.aligned <= AFZ_MOST_ALIGNED; a.aligned++)
                    if (find_with_shape(s, a)) return true;
    return false;
}

/* The most fraction bits that a result has. */
static int bits_seen(const search *s) {
    uint32_t bits = 1U << (23 - AFZ_FEWEST_BITS);
    for (int i = 0; i < PLAIN; i++)
        for (int l = 0; l < AFZ_LANES; l++) bits |= afz_float_bits_(s->evidence[i].d[l]);
    return 23 - __builtin_ctz(bits);
}

/* A sum that never has more bits than it keeps is taken to keep them all, unless its subnormal
 * results show fewer. The last addition of an instruction that goes by way of f16 hides how many
 * the sum had. */
static bool find(search *s) {
    s->furthest = -1;
    if (find_with_kept(s, AFZ_MOST_KEPT, false)) return true;
    for (int kept = bits_seen(s); kept < AFZ_MOST_KEPT; kept++)
        if (find_with_kept(s, kept, false)) return true;
    if (afz_dtype_size(s->dtype) > 1 || s->instruction != AFZ_MMA_SYNC) return false;
    for (int kept = AFZ_MOST_KEPT; kept >= AFZ_FEWEST_BITS; kept--)
        if (find_with_kept(s, kept, true)) return true;
    return false;
}

static afz_craft craft_of(int64_t number) {
    if (number < PLAIN) return number % AFZ_PLAIN_CRAFTS;
    if (number < CRAFTED) return AFZ_PLAIN_CRAFTS + number % (AFZ_RANDOM - AFZ_PLAIN_CRAFTS);
    return number % (RANDOM_PER_CRAFTED + 1) ? AFZ_RANDOM : number % AFZ_RANDOM;
}

static void draw_batch(afz_dots *dots, int dtype, int64_t number) {
    afz_dots_draw(dots, dtype, craft_of(number), AFZ_DEPTH, (uint64_t)number);
}

/* Has the target form batches number `first` on. */
static bool ask(afz_dots *batches, search *s, int64_t first, int count, afz_error *error) {
#pragma omp parallel for
    for (int i = 0; i < count; i++) draw_batch(&batches[i], s->dtype, first + i);
    const char *trouble = s->target->multiply(s->target, batches, count, s->instruction, s->dtype);
    s->fit->tried = (first + count) * AFZ_LANES;
    return !trouble || afz_fail(error, "the probe's products failed: %s", trouble);
}

/* The first fresh batch that refutes the adder, or `count`. */
static int refutation(const search *s, int count) {
    int first = count;
#pragma omp parallel for reduction(min : first)
    for (int i = 0; i < count; i++) {
        float own[AFZ_LANES];
        if (i < first && lane_unexplained(own, s->dtype, &s->fit->adder, &s->fresh[i]) >= 0)
            first = i;
    }
    return first;
}

static bool run(search *s, int64_t end, afz_error *error) {
    if (!ask(s->evidence, s, 0, CRAFTED, error)) return false;
    s->fit->fits = find(s);
    for (int64_t next = CRAFTED; next < end && s->fit->fits;) {
        const int count = (int)afz_imin(end - next, AT_ONCE);
        if (!ask(s->fresh, s, next, count, error)) return false;
        const int refuting = refutation(s, count);
        next = refuting < count ? CRAFTED : next + count;
        if (refuting == count) continue;
        s->evidence[s->count++] = s->fresh[refuting];
        const afz_adder refuted = s->fit->adder;
        s->furthest = -1;
        s->fit->fits =
            s->count < CRAFTED + MOST_REFUTATIONS ? find(s) : explains(s, &refuted, 0, s->count);
    }
    return true;
}

bool afz_probe_adder(afz_fit *fit, const afz_target *target, int instruction, int dtype,
                     int64_t random, afz_error *error) {
    *fit = (afz_fit){0};
    afz_dots *batches = malloc(sizeof *batches * (CRAFTED + MOST_REFUTATIONS + AT_ONCE));
    if (!batches) return afz_fail(error, "out of memory");
    search s = {.target = target,
                .instruction = instruction,
                .dtype = dtype,
                .evidence = batches,
                .fresh = batches + CRAFTED + MOST_REFUTATIONS,
                .count = CRAFTED,
                .fit = fit};
    const int64_t rounds = afz_ceil_div(random, (int64_t)RANDOM_PER_CRAFTED * AFZ_LANES);
    const bool ran = run(&s, CRAFTED + rounds * (RANDOM_PER_CRAFTED + 1), error);
    free(batches);
    return ran;
}

/* The adder that fits gives the target's results again, so the target is not needed. */
bool afz_fit_admits(const afz_fit *fit, const afz_adder *adder, int dtype) {
    if (!fit->fits || !adder->products) return false;
    if (memcmp(adder, &fit->adder, sizeof *adder) == 0) return true;
    for (int64_t number = 0; number < fit->tried / AFZ_LANES; number++) {
        afz_dots dots;
        float own[AFZ_LANES];
        draw_batch(&dots, dtype, number);
        afz_adder_dots(dots.d, &fit->adder, dtype, &dots);
        if (lane_unexplained(own, dtype, adder, &dots) >= 0) return false;
    }
    return true;
}
