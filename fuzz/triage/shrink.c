#include "fuzz/triage/shrink.h"

#include "core/families.h"

enum { MEASURES = 4, OTHER_SEEDS = 3 };

typedef struct shrinker {
    afz_calls *best;
    afz_calls candidate;
    const afz_domain *domain;
    afz_tester *test;
    void *state;
    bool spent;
    int steps;
} shrinker;

static bool is_size(const afz_key *key) {
    return key->always_written && key->type != AFZ_CHOICE;
}

/* Of real numbers, a round one is simpler. */
static double weight_of(const afz_key *key, double value) {
    return key->type == AFZ_REAL ? 1.0 + __builtin_popcount(afz_float_bits_((float)value) << 9)
                                 : log(value + 2);
}

static void measure(double measures[MEASURES], const afz_calls *calls) {
    measures[0] = calls->count;
    for (const afz_case *c = calls->of; c < calls->of + calls->count; c++) {
        measures[1] += (c->nq.count > 1) + (c->nk.count > 1);
        measures[2] += (double)c->b * (double)(c->hq + c->hkv) * (double)(c->d + c->dv) *
                       (double)afz_imax(afz_lengths_max(&c->nq), 1) *
                       (double)afz_imax(afz_lengths_max(&c->nk), 1);
        for (const afz_key *key = afz_keys; key->name; key++) {
            const bool set = !afz_key_is_default(key, c);
            measures[1] += set && !is_size(key) && key != AFZ_KEY(values);
            for (int i = 0; (set || is_size(key)) && i < afz_key_count(key, c); i++)
                measures[3] += weight_of(key, afz_key_get(key, c, i));
        }
    }
}

bool afz_calls_simpler(const afz_calls *a, const afz_calls *b) {
    double of_a[MEASURES] = {0};
    double of_b[MEASURES] = {0};
    measure(of_a, a);
    measure(of_b, b);
    for (int i = 0; i < MEASURES; i++)
        if (of_a[i] != of_b[i]) return of_a[i] < of_b[i];
    return false;
}

static afz_calls *begin(shrinker *s) {
    s->candidate.count = s->best->count;
    memcpy(s->candidate.of, s->best->of, sizeof(afz_case) * (size_t)s->best->count);
    return &s->candidate;
}

/* Keeps the candidate if it is simpler and fails alike. */
static bool attempt(shrinker *s) {
    afz_calls *calls = &s->candidate;
    afz_error why;
    for (int i = 0; i < calls->count; i++)
        if (s->spent || !afz_domain_fit(&calls->of[i], s->domain, &why) ||
            afz_lengths_max(&calls->of[i].nq) == 0)
            return false;
    if (!afz_calls_simpler(calls, s->best)) return false;
    const afz_attempt outcome = s->test(s->state, calls);
    s->spent = outcome == AFZ_GIVE_UP;
    if (outcome != AFZ_FAILS_ALIKE) return false;
    s->best->count = calls->count;
    memcpy(s->best->of, calls->of, sizeof(afz_case) * (size_t)calls->count);
    s->steps++;
    return true;
}

/* A change is made to every call `c`, as the calls of a sequence tend to share their shape. */
#define EACH_CALL(s)                                                                               \
    for (afz_case *c = begin(s)->of; c < (s)->candidate.of + (s)->candidate.count; c++)

static void drop_calls(shrinker *s) {
    for (int width = s->best->count / 2; width >= 1; width /= 2)
        for (int first = 0; first + width < s->best->count;) {
            afz_calls *calls = begin(s);
            calls->count -= width;
            memmove(&calls->of[first], &calls->of[first + width],
                    sizeof(afz_case) * (size_t)(calls->count - first));
            if (!attempt(s)) first += width;
        }
}

static void reset_keys(shrinker *s) {
    EACH_CALL(s) {
        memset(c->layout, 0, sizeof c->layout);
        c->qkv = 0;
    }
    attempt(s);
    for (const afz_key *key = afz_keys; key->name; key++) {
        if (is_size(key) || key == AFZ_KEY(repeats)) continue;
        EACH_CALL(s) afz_case_set(c, key, afz_key_default(key, c));
        if (attempt(s) || (key != AFZ_KEY(hkv) && key != AFZ_KEY(dv))) continue;
        /* hkv=hq and dv=d can be reached from either side. */
        EACH_CALL(s)
        afz_case_set(c, key == AFZ_KEY(dv) ? AFZ_KEY(d) : AFZ_KEY(hq), afz_key_get(key, c, 0));
        attempt(s);
    }
}

static void drop_entry(afz_lengths *lengths, int entry) {
    if (lengths->count == 1 || entry >= lengths->count) return;
    memmove(&lengths->of[entry], &lengths->of[entry + 1],
            sizeof *lengths->of * (size_t)(--lengths->count - entry));
}

static void simplify_lists(shrinker *s) {
    const afz_case *last = afz_calls_last(s->best);
    for (int entry = (int)afz_imax(last->nq.count, last->nk.count) - 1; entry >= 0 && last->b > 1;
         entry--) {
        EACH_CALL(s) {
            c->b = afz_imax(c->b - 1, 1);
            drop_entry(&c->nq, entry);
            drop_entry(&c->nk, entry);
        }
        attempt(s);
    }
    const afz_key *lists[] = {AFZ_KEY(nq), AFZ_KEY(nk)};
    for (int i = 0; i < 2; i++)
        for (int entry = 0; afz_key_count(lists[i], last) > afz_imax(entry, 1); entry++) {
            EACH_CALL(s) afz_case_set(c, lists[i], afz_key_get(lists[i], last, entry));
            attempt(s);
        }
}

/* What falls with a key: hq keeps its groups as hkv falls, and nq may fall `together` with nk. */
static bool try_value(shrinker *s, const afz_key *key, int index, double value, bool together) {
    EACH_CALL(s) {
        if (index >= afz_key_count(key, c)) continue;
        const int64_t fall = (int64_t)(afz_key_get(key, c, index) - value);
        if (key == AFZ_KEY(hkv)) c->hq = c->hq / c->hkv * (int64_t)value;
        if (together && c->nq.count == c->nk.count)
            c->nq.of[index] = afz_imax(c->nq.of[index] - fall, 1);
        if (afz_key_count(key, c) == 1) afz_case_set(c, key, value);
        afz_key_put(key, c, index, value);
        if (c->qkv) c->nk = c->nq;
    }
    return attempt(s);
}

/* Powers of two, and the number after each: many faults begin just past a tile or a vector. */
static int64_t next_to_try(int64_t value) {
    const bool is_power = value < 2 || !(value & (value - 1));
    return is_power ? value + 1 : (value - 1) * (value < 4096 ? 2 : 8);
}

/* Goes up from the least value in growing steps, then halves the gap to the last that did not fail.
 */
static void lower_value(shrinker *s, const afz_key *key, int index, bool together) {
    const afz_case *last = afz_calls_last(s->best);
    int64_t good = (int64_t)key->low + (key->type == AFZ_LIST && afz_key_count(key, last) == 1) - 1;
    int64_t bad = (int64_t)afz_key_get(key, last, index);
    for (int64_t value = good + 1; value < bad && !s->spent; value = next_to_try(value))
        *(try_value(s, key, index, (double)value, together) ? &bad : &good) = value;
    /* Nobody needs the exact least of a large number. */
    while (bad - good > afz_imax(1, bad / 256) && !s->spent) {
        const int64_t middle = (good + bad) / 2;
        *(try_value(s, key, index, (double)middle, together) ? &bad : &good) = middle;
    }
}

static void round_real(shrinker *s, const afz_key *key) {
    const double value = afz_key_get(key, afz_calls_last(s->best), 0);
    if (isnan(value) || value == 0) return;
    EACH_CALL(s)
    if (afz_key_get(key, c, 0) == value)
        afz_case_set(c, key, copysign(exp2(round(log2(fabs(value)))), value));
    attempt(s);
}

static void lower_key(shrinker *s, const afz_key *key) {
    const afz_case *last = afz_calls_last(s->best);
    if (key == AFZ_KEY(seed) || key == AFZ_KEY(repeats) ||
        (!is_size(key) && afz_key_is_default(key, last)))
        return;
    if (key->type == AFZ_REAL) round_real(s, key);
    if (key->type == AFZ_REAL || key->type == AFZ_CHOICE) return;
    for (int i = 0; i < afz_key_count(key, last); i++) lower_value(s, key, i, false);
    for (int i = 0; key == AFZ_KEY(nk) && afz_lengths_max(&last->nq) > 1 && i < last->nk.count; i++)
        lower_value(s, key, i, true);
}

/* The backward pass rebuilds P from the LSE, so its faults tend to need low scores, wherever those
 * come from. One family gives them at every size and seed, as a bias or a scale does not. */
static void lower_scores(shrinker *s) {
    if (!afz_calls_last(s->best)->grad) return;
    EACH_CALL(s) {
        c->bias = c->alibi = c->strength = 0;
        c->scale = NAN;
        c->values = AFZ_VALUES_abyss;
    }
    attempt(s);
}

/* Where one draw of the values will not go further, another seed or a sharper family may. */
static void change_values(shrinker *s) {
    static const int64_t sharp[] = {AFZ_VALUES_normal, AFZ_VALUES_count, AFZ_VALUES_needles,
                                    AFZ_VALUES_pointer, AFZ_VALUES_negative};
    const afz_key *sizes[] = {AFZ_KEY(b), AFZ_KEY(hq), AFZ_KEY(nq), AFZ_KEY(nk), AFZ_KEY(d), NULL};
    for (int size = 0; sizes[size]; size++)
        for (int way = 0; way < OTHER_SEEDS + AFZ_COUNT(sharp); way++) {
            EACH_CALL(s) {
                const double half = floor(afz_key_get(sizes[size], c, 0) / 2);
                if (half < 1 || afz_key_count(sizes[size], c) > 1) continue;
                afz_case_set(c, sizes[size], half);
                if (way < OTHER_SEEDS) c->seed = way;
                if (way >= OTHER_SEEDS) c->values = sharp[way - OTHER_SEEDS];
            }
            if (attempt(s)) break;
        }
    for (int seed = 0; seed < 2 * OTHER_SEEDS; seed++) {
        EACH_CALL(s) c->seed = seed;
        attempt(s);
    }
}

void afz_calls_shrink(afz_calls *calls, const afz_domain *domain, afz_tester *test, void *state) {
    shrinker s = {.best = calls, .domain = domain, .test = test, .state = state};
    for (int before = -1; s.steps != before && !s.spent;) {
        before = s.steps;
        drop_calls(&s);
        simplify_lists(&s);
        reset_keys(&s);
        lower_scores(&s);
        for (const afz_key *key = afz_keys; key->name; key++) lower_key(&s, key);
        if (s.steps == before) change_values(&s);
    }
}
