/* A kernel under test: the problem that it is given, and what it declares.
 *
 * afz_problem and afz_kernel start with a version and a size, which never move, and grow only at
 * the end. attnfuzz reads fields past a kernel's `size` as zero, and sets a new field of a problem
 * only for a kernel that declares the feature it belongs to. So a plugin keeps working without
 * being built again. afz_tensor and afz_variant never change. A plugin of a version that attnfuzz
 * does not know is refused by name.
 */
#ifndef ATTNFUZZ_KERNEL_H
#define ATTNFUZZ_KERNEL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define AFZ_INTERFACE_VERSION 1

/* Element [b][h][i][c] is at data + b stride[0] + h stride[1] + i stride[2] + c stride[3],
 * counted in elements. An axis that is broadcast has stride 0. */
typedef struct afz_tensor {
    void *data;    /* NULL if the problem has no such tensor */
    int64_t dtype; /* an afz_dtype */
    int64_t shape[4];
    int64_t stride[4];
} afz_tensor;

/* One call of attention. Pointers are in the kernel's device's memory, unless named `host_`.
 *
 * Query head h reads key head h / (hq / hkv). In batch entry b, query i stands at the position
 * p = i + (top_left ? 0 : key length - query length). Its score for key j is made in this order:
 *
 *     s = q_descale k_descale scale (q . k)
 *     s = softcap tanh(s / softcap)                  if softcap > 0
 *     s = s + bias - slope |p - j|                   or + slope (j - p), if alibi_signed
 *
 * Key j is visible if it is inside the entry's length, and all of these hold:
 *
 *     j <= p                                         if causal
 *     j <= p + window_right                          if window_right >= 0
 *     j >= p - window_left, or j < first_keys        if window_left >= 0
 *     p >= 0 and j / chunk == p / chunk              if chunk > 0
 *     mask is true, and bias is not minus infinity
 *
 * out = v_descale softmax(s) v. A head's sink is one more logit, with no row of v. lse is the
 * natural logarithm of the softmax's denominator, sink included. A row with no visible key gives
 * zeros, and an lse of minus infinity if it has no sink. Rows of out and lse past an entry's query
 * length may be written or left. Nothing else may be written but the workspace and gradients.
 *
 * A kernel's declared conventions change what window_left, lse and an empty row mean.
 */
typedef struct afz_problem {
    uint32_t version, size;
    int32_t b, hq, hkv, d, dv;
    int32_t nq, nk; /* the longest lengths, but at least 1; nk counts spare capacity too */

    afz_tensor q;   /* [b, hq, nq, d] */
    afz_tensor k;   /* [b, hkv, nk, d] */
    afz_tensor v;   /* [b, hkv, nk, dv] */
    afz_tensor out; /* [b, hq, nq, dv] */
    afz_tensor lse; /* [b, hq, nq, 1], float32, contiguous; given if the kernel declares `lse` */

    float scale, softcap;
    int32_t causal, top_left, window_left, window_right, first_keys, chunk, alibi_signed;
    afz_tensor mask;                            /* [b, hq, nq, nk], boolean, may be broadcast */
    afz_tensor bias;                            /* [b, hq, nq, nk], may be broadcast */
    afz_tensor sinks, alibi_slopes;             /* [1, hq, 1, 1], float32 */
    afz_tensor q_descale, k_descale, v_descale; /* [b, hkv, 1, 1], float32, may be broadcast;
                                                   given for a tensor in an 8-bit format */

    /* [b]. Given in every case to a kernel that declares `lengths`, `query_lengths`, `packed` or
     * `paged`, and otherwise NULL. The host's copies are always there. */
    const int32_t *q_lengths, *k_lengths;
    const int32_t *host_q_lengths, *host_k_lengths;

    /* [b + 1], if packed. Then q, out and lse have one batch entry, of stride 0, in which query i
     * of entry b is row cu_seqlens_q[b] + i. So have k and v, unless they are paged. */
    const int32_t *cu_seqlens_q, *cu_seqlens_k;

    /* If page_size > 0, k and v are [pages, hkv, page_size, d or dv], and key j of entry b is row
     * j % page_size of page number page_table[b page_table_stride + j / page_size] (dense), or
     * page_indices[page_indptr[b] + j / page_size] (CSR). The other table is NULL. */
    int32_t page_size, page_table_stride;
    const int32_t *page_table, *page_indptr, *page_indices;

    void *workspace;
    size_t workspace_size;
    const int64_t *params; /* of the variant being run; NULL if the kernel has no variants */
    const void *context;   /* the kernel's own `context` */
    void *state;           /* what `prepare` returned */

    /* If the case asks for gradients: grad_out, which is an input, and those that are wanted. Each
     * gradient is that of sum(grad_out out), and has its tensor's shape and format, with strides of
     * its own. That of an 8-bit tensor is bf16, and is by the descaled values.
     *
     * grad_q, grad_k and grad_v are packed if their tensors are, but never broadcast or paged: with
     * pages, grad_k and grad_v are [b, hkv, nk, d or dv]. Their rows past an entry's length may be
     * written or left, as may grad_bias for spare capacity. Where the bias is broadcast, so is
     * grad_bias, which holds the sum. Every other element must be written, with zero if no visible
     * pair adds to it; none starts as zero. */
    afz_tensor grad_out, grad_q, grad_k, grad_v, grad_bias, grad_sinks;
} afz_problem;

/* A named set of parameters, such as tile sizes. It is checked and timed as `kernel/variant`. */
typedef struct afz_variant {
    const char *name;
    int64_t params[8];
} afz_variant;

typedef enum afz_device { AFZ_CPU = 0, AFZ_CUDA = 1 } afz_device;

typedef enum afz_workspace_policy {
    AFZ_WORKSPACE_DIRTY = 0,      /* holds anything */
    AFZ_WORKSPACE_ZERO_FIRST = 1, /* zero at a case's first launch, then as the kernel left it */
    AFZ_WORKSPACE_ZERO_EACH = 2   /* zero at every launch; the clearing is not timed */
} afz_workspace_policy;

/* Only `name`, `formats` and `launch` are needed: zero is every other field's default.
 * docs/kernels.md lists the words that the strings take. */
typedef struct afz_kernel {
    uint32_t version, size; /* AFZ_INTERFACE_VERSION and sizeof(afz_kernel) */
    const char *name;
    const char *summary; /* one line for `attnfuzz list` */
    int32_t device;      /* an afz_device */

    const char *formats;     /* of q, as in "f16 bf16" */
    const char *features;    /* what it takes beyond plain attention, as in "gqa causal lse" */
    const char *domain;      /* what it needs, as in "d=64|128 nk=nq layout=bshd" */
    const char *conventions; /* what it means, as in "align=top-left lse=base2 deterministic" */
    const char *contract;    /* where it rounds, as in "flash scaled_q"; "flash" by default */
    int32_t alignment;       /* bytes that divide the address of each row of q, k, v and out */
    int32_t workspace_policy;

    const afz_variant *variants; /* ends with a variant whose name is NULL */
    const void *context;         /* handed back in every problem */

    /* These three see shapes, strides and addresses, and must not read device memory. */
    int (*choose)(const afz_problem *problem); /* the variant that the bare name runs; by default
                                                  the first that does not decline */
    const char *(*decline)(const afz_problem *problem); /* a reason, or NULL to take the case */
    size_t (*workspace_size)(const afz_problem *problem);

    /* Planning that is not timed. Returns 0 or an error code. */
    int (*prepare)(void **state, const afz_problem *problem, void *stream);
    void (*release)(void *state);

    /* Starts the work on `stream`, a cudaStream_t (NULL on the CPU). Returns 0 or an error code.
     * A plugin has a CUDA runtime of its own, so it must return its own cudaGetLastError(). */
    int (*launch)(const afz_problem *problem, void *stream);

    /* Needed with the feature `grad`. Starts the backward pass, and returns as `launch` does. If
     * the problem has a grad_out, this follows `launch`, with the same problem, and comes before
     * `release`. It finds out, lse, the workspace and `state` as `launch` left them, and writes
     * only gradients and the workspace. Each call has a `launch` of its own, even while it is
     * timed; but then it may be captured in a CUDA graph, which is replayed after each `launch`. */
    int (*backward)(const afz_problem *problem, void *stream);
} afz_kernel;

/* The one function that a plugin exports: its kernels, by index from 0, and then NULL. */
__attribute__((visibility("default"))) const afz_kernel *afz_plugin_kernel(int index);

#ifdef __cplusplus
}
#endif

#endif
