/* The first pass over a row: exact dot products, and from them scores and the row's extent. */
#include "oracle/mpfr/row.h"

enum { PART_KEYS = 4, STRETCH = 64 };

void afz_exact_begin(afz_exact_row *row, const afz_exam *exam, int64_t number, int first_channel,
                     int channels, int most_parts) {
    row->exam = exam;
    afz_query_begin(&row->query, &exam->problem, &exam->source, number);
    row->first_channel = first_channel;
    row->channels = channels;
    row->keys = afz_sight_keys(&row->query.sight);
    row->part_count = (int)afz_imax(afz_imin(row->keys / PART_KEYS, most_parts), 1);
    row->bits = 0;
    mpfr_ptr factor = afz_real_init(&row->factor, 3 * 24);
    mpfr_set_d(factor, row->query.descale, MPFR_RNDN);
    mpfr_mul_d(factor, factor, exam->problem.scale, MPFR_RNDN);
}

void afz_exact_lay_out(afz_exact_row *row, afz_arena *arena) {
    afz_exact_column *columns;
    AFZ_TAKE(arena, row->q, row->exam->problem.d);
    AFZ_TAKE(arena, row->q_size, row->exam->problem.d);
    AFZ_TAKE(arena, row->parts, row->part_count);
    AFZ_TAKE(arena, columns, (size_t)row->part_count * row->channels);
    AFZ_TAKE(arena, row->key, row->keys);
    if (!arena->base) return;
    for (int64_t p = 0; p < row->part_count; p++)
        row->parts[p].columns = columns + p * row->channels;
    afz_query_read(row->q, row->q_size, &row->query, row->exam, &row->exam->source);
}

static void read_key(float *k, const afz_exact_row *row, int32_t j) {
    const afz_query *q = &row->query;
    afz_source_read(k, &row->exam->source, AFZ_K, q->b, q->kv_head, j, 0, row->exam->problem.d);
}

AFZ_VECTORISED double afz_exact_mass(const double *q_size, const float *k, int d, afz_floor floor) {
    double mass = 0;
#pragma omp simd reduction(+ : mass)
    for (int c = 0; c < d; c++) mass += q_size[c] * afz_size_of(&floor, k[c]);
    return mass;
}

/* Returns q . k. */
static double score_key(afz_exact_key *key, const afz_exact_row *row) {
    const afz_problem *p = &row->exam->problem;
    const afz_terms *t = &row->exam->terms;
    const afz_query *q = &row->query;
    double dot = 0, mass = 0;
    if (q->top_q > 0) {
        float k[AFZ_MAX_HEAD_SIZE];
        read_key(k, row, key->j);
        dot = afz_dot_make(&key->dot, row->q, k, p->d);
        mass = afz_exact_mass(row->q_size, k, p->d, t->k);
    }
    afz_score s = afz_score_make(t, dot, mass, q->factor);
    if (p->softcap > 0) s = afz_score_cap(t, s, p->softcap, tanh(s.value / p->softcap));
    const double alibi = afz_query_alibi(q, p->alibi_signed, key->j);
    key->size = fabs(s.value) + fabs(alibi) + fabsf(key->bias);
    key->score = q->adds ? afz_score_add(t, s, key->bias, alibi) : s;
    return dot;
}

static void extend(afz_query *q, const afz_exact_key *key, double dot) {
    const afz_score s = key->score;
    q->extent.keys++;
    q->extent.peak = afz_max(q->extent.peak, s.value);
    q->extent.lifted = afz_max(q->extent.lifted, s.value + 2 * s.slack);
    q->top_dot = afz_max(q->top_dot, fabs(dot));
    q->has_lead |= key->j < AFZ_LEAD_KEYS;
    if (key->j < q->early_end) q->early_peak = afz_max(q->early_peak, s.value);
}

void afz_exact_score(afz_exact_row *row, int part) {
    afz_query q = row->query;
    const int leading = q.sight.first_hi - q.sight.first_lo;
    const int end = afz_exact_part_start(row, part + 1);
    double top_size = 0;
    for (int at = afz_exact_part_start(row, part); at < end;) {
        const int32_t first = at < leading ? q.sight.first_lo + at : q.sight.lo + at - leading;
        const int count = (int)afz_imin(afz_imin(at < leading ? leading : end, end) - at, STRETCH);
        float bias[STRETCH], spare[STRETCH];
        afz_query_bias(bias, spare, &q, &row->exam->problem, &row->exam->source, first, count);
        for (int j = 0; j < count; j++) {
            afz_exact_key *key = &row->key[at++];
            *key = (afz_exact_key){.score = {-INFINITY, 0}, .bias = bias[j], .j = first + j};
            if (bias[j] == -INFINITY) continue;
            extend(&q, key, score_key(key, row));
            top_size = afz_max(top_size, key->size);
        }
    }
    row->parts[part].query = q;
    row->parts[part].top_size = top_size;
}

/* Because: there are at most seven roundings, each of at most 2^-precision of `size`, as tanh does
 * not enlarge a relative error; and 8 size 2^-precision <= 2^-(bits + 1). */
void afz_exact_key_score(afz_real *score, const afz_exact_row *row, const afz_exact_key *key) {
    const afz_problem *p = &row->exam->problem;
    mpfr_ptr s = afz_real_init(score, row->bits + 5 + ilogb(afz_max(key->size, 1)));
    if (key->dot.wide) {
        float k[AFZ_MAX_HEAD_SIZE];
        read_key(k, row, key->j);
        afz_dot_wide(s, row->q, k, p->d);
    } else {
        afz_dot_get(s, &key->dot);
    }
    mpfr_mul(s, s, row->factor.x, MPFR_RNDN);
    if (p->softcap > 0) {
        mpfr_div_d(s, s, p->softcap, MPFR_RNDN);
        mpfr_tanh(s, s, MPFR_RNDN);
        mpfr_mul_d(s, s, p->softcap, MPFR_RNDN);
    }
    const double alibi = afz_query_alibi(&row->query, p->alibi_signed, key->j);
    if (alibi != 0) mpfr_add_d(s, s, alibi, MPFR_RNDN);
    if (key->bias != 0) mpfr_add_d(s, s, key->bias, MPFR_RNDN);
}

static void merge_extents(afz_exact_row *row) {
    afz_query *q = &row->query;
    for (int p = 0; p < row->part_count; p++) {
        const afz_query *part = &row->parts[p].query;
        q->extent.keys += part->extent.keys;
        q->extent.peak = afz_max(q->extent.peak, part->extent.peak);
        q->extent.lifted = afz_max(q->extent.lifted, part->extent.lifted);
        q->early_peak = afz_max(q->early_peak, part->early_peak);
        q->top_dot = afz_max(q->top_dot, part->top_dot);
        q->has_lead |= part->has_lead;
        row->parts->top_size = afz_max(row->parts->top_size, row->parts[p].top_size);
    }
    for (int at = 0; row->exam->terms.normalised_p && q->extent.keys > 0 && at < row->keys; at++)
        q->extent.total += exp(row->key[at].score.value - q->extent.peak);
    afz_query_turn(q, &row->exam->terms);
}

/* The origin is within 1/4 of the largest score. The double peak is that near unless terms are
 * huge; then every key that may have the largest score is scored in full. */
static void find_origin(afz_exact_row *row) {
    const afz_query *q = &row->query;
    afz_real_of(&row->origin, q->extent.peak);
    if (AFZ_ROUGH_ERROR * row->parts->top_size <= 0.25) return;
    double reached = q->sink;
    for (const afz_exact_key *key = row->key; key < row->key + row->keys; key++)
        reached = afz_max(reached, key->score.value - AFZ_ROUGH_ERROR * key->size);
    mpfr_ptr origin = afz_real_init(&row->origin, AFZ_REAL_BITS);
    mpfr_set_d(origin, reached, MPFR_RNDN);
    for (const afz_exact_key *key = row->key; key < row->key + row->keys; key++) {
        const double doubt = AFZ_ROUGH_ERROR * key->size;
        if (doubt <= 0.125 || key->score.value + doubt < reached) continue;
        afz_real score;
        afz_exact_key_score(&score, row, key);
        mpfr_max(origin, origin, score.x, MPFR_RNDN);
    }
}

void afz_exact_turn(afz_exact_row *row, int bits) {
    const bool first_time = row->bits == 0;
    row->bits = bits;
    if (!first_time) return;
    merge_extents(row);
    find_origin(row);
    row->begun = row->query.sums;
}
