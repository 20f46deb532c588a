/* Which axis of a saved array is the batch, the head, the position and the channel. */
#include "runner/verify_parts.h"

static const char all_axes[] = "bhsd";

static afz_shape_text shape_of(const afz_verifying *v, int role) {
    return afz_shape_format(v->saved.arrays[role].shape, v->saved.arrays[role].axes);
}

/* `letters` name the array's first axes; any further ones must have length 1. */
static bool view_as(afz_view *view, const afz_array *array, const char *letters) {
    *view = (afz_view){{1, 1, 1, 1}, {0}, {-1, -1, -1, -1}};
    const int named = (int)strlen(letters);
    for (int from = 0; from < array->axes; from++) {
        if (from >= named && array->shape[from] != 1) return false;
        if (from >= named) continue;
        const int axis = (int)(strchr(all_axes, letters[from]) - all_axes);
        view->shape[axis] = array->shape[from];
        view->stride[axis] = array->shape[from] > 1 ? array->stride[from] : 0;
        view->file_axis[axis] = from;
    }
    return named <= array->axes;
}

/* Takes the first of the readings, which end with NULL, that gives the shape `full`. */
static bool view_to_fit(afz_verifying *v, int role, const char *const *readings,
                        const int64_t full[4], bool may_broadcast) {
    afz_view *view = &v->views[role];
    for (; *readings; readings++) {
        bool fits = view_as(view, &v->saved.arrays[role], *readings);
        for (int axis = 0; axis < 4; axis++)
            fits &= view->shape[axis] == full[axis] || (may_broadcast && view->shape[axis] == 1);
        if (fits) return true;
    }
    return false;
}

/* The axes that q has. A third is the head, unless the keys speak of a batch. */
static const char *present_axes(const afz_verifying *v) {
    const int axes = v->saved.arrays[AFZ_Q].axes;
    const char *nq = v->values[AFZ_KEY(nq) - afz_keys];
    const char *nk = v->values[AFZ_KEY(nk) - afz_keys];
    const bool batch =
        afz_verify_key(v, AFZ_KEY(b), 1) > 1 || (nq && strchr(nq, ',')) || (nk && strchr(nk, ','));
    return axes == 3 && batch ? "bsd" : all_axes + 4 - axes;
}

typedef struct letters {
    char text[5];
} letters;

/* The role's layout, less the axes that are not in `present`. */
static letters order_of(const afz_verifying *v, int role, const char *present) {
    const afz_key *key = afz_key_at(offsetof(afz_case, layout) + (size_t)role * sizeof(afz_layout));
    letters order = {""};
    int count = 0;
    for (const char *at = afz_order_names[afz_verify_key(v, key, 0)]; *at; at++)
        if (strchr(present, *at)) order.text[count++] = *at;
    return order;
}

static bool fit_main(afz_verifying *v, afz_error *error) {
    const int axes = v->saved.arrays[AFZ_Q].axes;
    if (axes < 2 || axes > 4)
        return afz_fail(error, "q has the shape %s, and needs 2, 3 or 4 axes",
                        shape_of(v, AFZ_Q).text);
    const char *fault = NULL;
    for (int role = AFZ_Q; role <= AFZ_OUT; role++)
        if (v->saved.arrays[role].axes != axes || !view_as(&v->views[role], &v->saved.arrays[role],
                                                           order_of(v, role, present_axes(v)).text))
            fault = "their numbers of axes differ";
    const int64_t *q = v->views[AFZ_Q].shape;
    const int64_t *k = v->views[AFZ_K].shape;
    const int64_t *value = v->views[AFZ_V].shape;
    const int64_t *out = v->views[AFZ_OUT].shape;
    if (!fault)
        fault = q[0] != k[0]                           ? "q and k differ in batch"
                : q[3] != k[3]                         ? "q and k differ in head size"
                : q[1] % k[1]                          ? "q's heads are no multiple of k's"
                : memcmp(k, value, 3 * sizeof *k) != 0 ? "k and v differ in batch, heads or length"
                : memcmp(q, out, 3 * sizeof *q) != 0 ? "q and out differ in batch, heads or length"
                : value[3] != out[3]                 ? "v and out differ in head size"
                                                     : NULL;
    return !fault ||
           afz_fail(error, "the shapes do not agree: %s (q %s, k %s, v %s, out %s, with layout=%s)",
                    fault, shape_of(v, AFZ_Q).text, shape_of(v, AFZ_K).text,
                    shape_of(v, AFZ_V).text, shape_of(v, AFZ_OUT).text,
                    order_of(v, AFZ_Q, all_axes).text);
}

/* As in NumPy, the last axes of a mask are the last axes of the scores. */
static bool fit_scores(afz_verifying *v, int role, const int64_t full[4]) {
    const int axes = v->saved.arrays[role].axes;
    const char *scores = axes > v->saved.arrays[AFZ_Q].axes ? all_axes : present_axes(v);
    return axes <= 4 &&
           view_to_fit(v, role, (const char *[]){scores + strlen(scores) - axes, NULL}, full, true);
}

static bool fit_optional(afz_verifying *v, int role, afz_error *error) {
    const int64_t *q = v->views[AFZ_Q].shape;
    const int64_t *k = v->views[AFZ_K].shape;
    int64_t full[4] = {q[0], q[1], q[2], 1};
    int axes = 3;
    bool fits = false;
    if (role == AFZ_MASK || role == AFZ_BIAS) {
        full[axes++] = k[2];
        fits = fit_scores(v, role, full);
    } else if (role == AFZ_LSE) {
        letters rows = {""};
        memcpy(rows.text, present_axes(v), strlen(present_axes(v)) - 1);
        const letters as_out = order_of(v, AFZ_OUT, rows.text);
        fits = view_to_fit(v, role, (const char *[]){rows.text, as_out.text, "bhs", NULL}, full,
                           false);
    } else {
        const bool descale = role >= AFZ_Q_DESCALE;
        memcpy(full, (int64_t[]){descale ? q[0] : 1, descale ? k[1] : q[1], 1, 1}, sizeof full);
        axes = 2;
        const bool as_heads = v->saved.arrays[role].axes % 2;
        fits = view_to_fit(v, role, (const char *[]){as_heads ? "h" : "bh", "", NULL}, full, true);
    }
    return fits ||
           afz_fail(error, "the shapes do not agree: %s is %s, and must %s %s",
                    afz_role_names[role], shape_of(v, role).text,
                    role == AFZ_LSE ? "be" : "broadcast to", afz_shape_format(full, axes).text);
}

bool afz_verify_fit_shapes(afz_verifying *v, afz_error *error) {
    for (int role = 0; role < AFZ_ROLES; role++)
        for (int axis = 0; axis < v->saved.arrays[role].axes; axis++)
            if (v->saved.arrays[role].shape[axis] == 0)
                return afz_fail(error, "%s is empty: its shape is %s", afz_role_names[role],
                                shape_of(v, role).text);
    if (!fit_main(v, error)) return false;
    for (int role = AFZ_MASK; role < AFZ_GRAD_OUT; role++)
        if (v->saved.arrays[role].data && !fit_optional(v, role, error)) return false;
    return true;
}
