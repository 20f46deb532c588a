/* A problem as a kernel's parameter, with what the host works out about its scores. */
#ifndef AFZ_KERNELS_CUDA_COMMON_SCORING_CUH
#define AFZ_KERNELS_CUDA_COMMON_SCORING_CUH

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "kernels/cuda/problem.cuh"

namespace afz {

/* A family's plan derives from this. */
struct Scoring {
    afz_problem p;
    Geometry geometry;

    /* If the scores are only multiplied by a positive scale, that is left to the exponential, and
     * `unit` is the scale. Otherwise they are formed in full, and `unit` is 1. */
    bool forms_scores;
    float unit, unit_log2; /* the second is `unit` times log2(e) */
    float scale_over_cap;

    static bool must_form(const afz_problem &p) {
        const bool plain_scale = p.scale >= FLT_MIN && p.scale <= FLT_MAX / 2;
        return !plain_scale || p.softcap > 0 || p.bias.data || p.alibi_slopes.data || p.sinks.data;
    }

    static Scoring of(const afz_problem &p) {
        return of(p, must_form(p));
    }

    static Scoring of(const afz_problem &p, bool forms) {
        const float unit = forms ? 1 : p.scale;
        const float over_cap = p.softcap > 0 ? p.scale / p.softcap : 0;
        return {p,    Geometry::of(p),       forms,
                unit, float(unit * M_LOG2E), std::clamp(over_cap, -FLT_MAX, FLT_MAX)};
    }
};

} // namespace afz

#endif
