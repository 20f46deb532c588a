#include "fuzz/cost.h"

/* Seconds for each thing, roughly as on one core of a recent x86-64, and on a Hopper GPU. */
typedef struct prices {
    double trial, value, score_value, product, pair, head, key, stretch, restart;
} prices;

static const prices on_cpu = {4e-5, 2e-9, 6e-9, 2e-10, 1.5e-8, 2e-6, 1.5e-6, 1e-5, 5e-3};
static const prices on_gpu = {3e-4, 2.7e-11, 5e-12, 6e-14, 1.6e-11, 2.2e-7, 1e-7, 1.6e-4, 0.7};

/* What gradients add, for each thing. It is about half of what they take, so that their cases are
 * not cut much smaller than the others. */
static const prices gradients_on_cpu = {.value = 1e-8, .product = 4e-10, .pair = 4e-8};
static const prices gradients_on_gpu = {
    .value = 2e-9, .product = 2e-12, .pair = 1e-10, .key = 1e-7};

static double gradients_cost(const afz_problem *p, const prices *price) {
    const double queries = (double)p->b * p->hq * p->nq, width = p->d + p->dv;
    const double values = queries * p->d + (double)p->b * p->hkv * p->nk * width +
                          (double)afz_tensor_bytes(&p->grad_bias) / 2;
    return price->value * values + (price->product * width + price->pair) * queries * p->nk +
           price->key * (p->nk + (double)p->nq * p->hq / p->hkv);
}

double afz_case_cost(const afz_case *c, const afz_machine *machine) {
    const prices *price = *machine->gpu ? &on_gpu : &on_cpu;
    afz_problem p;
    afz_plan plan;
    afz_error ignored;
    double bytes = afz_case_problem(&p, c);
    bytes += (double)afz_gradients_scratch_size(&p);
    if (!afz_plan_make(&plan, c, &p, &ignored) || bytes + plan.bytes > machine->memory)
        return INFINITY;
    const double heads = (double)p.b * p.hq;
    const double pairs = heads * p.nq * p.nk;
    const double width = p.d + p.dv;
    const double values = (heads * p.nq + (double)p.b * p.hkv * p.nk) * (width + 32);
    double stretches = 0;
    for (int role = 0; role < AFZ_LAID_OUT; role++)
        stretches += plan.of[role].stretches > 1 ? (double)plan.of[role].stretches : 0;
    /* A kernel's tile of queries costs about the same however few of them there are. */
    const double tiled_pairs = heads * (p.nq + (*machine->gpu ? 32 : 1)) * p.nk;
    const double once = price->trial + price->value * (values + plan.bytes / 16) +
                        price->score_value * pairs * (!!c->mask + !!c->bias) +
                        (price->product * width + price->pair) * tiled_pairs + price->head * heads +
                        price->key * p.nk + price->stretch * stretches;
    const double more =
        c->grad ? gradients_cost(&p, *machine->gpu ? &gradients_on_gpu : &gradients_on_cpu) : 0;
    return (once + more) *
           (1 + (double)c->repeats / 3); /* the launches are about a third of a trial */
}

double afz_restart_cost(const afz_machine *machine) {
    return (*machine->gpu ? &on_gpu : &on_cpu)->restart;
}
