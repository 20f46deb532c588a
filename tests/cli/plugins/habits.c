/* Kernels that use each part of the interface, and kernels that misbehave in causal cases. */
#include "example.h"

#include <fenv.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WORKSPACE_BYTES = 100, BROKEN_PROMISE = 99 };

static int attend(const afz_problem *p, void *stream) {
    return example_kernel(0)->launch(p, stream);
}

/* Variants: `short` takes up to 64 keys, and `long` any number. */

static const afz_variant tiles[] = {{"short", {64}}, {"long", {INT32_MAX}}, {NULL, {0}}};

static int say_variant(const afz_problem *p, void *stream) {
    printf("nk=%d ran on %s\n", p->nk, p->params[0] == 64 ? "short" : "long");
    return attend(p, stream);
}

static const char *decline_long(const afz_problem *p) {
    return p->nk > p->params[0] ? "too many keys for this tile" : NULL;
}

static int choose_by_parity(const afz_problem *p) {
    return p->nk % 2;
}

static int choose_none(const afz_problem *p) {
    return p->nk + 2;
}

/* Plans: each says when it is made and released, and a launch must get its own. */

static const char context[] = "the context";

static int prepare(void **state, const afz_problem *p, void *stream) {
    (void)stream;
    if (p->causal) return 7;
    void **plan = malloc(sizeof *plan);
    if (plan) *plan = p->out.data;
    *state = plan;
    puts("prepared");
    return plan == NULL;
}

static int launch_planned(const afz_problem *p, void *stream) {
    const int kept = *(void **)p->state == p->out.data && p->context == context;
    return kept ? attend(p, stream) : BROKEN_PROMISE;
}

static void release(void *state) {
    puts("released");
    free(state);
}

/* Workspaces: these say what they find there, and leave it full of ones. */

static size_t workspace_size(const afz_problem *p) {
    (void)p;
    return WORKSPACE_BYTES;
}

static size_t too_much(const afz_problem *p) {
    return p->causal ? SIZE_MAX : 0;
}

static int say_workspace(const afz_problem *p, void *stream) {
    const unsigned char *bytes = p->workspace;
    if (p->workspace_size != WORKSPACE_BYTES || memcmp(bytes, bytes + 1, WORKSPACE_BYTES - 1) != 0)
        return BROKEN_PROMISE;
    printf("%d\n", bytes[0]);
    memset(p->workspace, 1, WORKSPACE_BYTES + (size_t)p->causal);
    return attend(p, stream);
}

/* Each kernel's context is what it does wrong. */
static int misbehave(const afz_problem *p, void *stream) {
    const char *how = p->causal ? p->context : "";
    if (*how) printf("about to %s\n", how);
    if (strcmp(how, "exit") == 0) exit(0);
    if (strcmp(how, "abort") == 0) abort();
    if (strcmp(how, "crash") == 0) raise(SIGSEGV);
    while (strcmp(how, "hang") == 0) pause();
    if (strcmp(how, "orphan") == 0) {
        if (fork() == 0) execlp("sleep", "sleep", "600", NULL);
        abort();
    }
    return strcmp(how, "refuse") == 0 ? 3 : attend(p, stream);
}

/* Starts a program, as a compiler might be started, and then hangs. */
static int brood(const afz_problem *p, void *stream) {
    if (fork() == 0) execlp("sleep", "sleep", "600", NULL);
    return misbehave(p, stream);
}

/* Wrong once this process has met a causal case. */
static int hold_grudge(const afz_problem *p, void *stream) {
    static int offended;
    offended |= p->causal;
    return offended && !p->causal ? BROKEN_PROMISE : attend(p, stream);
}

/* Wrong in every 23rd launch of a causal case. */
static int flicker(const afz_problem *p, void *stream) {
    static int launches;
    const int status = attend(p, stream);
    if (p->causal && ++launches % 23 == 0)
        afz_value_store(p->out.data, (int)p->out.dtype, 0, 60000);
    return status;
}

/* Right in the two launches of a trial, and idle once it is timed. */
static int tire(const afz_problem *p, void *stream) {
    static int launches;
    return ++launches > 3 ? 0 : attend(p, stream);
}

/* Leaves another rounding mode set, and expects to find it again. */
static int round_down(const afz_problem *p, void *stream) {
    static int launches;
    if (launches++ && fegetround() != FE_TOWARDZERO) return BROKEN_PROMISE;
    fesetround(FE_TONEAREST);
    const int status = attend(p, stream);
    fesetround(FE_TOWARDZERO);
    return status;
}

/* Does not write the rows that see no key. */
static int skip_empty_rows(const afz_problem *p, void *stream) {
    const int empty = p->causal && p->nq > p->nk ? p->nq - p->nk : 0;
    afz_problem rest = *p;
    rest.nq -= empty;
    rest.q.data = (uint16_t *)p->q.data + empty * p->q.stride[2];
    rest.out.data = (uint16_t *)p->out.data + empty * p->out.stride[2];
    return attend(&rest, stream);
}

static int prepare_forever(void **state, const afz_problem *p, void *stream) {
    (void)state, (void)stream;
    while (p->causal) pause();
    return 0;
}

#define KERNEL(NAME)                                                                               \
    .version = AFZ_INTERFACE_VERSION, .size = sizeof(afz_kernel), .name = (NAME),                  \
    .formats = "f16", .features = "causal", .domain = "d=1..64 nq=1..8 nk=1..200 b=1 hq=1",        \
    .contract = "f32"
#define WORKSPACE(NAME, POLICY)                                                                    \
    KERNEL(NAME), .workspace_policy = (POLICY), .workspace_size = workspace_size,                  \
                  .launch = say_workspace
#define MISBEHAVING(NAME) KERNEL(NAME), .context = (NAME), .launch = misbehave

const afz_kernel *afz_plugin_kernel(int index) {
    static const afz_kernel kernels[] = {
        {KERNEL("tiled"), .variants = tiles, .decline = decline_long, .launch = say_variant},
        {KERNEL("chosen"), .variants = tiles, .choose = choose_by_parity, .launch = say_variant},
        {KERNEL("lost"), .variants = tiles, .choose = choose_none, .launch = attend},
        {KERNEL("planned"), .context = context, .prepare = prepare, .release = release,
         .launch = launch_planned},
        {KERNEL("dithering"), .prepare = prepare_forever, .launch = attend},
        {KERNEL("resentful"), .launch = hold_grudge},
        {KERNEL("flickering"), .launch = flicker},
        {KERNEL("tiring"), .launch = tire},
        {KERNEL("rounding"), .launch = round_down},
        {KERNEL("sparing"), .conventions = "deterministic empty_rows=any",
         .launch = skip_empty_rows},
        {KERNEL("greedy"), .workspace_size = too_much, .launch = attend},
        {WORKSPACE("dirty", AFZ_WORKSPACE_DIRTY)},
        {WORKSPACE("zero_first", AFZ_WORKSPACE_ZERO_FIRST)},
        {WORKSPACE("zero_each", AFZ_WORKSPACE_ZERO_EACH)},
        {MISBEHAVING("exit")},
        {MISBEHAVING("abort")},
        {MISBEHAVING("crash")},
        {MISBEHAVING("hang")},
        {MISBEHAVING("orphan")},
        {MISBEHAVING("refuse")},
        {KERNEL("brooding"), .context = "hang", .launch = brood},
    };
    return (size_t)index < sizeof kernels / sizeof *kernels ? &kernels[index] : NULL;
}
