/* The second pass over a row: weights, their sums, and the radii of what follows from them. */
#include <float.h>

#include "oracle/mpfr/exp.h"
#include "oracle/mpfr/row.h"

enum {
    /* With these more bits, all the roundings of a sum of 2^24 terms are under 2^-(bits + 38). */
    SUM_BITS = 64,
    /* A weight under 2^-(bits + this) is left to the radius. The limit allows each key 2^-118. */
    NEGLIGIBLE_BITS = 128,
    /* The same for a key that only adds to the denominator, which is at least 3/4. */
    UNVALUED_BITS = 26,
    REMEMBERED = 32
};

/* Weights of earlier keys, by a hash of their scores. */
typedef struct memory {
    const afz_exact_key *key[REMEMBERED];
    afz_real weight[REMEMBERED];
} memory;

static bool same_score(const afz_exact_row *row, const afz_exact_key *a, const afz_exact_key *b) {
    return a && a->dot.sum == b->dot.sum && a->dot.exponent == b->dot.exponent && !a->dot.wide &&
           !b->dot.wide && a->bias == b->bias && row->query.slope == 0;
}

/* Ensures: the relative error is under 2 2^-bits, or both it and the true weight are negligible.
 * Because: the exponent is off by 2^-(bits + 1), and by 2^-(bits + 7) more if it is under 2^9 in
 *          size; afz_exp adds 1.001 2^-bits. */
void afz_exact_weight(afz_real *weight, const afz_exact_row *row, mpfr_srcptr score) {
    afz_real x;
    mpfr_sub(afz_real_init(&x, row->bits + 16), score, row->origin.x, MPFR_RNDN);
    afz_exp(afz_real_init(weight, row->bits), x.x);
}

static mpfr_srcptr weight_of(memory *m, const afz_exact_row *row, const afz_exact_key *key) {
    uint64_t bits;
    memcpy(&bits, &key->score.value, sizeof bits);
    const int slot = (int)(afz_mix(bits) % REMEMBERED);
    if (!same_score(row, m->key[slot], key)) {
        afz_real score;
        afz_exact_key_score(&score, row, key);
        afz_exact_weight(&m->weight[slot], row, score.x);
        m->key[slot] = key;
    }
    return m->weight[slot].x;
}

/* The limit's sums, in doubles. */
static void add_to_limit(afz_exact_part *part, const afz_exact_row *row, afz_score s,
                         const float *v, double top_v) {
    const afz_terms *t = &row->exam->terms;
    const afz_row *r = &row->query.row;
    const double p = exp(s.value - r->peak);
    const double error = afz_weight_error(r, s, p);
    const afz_weight w = afz_weight_make(t, r, p, error);
    afz_query *q = &part->query;
    q->sums = (afz_row_sums){q->sums.p + p, q->sums.error + error, q->sums.rounded + w.rounded,
                             afz_max(q->sums.top_v, top_v)};
    q->least_p = afz_min(q->least_p, p);
    for (int c = 0; c < row->channels; c++) {
        const double size = afz_size_of(&t->v, v[c]);
        part->columns[c].sums.worst += w.worst * size;
        part->columns[c].sums.square += w.square * size * size;
    }
}

static void add_to_value(afz_exact_part *part, const afz_exact_row *row, mpfr_srcptr weight,
                         const float *v) {
    const double p = mpfr_get_d(weight, MPFR_RNDU);
    afz_real value, product;
    afz_real_init(&product, row->bits + SUM_BITS);
    mpfr_add(part->total.x, part->total.x, weight, MPFR_RNDN);
    for (int c = 0; c < row->channels; c++) {
        if (v[c] == 0) continue;
        afz_exact_column *column = &part->columns[c];
        mpfr_mul(product.x, weight, afz_real_of(&value, v[c]), MPFR_RNDN);
        mpfr_add(column->value.x, column->value.x, product.x, MPFR_RNDN);
        column->mass += p * fabsf(v[c]);
    }
}

static void clear(afz_exact_part *part, const afz_exact_row *row) {
    part->query.sums = (afz_row_sums){0};
    afz_real_init(&part->total, row->bits + SUM_BITS);
    for (afz_exact_column *c = part->columns; c < part->columns + row->channels; c++) {
        afz_real_init(&c->value, row->bits + SUM_BITS);
        c->mass = 0;
        c->sums = (afz_column_sums){0};
    }
}

void afz_exact_sum(afz_exact_row *row, int part) {
    const afz_query *q = &row->query;
    const double origin = mpfr_get_d(row->origin.x, MPFR_RNDD);
    const afz_exact_key *end = row->key + afz_exact_part_start(row, part + 1);
    memory m;
    memset(m.key, 0, sizeof m.key);
    clear(&row->parts[part], row);
    for (const afz_exact_key *key = row->key + afz_exact_part_start(row, part); key < end; key++) {
        if (key->score.value == -INFINITY) continue;
        float v[AFZ_MAX_HEAD_SIZE];
        if (row->channels > 0)
            afz_source_read(v, &row->exam->source, AFZ_V, q->b, q->kv_head, key->j,
                            row->first_channel, row->channels);
        const double top_v = afz_largest_size(v, row->channels);
        add_to_limit(&row->parts[part], row, key->score, v, top_v);
        const double most = key->score.value - origin + AFZ_ROUGH_ERROR * key->size;
        if (most < -M_LN2 * (row->bits + (top_v > 0 ? NEGLIGIBLE_BITS : UNVALUED_BITS))) continue;
        add_to_value(&row->parts[part], row, weight_of(&m, row, key), v);
    }
}

static void merge_part(afz_exact_part *whole, const afz_exact_part *part, int channels) {
    mpfr_add(whole->total.x, whole->total.x, part->total.x, MPFR_RNDN);
    for (int c = 0; c < channels; c++) {
        afz_exact_column *to = &whole->columns[c];
        const afz_exact_column *from = &part->columns[c];
        mpfr_add(to->value.x, to->value.x, from->value.x, MPFR_RNDN);
        to->mass += from->mass;
        to->sums.worst += from->sums.worst;
        to->sums.square += from->sums.square;
    }
}

void afz_exact_merge(afz_exact_row *row) {
    afz_query *q = &row->query;
    q->sums = row->begun;
    for (int p = 0; p < row->part_count; p++) {
        const afz_query *part = &row->parts[p].query;
        q->sums.p += part->sums.p;
        q->sums.error += part->sums.error;
        q->sums.rounded += part->sums.rounded;
        q->sums.top_v = afz_max(q->sums.top_v, part->sums.top_v);
        q->least_p = afz_min(q->least_p, part->least_p);
        if (p > 0) merge_part(row->parts, &row->parts[p], row->channels);
    }
    if (q->sink > -INFINITY) {
        afz_real sink, weight;
        afz_exact_weight(&weight, row, afz_real_of(&sink, q->sink));
        mpfr_add(row->parts->total.x, row->parts->total.x, weight.x, MPFR_RNDN);
    }
    row->scaling = afz_query_scaling(q, &row->exam->terms);
}

void afz_exact_whole(afz_exact_row *row, int bits) {
    afz_exact_score(row, 0);
    afz_exact_turn(row, bits);
    afz_exact_sum(row, 0);
    afz_exact_merge(row);
}

void afz_ball_round(afz_ball *ball) {
    afz_real rest;
    ball->bound.exact = mpfr_get_d(ball->mid.x, MPFR_RNDN);
    mpfr_sub_d(afz_real_init(&rest, 53), ball->mid.x, ball->bound.exact, MPFR_RNDA);
    ball->bound.own = ball->radius + fabs(mpfr_get_d(rest.x, MPFR_RNDA));
}

static void set_point(afz_ball *ball, afz_bound bound) {
    afz_real_of(&ball->mid, bound.exact);
    ball->radius = 0;
    ball->bound = bound;
}

/* With u = 2^-bits <= 2^-8, the denominator L is off by at most 3 u L, and the numerator by at most
 * 2.1 u mass + skipped, where |numerator| <= mass. So their quotient is off by less than
 * (6 u mass + 2 skipped) / L. */
void afz_exact_out(afz_ball *ball, const afz_exact_row *row, int column) {
    const afz_terms *t = &row->exam->terms;
    const afz_query *q = &row->query;
    if (q->extent.keys == 0) {
        set_point(ball, afz_bound_of_empty_row(t));
        return;
    }
    const afz_exact_column *c = &row->parts->columns[column];
    mpfr_ptr mid = afz_real_init(&ball->mid, row->bits + SUM_BITS);
    mpfr_div(mid, c->value.x, row->parts->total.x, MPFR_RNDN);
    afz_column_sums sums = c->sums;
    sums.value = mpfr_get_d(mid, MPFR_RNDN) * q->sums.p;
    mpfr_mul_d(mid, mid, q->v_descale, MPFR_RNDN);
    const double skipped = ldexp(q->extent.keys * q->sums.top_v, -NEGLIGIBLE_BITS);
    const double total = mpfr_get_d(row->parts->total.x, MPFR_RNDD);
    ball->radius = ldexp((6 * c->mass + 2 * skipped) * fabs(q->v_descale) / total, -row->bits);
    ball->radius += DBL_MIN;
    ball->bound = afz_bound_make(t, &q->row, &row->scaling, &sums);
    afz_ball_round(ball);
}

/* The logarithm of the denominator is off by less than 3.1 u, and the base's factor is under 1.5.
 */
void afz_exact_lse(afz_ball *ball, const afz_exact_row *row) {
    const afz_terms *t = &row->exam->terms;
    set_point(ball, afz_query_lse(&row->query, t, &row->scaling));
    if (row->query.extent.peak == -INFINITY) return;
    const int bits = row->bits + 16 + ilogb(afz_max(fabs(mpfr_get_d(row->origin.x, MPFR_RNDA)), 1));
    afz_real term;
    mpfr_log(afz_real_init(&term, row->bits + 16), row->parts->total.x, MPFR_RNDN);
    mpfr_add(afz_real_init(&ball->mid, bits), row->origin.x, term.x, MPFR_RNDN);
    if (t->lse_scale != 1) {
        mpfr_const_log2(afz_real_init(&term, bits), MPFR_RNDN);
        mpfr_div(ball->mid.x, ball->mid.x, term.x, MPFR_RNDN);
    }
    ball->radius = ldexp(6, -row->bits);
    afz_ball_round(ball);
}
