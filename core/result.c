#include "core/result.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

const char *const afz_verdict_names[AFZ_VERDICTS] = {"pass", "fail", "declined", "inconclusive"};
const char *const afz_kind_names[AFZ_KINDS] = {"",          "limit",     "spread", "nonfinite",
                                               "unwritten", "overwrite", "stale",  "unstable",
                                               "error",     "crash",     "hang"};
const char *const afz_gradient_names[AFZ_GRADIENTS] = {"", "dq", "dk", "dv", "dbias", "dsinks"};

const char *afz_witness_tensor(const afz_witness *witness) {
    if (witness->gradient) return afz_gradient_names[witness->gradient];
    return witness->in_lse ? "lse" : "out";
}

afz_element_name afz_witness_name(const afz_witness *witness) {
    const int first = witness->gradient == AFZ_IN_DSINKS;
    const int end = first ? 2 : 4 - witness->in_lse;
    afz_element_name name = {""};
    afz_append(name.text, sizeof name.text, "%s", afz_witness_tensor(witness));
    for (int axis = first; axis < end; axis++)
        afz_append(name.text, sizeof name.text, "%c%" PRId64 "%s", axis == first ? '[' : ',',
                   witness->index[axis], axis == end - 1 ? "]" : "");
    return name;
}

static void conclude(afz_result *result, afz_verdict verdict, afz_kind kind, const char *format,
                     va_list args) {
    result->verdict = verdict;
    result->kind = kind;
    vsnprintf(result->detail, sizeof result->detail, format, args);
}

void afz_result_fail(afz_result *result, afz_kind kind, const char *format, ...) {
    va_list args;
    va_start(args, format);
    conclude(result, AFZ_FAIL, kind, format, args);
    va_end(args);
}

void afz_result_decline(afz_result *result, const char *format, ...) {
    va_list args;
    va_start(args, format);
    conclude(result, AFZ_DECLINED, AFZ_NO_KIND, format, args);
    va_end(args);
}

void afz_errors_merge(afz_errors *total, const afz_errors *part) {
    for (int bin = 0; bin < AFZ_BINS; bin++) {
        total->ulps[bin] += part->ulps[bin];
        total->ratios[bin] += part->ratios[bin];
    }
    total->error_squares += part->error_squares;
    total->exact_squares += part->exact_squares;
    total->outward += part->outward;
    total->ulp_sum += part->ulp_sum;
    total->largest = fmax(total->largest, part->largest);
}
