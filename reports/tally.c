#include "reports/tally.h"

#include <inttypes.h>

#include "core/map.h"

#define BIAS_STEPS 1000 /* in an ulp; finer digits would only fill the digest */

double afz_figure_of(const afz_errors *errors, afz_figure figure) {
    if (figure == AFZ_BIAS_ULPS) return errors->outward / errors->ulp_sum;
    const double relative = sqrt(errors->error_squares / errors->exact_squares);
    if (relative < AFZ_NO_ERROR) return 0;
    return figure == AFZ_RMS ? sqrt(errors->error_squares / afz_bins_total(errors->ulps))
                             : relative;
}

/* What one trial adds to each of several tallies. */
typedef struct entry {
    afz_verdict verdict;
    double worst, spread;
    const afz_errors *errors;
    afz_rounded figures[AFZ_FIGURES];
} entry;

static entry entry_of(afz_verdict verdict, double worst, double spread, const afz_errors *errors) {
    entry e = {verdict, worst, spread, errors, {{0}}};
    for (int figure = 0; figure < AFZ_FIGURES; figure++) {
        const double x = afz_figure_of(errors, figure);
        e.figures[figure] =
            afz_digest_round(figure == AFZ_BIAS_ULPS ? round(x * BIAS_STEPS) / BIAS_STEPS : x);
    }
    return e;
}

static bool tally_add(afz_tally *tally, const entry *e) {
    tally->verdicts[e->verdict]++;
    if (e->verdict == AFZ_DECLINED) return true;
    tally->worst = fmax(tally->worst, e->worst);
    tally->spread = fmax(tally->spread, e->spread);
    afz_errors_merge(&tally->errors, e->errors);
    for (int figure = 0; figure < AFZ_FIGURES; figure++)
        if (!afz_digest_add(&tally->figures[figure], e->figures[figure])) return false;
    return true;
}

static bool group_add(afz_list *groups, const char *name, const entry *e) {
    if (!*name) return true;
    afz_tally *group = afz_list_item(groups, name, sizeof *group, AFZ_MAX_GROUPS);
    return group && tally_add(group, e);
}

static bool band_add(afz_list *groups, int64_t size, const entry *e) {
    char name[24] = "";
    if (size > 0) snprintf(name, sizeof name, "%" PRId64, afz_map_band(size, 1));
    return group_add(groups, name, e);
}

static bool gradients_add(afz_account *account, const afz_result *result) {
    double worst = 0;
    for (int g = 0; g < AFZ_GRADIENTS; g++) {
        account->gradient_worst[g] = fmax(account->gradient_worst[g], result->gradient_worst[g]);
        worst = fmax(worst, result->gradient_worst[g]);
    }
    if (worst == 0 && afz_bins_total(result->gradient_errors.ratios) == 0) return true;
    const entry e = entry_of(result->verdict, worst, 0, &result->gradient_errors);
    return tally_add(&account->gradients, &e);
}

bool afz_account_add(afz_account *account, const afz_result *result, const afz_facets *facets) {
    const entry e = entry_of(result->verdict, result->worst, result->spread, &result->errors);
    if (!tally_add(&account->all, &e) || !gradients_add(account, result)) return false;
    return !facets || (group_add(&account->groups[AFZ_BY_FAMILY], facets->family, &e) &&
                       band_add(&account->groups[AFZ_BY_KEYS], facets->nk, &e) &&
                       band_add(&account->groups[AFZ_BY_HEAD_SIZE], facets->d, &e));
}

static void tally_release(void *item) {
    afz_tally *tally = item;
    for (int figure = 0; figure < AFZ_FIGURES; figure++) afz_digest_free(&tally->figures[figure]);
}

void afz_account_release(void *account) {
    afz_account *a = account;
    tally_release(&a->all);
    tally_release(&a->gradients);
    for (int by = 0; by < AFZ_GROUPINGS; by++) afz_list_free(&a->groups[by], tally_release);
}

int afz_bins_quantile(const uint64_t bins[AFZ_BINS], double share) {
    const double above = floor((1 - share) * afz_bins_total(bins) + 1e-6);
    if (above < 1 && share > 0.5 && share < 1) return -1;
    double seen = 0;
    for (int bin = AFZ_BINS - 1; bin >= 0; bin--) {
        seen += (double)bins[bin];
        if (seen > above) return bin;
    }
    return -1;
}
