#include "fuzz/triage/attended.h"

#include <stdlib.h>

#include "core/families.h"

enum { MOST_PROBES = 16, MOST_RUNS = 3, LEAST_CHANNELS = 4 };

/* Keys [from, to) that take part `times` times, and should take part `due` times. */
typedef struct run {
    int64_t from, to;
    int times, due;
} run;

typedef struct prober {
    afz_lab *lab;
    afz_case c;
    int probes;
    int64_t row, nk; /* `row` is -1 until a wrong one is found */
    double weight;   /* of one key, as the kernel has it; 0 until it is known */
    double due;      /* and as it should be */
    bool unclear;    /* some key's weight is no multiple of the others' */
    int count;
    run runs[MOST_RUNS + 1];
} prober;

/* One probe's row: band c is the keys from start + c width on. */
typedef struct bands {
    int64_t start, width;
    float got[AFZ_MAX_HEAD_SIZE + 1];
    double exact[AFZ_MAX_HEAD_SIZE], limit[AFZ_MAX_HEAD_SIZE];
} bands;

/* Only the first key head's bands start at `position`. */
static int64_t first_wrong_row(const afz_exhibit *e) {
    const afz_problem *p = &e->exam.problem;
    int64_t row = afz_exhibit_next_wrong(e, 0);
    while (row >= 0 && row / p->nq % p->hq >= p->hq / p->hkv)
        row = afz_exhibit_next_wrong(e, row + 1);
    return row;
}

static int64_t band_width(const prober *p, int64_t strength) {
    return afz_imax(afz_ceil_div(p->nk, p->c.hkv * p->c.dv) >> strength, 1);
}

/* Runs the narrowest bands that cover `keys` keys from `start` on, or else the widest. */
static bool probe(bands *b, prober *p, int64_t start, int64_t keys) {
    const int64_t dv = p->c.dv;
    p->c.strength = 0;
    while (p->c.strength < AFZ_KEY(strength)->high && band_width(p, p->c.strength) > 1 &&
           band_width(p, p->c.strength + 1) * dv >= keys)
        p->c.strength++;
    p->c.position = start;
    afz_error why;
    if (p->probes++ >= MOST_PROBES || !afz_domain_admits(p->lab->domain, &p->c, &why)) return false;
    afz_specimen *s = afz_lab_show(p->lab, &p->c, 0);
    if (s && p->row < 0) p->row = first_wrong_row(&s->exhibit);
    const bool has_row = s && p->row >= 0;
    if (has_row) {
        p->nk = afz_length_at(&p->c.nk, p->row / s->exhibit.exam.problem.nq / p->c.hq);
        *b = (bands){.start = start, band_width(p, p->c.strength)};
        afz_exhibit_read(b->got, &s->exhibit, p->row);
        memcpy(b->exact, s->exhibit.exam.exact + p->row * dv, sizeof *b->exact * (size_t)dv);
        memcpy(b->limit, s->exhibit.exam.limit + p->row * dv, sizeof *b->limit * (size_t)dv);
    }
    afz_specimen_free(s);
    return has_row;
}

static int by_size(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* What one key adds to a band, if most bands that have any key have all of theirs; or 0. */
static double usual_weight(const bands *b, const prober *p, bool as_due) {
    double weights[AFZ_MAX_HEAD_SIZE];
    size_t count = 0;
    for (int c = 0; c < p->c.dv && b->start + (c + 1) * b->width <= p->nk; c++) {
        const double sum = as_due ? b->exact[c] : b->got[c];
        if (sum > 0) weights[count++] = sum / (double)b->width;
    }
    if (b->width > 1 && count < 3) return 0;
    qsort(weights, count, sizeof *weights, by_size);
    return count ? weights[b->width > 1 ? count / 2 : 0] : 0;
}

static void note(prober *p, run r) {
    run *last = &p->runs[afz_imax(p->count - 1, 0)];
    if (p->count && last->to == r.from && last->times == r.times && last->due == r.due)
        last->to = r.to;
    else if (p->count <= MOST_RUNS)
        p->runs[p->count++] = r;
}

/* The whole number of times that each of `keys` keys takes part, or -1 if they are not alike. */
static int times_of(double sum, double weight, int64_t keys, double doubt) {
    const double times = sum == 0 ? 0 : sum / weight / (double)keys;
    return fabs(times - round(times)) <= doubt * times && times < 1000 ? (int)round(times) : -1;
}

/* NOLINTNEXTLINE(misc-no-recursion): each level has narrower bands, and takes a probe */
static void examine(prober *p, int64_t from, int64_t to) {
    bands b;
    while (from < to && p->count <= MOST_RUNS && probe(&b, p, from, to - from)) {
        if (p->weight == 0) p->weight = usual_weight(&b, p, false);
        if (p->due == 0) p->due = usual_weight(&b, p, true);
        for (int c = 0; c < p->c.dv && from < to; c++, from += b.width) {
            /* A band that passes the last key goes on with the first. */
            const bool wraps = from + b.width > p->nk;
            const int64_t end = afz_imin(from + b.width, to);
            const double doubt = b.exact[c] > 0 ? b.limit[c] / b.exact[c] : 0x1p-6;
            const int times = wraps ? -1 : times_of(b.got[c], p->weight, b.width, doubt);
            const int due = times_of(b.exact[c], p->due, b.width, 0x1p-20);
            const bool right =
                fabs(b.got[c] * p->due - b.exact[c] * p->weight) <= doubt * b.exact[c] * p->weight;
            if (times >= 0 && due >= 0 && times != due) note(p, (run){from, end, times, due});
            if ((times >= 0 && due >= 0) || (right && p->weight > 0)) continue;
            p->unclear |= b.width == 1;
            if (b.width > 1) examine(p, from, end);
        }
    }
    p->unclear |= from < to && p->count <= MOST_RUNS;
}

/* A wrong row may show only in the bands of its own stretch. */
static void find_row(prober *p) {
    bands b;
    const int64_t covered = band_width(p, 0) * p->c.dv;
    for (int64_t start = 0; start < p->nk && p->row < 0; start += covered)
        probe(&b, p, start, p->nk);
}

static void describe_run(char *text, size_t size, const run *r) {
    afz_append(text, size, " %s key%s %lld", r->times ? "has" : "lacks",
               r->to - r->from > 1 ? "s" : "", (long long)r->from);
    if (r->to - r->from > 1) afz_append(text, size, "..%lld", (long long)r->to - 1);
    if (r->times > 1) afz_append(text, size, " %d times", r->times);
    if (!r->due) afz_append(text, size, ", which it should not see");
}

/* The end of the first run must show in other channels too, or it is they that are mixed up. */
static bool is_confirmed(const prober *p) {
    prober again = *p;
    const int64_t end = p->runs->to;
    again.count = again.probes = 0;
    examine(&again, end - 1, afz_imin(end + 1, p->nk));
    return again.count && again.runs->to == end;
}

static afz_meaning meaning_of(const prober *p) {
    const run *r = p->runs;
    if (p->count > 1 || r->due != 1 || r->times > 2) return (afz_meaning){0};
    return (afz_meaning){.kind =
                             afz_meaning_kind_named(r->times ? "range_doubled" : "range_missing"),
                         (double)r->from,
                         (double)r->to - 1};
}

afz_meaning afz_attended_describe(char *text, size_t size, afz_lab *lab, const afz_case *c) {
    prober p = {.lab = lab, .c = *c, .row = -1, .nk = afz_lengths_max(&c->nk)};
    p.c.values = AFZ_VALUES_bands;
    p.c.grad = 0;
    afz_case_settle(&p.c);
    if (c->bias || c->alibi || c->dv < LEAST_CHANNELS) return (afz_meaning){0};
    find_row(&p);
    if (p.row >= 0) examine(&p, 0, p.nk);
    if (p.unclear || !p.count || !is_confirmed(&p)) return (afz_meaning){0};
    const int64_t nq = afz_lengths_max(&c->nq);
    afz_append(text, size, "with nq=%lld nk=%lld, query %lld",
               (long long)afz_length_at(&c->nq, p.row / nq / c->hq), (long long)p.nk,
               (long long)(p.row % nq));
    for (int i = 0; i < afz_imin(p.count, MOST_RUNS); i++) {
        if (i) afz_append(text, size, ", and");
        describe_run(text, size, &p.runs[i]);
    }
    if (p.count > MOST_RUNS) afz_append(text, size, ", and so on");
    return meaning_of(&p);
}
