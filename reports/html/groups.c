/* Charts of a format's cases, grouped by key count and by head size. */
#include <stdlib.h>

#include "reports/html/page.h"
#include "reports/html/plot.h"

static const struct chart {
    const char *title, *across, *up;
    afz_grouping by;
    afz_figure figure;
} charts[] = {
    {"Error against key count", "keys, up to", "relative RMS error", AFZ_BY_KEYS, AFZ_RELATIVE},
    {"Bias against key count", "keys, up to", "mean error away from zero, ulps", AFZ_BY_KEYS,
     AFZ_BIAS_ULPS},
    {"Error against head size", "head size, up to", "relative RMS error", AFZ_BY_HEAD_SIZE,
     AFZ_RELATIVE},
};

static double least_first(const void *group) {
    return -strtod(((const afz_tally *)group)->name, NULL);
}

static afz_point *add_points(afz_point *next, const afz_kernel_summary *kernel,
                             const afz_list *groups, afz_figure figure) {
    for (int at = -1; (at = afz_html_next(groups, at, least_first)) >= 0;) {
        const afz_tally *group = groups->items[at];
        const afz_digest *digest = &group->figures[figure];
        *next++ = (afz_point){kernel, -least_first(group), afz_digest_median(digest),
                              afz_digest_quantile(digest, 0.25), afz_digest_quantile(digest, 0.75)};
    }
    return next;
}

void afz_plot_accounts(FILE *file, const afz_kernel_summary *const *kernels,
                       const afz_account *const *accounts, int count) {
    afz_point *points = calloc((size_t)count * (AFZ_MAX_GROUPS + 1), sizeof *points);
    for (const struct chart *c = charts; points && c < charts + AFZ_COUNT(charts); c++) {
        afz_point *end = points;
        for (int k = 0; k < count; k++)
            end = add_points(end, kernels[k], &accounts[k]->groups[c->by], c->figure);
        const afz_scale scale = c->figure == AFZ_BIAS_ULPS ? AFZ_SCALE_SIGNED : AFZ_SCALE_ERROR;
        afz_plot_write(file, (afz_plot){c->title,
                                        count == 1 ? AFZ_BANDED : AFZ_LINES,
                                        {c->across, .scale = AFZ_SCALE_LENGTH},
                                        {c->up, .scale = scale},
                                        points,
                                        (int)(end - points)});
    }
    free(points);
}
