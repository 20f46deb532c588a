/* From a reading to its scores. */
#include "oracle/meanings/reading.h"

void afz_reading_begin(afz_reading *r, const afz_exhibit *e, int64_t row) {
    const afz_problem *p = &e->exam.problem;
    const afz_geometry geometry = afz_problem_geometry(p);
    memset(r, 0, sizeof *r); /* readings are compared as bytes */
    r->exhibit = e;
    r->row = row;
    r->b = row / p->nq / p->hq;
    r->h = row / p->nq % p->hq;
    r->i = row % p->nq;
    r->nq = p->host_q_lengths[r->b];
    r->nk = r->stored = p->host_k_lengths[r->b];
    r->p = e->placed;
    for (int role = 0; role < AFZ_ROLES; role++) {
        const bool by_key_head =
            role == AFZ_K || role == AFZ_V || (role >= AFZ_Q_DESCALE && role <= AFZ_V_DESCALE);
        r->entry[role] = r->b;
        r->head[role] = by_key_head ? r->h / (p->hq / p->hkv) : r->h;
    }
    r->lookup_keys = 1;
    r->first_page = r->stale_page = -1;
    r->sight = afz_sight_of(&geometry, r->i, r->nq, r->nk);
    for (int on = 0; on < AFZ_FACTORS; on++) r->factor[on] = 1;
    r->sink_count = 1;
    r->slips.row_of_d = row;
    r->slips.lse_factor = 1;
    for (int g = 0; g < AFZ_GRADIENTS; g++) r->slips.gain[g] = 1;
    r->lse_scale = e->exam.terms.lse_scale;
    r->empty_lse = e->exam.terms.empty_lse;
}

/* Memory outside a tensor's buffer holds zeros. */
static void load(float *out, const afz_reading *r, int role, int64_t offset, int count) {
    const afz_tensor *t = afz_problem_tensor(&r->p, role);
    const afz_buffer *buffer = &r->exhibit->buffers[role];
    const int64_t size = afz_dtype_size((int)t->dtype);
    if (r->wrapped >> role & 1) offset = (uint32_t)(offset * size) / size;
    const int64_t first = ((char *)t->data - buffer->at) / size + offset;
    const int64_t held = buffer->bytes / size;
    if (count > 1 && t->stride[3] == 1 && first >= 0 && first + count <= held) {
        afz_values_load(out, buffer->at, (int)t->dtype, first, count);
        return;
    }
    for (int c = 0; c < count; c++) {
        const int64_t at = first + c * t->stride[3];
        out[c] = at >= 0 && at < held ? afz_value_load(buffer->at, (int)t->dtype, at) : 0;
    }
}

/* An element of this row of a mask or a bias, or with j = 0 a head's scalar. */
static double element(const afz_reading *r, int role, int64_t j, double absent) {
    const afz_tensor *t = afz_problem_tensor(&r->p, role);
    if (!t->data || (j >= r->stored && role <= AFZ_BIAS)) return absent;
    const int64_t i = role <= AFZ_BIAS ? r->i : 0;
    float x;
    load(&x, r, role, afz_tensor_row(t, r->entry[role], r->head[role], i) + j * t->stride[3], 1);
    return x;
}

void afz_reading_query(float *out, const afz_reading *r, int role) {
    const int64_t offset = afz_placed_row(&r->p, role, r->entry[role], r->head[role], r->i);
    load(out, r, role, offset, role == AFZ_Q ? r->p.d : r->p.dv);
}

void afz_reading_key(float *out, const afz_reading *r, int role, int64_t j) {
    const afz_tensor *t = afz_problem_tensor(&r->p, role);
    const int channels = role == AFZ_K ? r->p.d : r->p.dv;
    if (j >= r->stored && r->tail == AFZ_TAIL_ZEROS) {
        memset(out, 0, sizeof *out * (size_t)channels);
        return;
    }
    if (r->tail == AFZ_TAIL_LAST_KEY) j = afz_imin(j, r->stored - 1);
    const int64_t past = r->lookup_keys > 1 ? j % r->lookup_keys : 0;
    int64_t offset = afz_placed_row(&r->p, role, r->entry[role], r->head[role], j - past);
    const int64_t size = r->p.page_size;
    if (size && (r->first_page >= 0 || j / size == r->stale_page))
        offset = afz_tensor_row(t, r->first_page >= 0 ? r->first_page + j / size : r->instead,
                                r->head[role], j % size);
    load(out, r, role, offset + past * t->stride[2], channels);
}

/* What all of a row's scores share. */
typedef struct query {
    float q[AFZ_MAX_HEAD_SIZE];
    double before_cap, after_cap; /* the scale and the descales */
    double cap, slope;
} query;

static void read_query(query *q, const afz_reading *r) {
    afz_reading_query(q->q, r, AFZ_Q);
    const double scale = r->p.scale * r->factor[AFZ_ON_SCALE];
    const double of_q = element(r, AFZ_Q_DESCALE, 0, 1), of_k = element(r, AFZ_K_DESCALE, 0, 1);
    q->after_cap = r->cap_place == AFZ_CAP_BEFORE_SCALE       ? scale
                   : r->cap_place == AFZ_CAP_BEFORE_K_DESCALE ? of_k
                   : r->cap_place == AFZ_CAP_BEFORE_DESCALES  ? of_q * of_k
                                                              : 1;
    q->before_cap = q->after_cap != 0 ? scale * of_q * of_k / q->after_cap : 0;
    q->cap = fabs(r->p.softcap * r->factor[AFZ_ON_CAP]);
    q->slope = element(r, AFZ_SLOPES, 0, 0) * r->factor[AFZ_ON_SLOPE];
}

AFZ_VECTORISED static afz_score product(const afz_reading *r, const query *q, int64_t j) {
    const afz_terms *t = &r->exhibit->exam.terms;
    float k[AFZ_MAX_HEAD_SIZE];
    afz_reading_key(k, r, AFZ_K, j);
    double dot = 0, mass = 0;
#pragma omp simd reduction(+ : dot, mass)
    for (int c = 0; c < r->p.d; c++) {
        dot += (double)q->q[c] * k[c];
        mass += afz_size_of(&t->q, q->q[c]) * afz_size_of(&t->k, k[c]);
    }
    return afz_score_make(t, dot, mass, q->before_cap);
}

static afz_score capped(const afz_terms *t, afz_score s, double cap) {
    return cap > 0 ? afz_score_cap(t, s, cap, tanh(s.value / cap)) : s;
}

static afz_scored pair_of(const afz_reading *r, const query *q, int64_t j) {
    const afz_terms *t = &r->exhibit->exam.terms;
    const bool kept_anyway = j >= r->hidden_lo && j < r->hidden_hi;
    const double bias = element(r, AFZ_BIAS, j, 0);
    const bool seen = afz_sight_has(&r->sight, (int32_t)j) && element(r, AFZ_MASK, j, 1) != 0;
    if (seen ? bias == -INFINITY : !kept_anyway) return (afz_scored){.score.value = -INFINITY};
    if (!seen && !r->hidden_adds)
        return (afz_scored){{r->hidden_score, t->added * fabs(r->hidden_score)}, {0, 0}, 1, true};
    afz_score s = product(r, q, j);
    const afz_score uncapped = s;
    if (r->cap_place != AFZ_CAP_LAST) s = capped(t, s, q->cap);
    s = (afz_score){s.value * q->after_cap, s.slack * fabs(q->after_cap)};
    const double distance = (double)(j - r->sight.position);
    const double alibi = q->slope * (r->p.alibi_signed ? distance : -fabs(distance));
    const double added = bias * r->factor[AFZ_ON_BIAS] + (seen ? 0 : r->hidden_score);
    if (added != 0 || alibi != 0) s = afz_score_add(t, s, added, alibi);
    if (r->cap_place == AFZ_CAP_LAST) s = capped(t, s, q->cap);
    return (afz_scored){s, uncapped, 1, !seen};
}

void afz_reading_score(afz_reading *r, afz_scored *pairs) {
    query q;
    read_query(&q, r);
    r->pairs = pairs;
    r->count = afz_reading_span(r);
    for (int64_t j = 0; j < r->count; j++) {
        pairs[j] = pair_of(r, &q, j);
        if (!(pairs[j].score.value < INFINITY)) r->fate = AFZ_SURELY_NONFINITE;
    }
    r->sink = r->p.sinks.data
                  ? element(r, AFZ_SINKS, 0, 0) * r->factor[AFZ_ON_SINK] + log(r->sink_count)
                  : -INFINITY;
    r->v_descale = element(r, AFZ_V_DESCALE, 0, 1) * r->factor[AFZ_ON_OUTPUT];
}

double afz_reading_peak(const afz_reading *r, int64_t from, int64_t to) {
    double peak = -INFINITY;
    for (int64_t j = from; j < afz_imin(to, r->count); j++)
        peak = afz_max(r->pairs[j].score.value, peak);
    return peak;
}
