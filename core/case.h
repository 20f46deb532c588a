/* A case: one short line of text that determines every tensor of a trial. */
#ifndef AFZ_CORE_CASE_H
#define AFZ_CORE_CASE_H

#include "core/dtype.h"
#include "core/geometry.h"

AFZ_BEGIN_C

enum {
    AFZ_CASE_FORMAT = 1,
    AFZ_CASE_TEXT = 8192,  /* bytes that hold any canonical case */
    AFZ_MAX_LENGTHS = 256, /* entries in a list of lengths */
    AFZ_MAX_LENGTH = 1 << 24,
    AFZ_MAX_HEAD_SIZE = 1024,
    AFZ_TENSORS_PATH = 768,
};

/* The tensors of a problem. Those before AFZ_LAID_OUT have a layout of their own. */
typedef enum afz_role {
    AFZ_Q,
    AFZ_K,
    AFZ_V,
    AFZ_OUT,
    AFZ_MASK,
    AFZ_BIAS,
    AFZ_LSE,
    AFZ_SINKS,
    AFZ_SLOPES,
    AFZ_Q_DESCALE,
    AFZ_K_DESCALE,
    AFZ_V_DESCALE,
    AFZ_GRAD_OUT,
    AFZ_GRAD_Q,
    AFZ_GRAD_K,
    AFZ_GRAD_V,
    AFZ_GRAD_BIAS,
    AFZ_GRAD_SINKS,
    AFZ_ROLES,
    AFZ_LAID_OUT = AFZ_LSE
} afz_role;

extern const char *const afz_role_names[AFZ_ROLES]; /* as files and messages name them */

AFZ_INLINE afz_tensor *afz_problem_tensor(const afz_problem *p, int role) {
    const afz_tensor *const all[AFZ_ROLES] = {
        &p->q,         &p->k,         &p->v,         &p->out,          &p->mask,
        &p->bias,      &p->lse,       &p->sinks,     &p->alibi_slopes, &p->q_descale,
        &p->k_descale, &p->v_descale, &p->grad_out,  &p->grad_q,       &p->grad_k,
        &p->grad_v,    &p->grad_bias, &p->grad_sinks};
    return (afz_tensor *)all[role];
}

/* The tensor that a role is the gradient of; any other role is its own. */
AFZ_INLINE int afz_role_primal(int role) {
    const int primals[] = {AFZ_OUT, AFZ_Q, AFZ_K, AFZ_V, AFZ_BIAS, AFZ_SINKS};
    return role < AFZ_GRAD_OUT ? role : primals[role - AFZ_GRAD_OUT];
}

/* The bit of a case's `grad` that asks for a gradient. */
AFZ_INLINE int64_t afz_grad_bit(int role) {
    return 1 << (role - AFZ_GRAD_Q);
}

enum { AFZ_NO_MASK, AFZ_RANDOM, AFZ_BLOCKS, AFZ_PAD_LEFT, AFZ_PAD_RIGHT, AFZ_TREE };
enum { AFZ_EMPTY_ROWS = 1, AFZ_EMPTY_TILES = 2 };
enum { AFZ_NO_BIAS, AFZ_BIAS_NORMAL, AFZ_BIAS_LARGE, AFZ_BIAS_INF, AFZ_BIAS_LEAST };
enum { AFZ_NO_ALIBI, AFZ_ALIBI_ABSOLUTE, AFZ_ALIBI_SIGNED };
enum { AFZ_PAGES_SHUFFLED, AFZ_PAGES_ORDERED, AFZ_PAGES_SHARED };
enum { AFZ_PER_TENSOR, AFZ_PER_HEAD, AFZ_PER_BATCH };
enum { AFZ_DOUT_NORMAL, AFZ_DOUT_ROW, AFZ_DOUT_CHANNEL, AFZ_DOUT_NEEDLES, AFZ_DOUT_ONES };

typedef struct afz_layout {
    int64_t order;  /* index in afz_order_names; 0 is bhsd */
    int64_t gap[4]; /* elements added to each axis's stride */
    int64_t offset; /* elements between an aligned address and the first */
    int64_t repeat; /* bit `axis` is set if the axis has stride 0 */
} afz_layout;

/* `count` is 1 if every batch entry has the same length. Entries past it are zero. */
typedef struct afz_lengths {
    int64_t count, of[AFZ_MAX_LENGTHS];
} afz_lengths;

/* Every field is a key of docs/cases.md. */
typedef struct afz_case {
    int64_t b, hq, hkv, d, dv;
    int64_t dtype, kv_dtype, out_dtype, descale;
    double scale; /* a float32, or NaN for 1 / sqrt(d) */
    double softcap;
    int64_t causal, top_left, window[2], first_keys, chunk;
    int64_t mask, mask_empty, bias, bias_dtype, density, block, alibi, sinks;
    int64_t spare, packed, page, pages, csr, pool, qkv, busy_stream, repeats;
    afz_layout layout[AFZ_LAID_OUT];
    int64_t grad, dout, dout_order;
    int64_t values, strength, position, seed;
    afz_lengths nq, nk;
    char tensors[AFZ_TENSORS_PATH]; /* empty, or the file that holds the inputs, %-escaped */
} afz_case;

/* The keys that a text set, one bit for each row of afz_keys. */
__extension__ typedef unsigned __int128 afz_key_set;

void afz_case_default(afz_case *c);

/* Reads `key=value` words into a settled, valid case. `typed` may be NULL. */
bool afz_case_parse(afz_case *c, afz_key_set *typed, const char *text, afz_error *error);

/* Writes the canonical text, which afz_case_parse reads back to the same case. */
void afz_case_format(char text[AFZ_CASE_TEXT], const afz_case *c);

/* Puts keys that have no effect back to their defaults, and shortens lists of equal lengths. */
void afz_case_settle(afz_case *c);

/* Whether the keys agree with each other, and every size is within the stated limits. */
bool afz_case_check(const afz_case *c, afz_error *error);

bool afz_case_differs(const afz_case *a, const afz_case *b);

AFZ_INLINE int64_t afz_length_at(const afz_lengths *lengths, int64_t b) {
    return lengths->of[lengths->count > 1 ? b : 0];
}

int64_t afz_lengths_max(const afz_lengths *lengths);
int64_t afz_lengths_min(const afz_lengths *lengths);

/* The bits of `grad` whose tensors the case has. */
int64_t afz_case_differentiable(const afz_case *c);

float afz_case_scale(const afz_case *c);
afz_geometry afz_case_geometry(const afz_case *c);

/* Query-key pairs that the geometry leaves visible, over all heads. Long entries are sampled. */
double afz_case_pairs(const afz_case *c);

/* The case as the oracle reads it: every tensor contiguous and padded to the longest lengths, with
 * stride 0 where a mask, bias or descale is broadcast. No pointer is set. A tensor that the case
 * does not have has shape[0] == 0. Returns the bytes of all tensors together. */
double afz_case_problem(afz_problem *p, const afz_case *c);

/* The bytes from a tensor's first element to the end of its last. */
int64_t afz_tensor_bytes(const afz_tensor *t);

AFZ_END_C
#endif
