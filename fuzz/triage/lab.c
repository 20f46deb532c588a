#include "fuzz/triage/lab.h"

#include "fuzz/cost.h"
#include "fuzz/triage/cause.h"

#define HANG_COST 0.25
/* No case tells how long Python will take to start, compile or interpret. So a trial that takes
 * notably long is charged a part of its time. */
#define PYTHON_DELAY 0.05
#define PYTHON_PRICE 0.4
#define HURRIED_PRICE 2.0
#define MOST_BYTES 0x1.4p29 /* of the tensors of all specimens, each of which holds them twice */

static double start_cost(const afz_lab *lab) {
    const afz_worker *worker = lab->worker;
    return worker->pid || worker->is_python ? 0 : afz_restart_cost(&worker->machine);
}

static void charge(afz_lab *lab, double cost, double started) {
    const double took = afz_seconds() - started;
    lab->budget -= cost + (lab->result.kind == AFZ_HANG ? HANG_COST : 0);
    if (lab->worker->is_python && took > PYTHON_DELAY)
        lab->budget -= (lab->hurried ? HURRIED_PRICE : PYTHON_PRICE) * took;
}

bool afz_lab_try(afz_lab *lab, const afz_case *c) {
    if (!afz_lab_is_open(lab)) return false;
    afz_worker *worker = lab->worker;
    const double started = afz_seconds(), starting = start_cost(lab);
    lab->broken = !afz_worker_try(&lab->result, worker, c, worker->timed, lab->error);
    /* A wrong output is launched and judged again, to tell what made it so. */
    const int rounds = lab->result.verdict == AFZ_FAIL ? 2 : 1;
    charge(lab, starting + rounds * afz_case_cost(c, &worker->machine), started);
    return !lab->broken;
}

bool afz_lab_fails(afz_lab *lab, const afz_case *c, afz_kind kind) {
    afz_result_decline(&lab->result, "it is past the budget");
    return afz_case_cost(c, &lab->worker->machine) < lab->budget && afz_lab_try(lab, c) &&
           lab->result.verdict == AFZ_FAIL && afz_kinds_akin(lab->result.kind, kind);
}

double afz_lab_show_cost(const afz_lab *lab, const afz_case *c) {
    const afz_machine host = {.memory = MOST_BYTES};
    return fmax(afz_case_cost(c, &host), afz_case_cost(c, &lab->worker->machine));
}

afz_specimen *afz_lab_show(afz_lab *lab, const afz_case *c, int poison) {
    const double cost = afz_lab_show_cost(lab, c) + start_cost(lab), started = afz_seconds();
    afz_specimen *specimen = NULL;
    afz_result_decline(&lab->result, "it is past the budget");
    if (!afz_lab_is_open(lab) || cost > lab->budget) return NULL;
    lab->broken = !afz_specimen_take(&specimen, &lab->result, lab->worker, c, poison, lab->error);
    charge(lab, lab->result.kind == AFZ_HANG ? INFINITY : cost, started);
    return specimen;
}

afz_specimen *afz_specimens_add(afz_specimens *specimens, afz_lab *lab, const afz_case *c) {
    afz_problem problem;
    const double bytes = specimens->bytes + afz_case_problem(&problem, c);
    if (specimens->count == AFZ_MOST_SPECIMENS || bytes > MOST_BYTES) return NULL;
    afz_specimen *specimen = afz_lab_show(lab, c, 0);
    if (!specimen || lab->result.verdict == AFZ_DECLINED) {
        afz_specimen_free(specimen);
        return NULL;
    }
    specimens->bytes = bytes;
    return specimens->of[specimens->count++] = specimen;
}
