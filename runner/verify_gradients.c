/* Saved gradients: which of them are judged, along which axes, and in which formats. */
#include "core/words.h"
#include "runner/verify_parts.h"

/* A gradient is viewed as its tensor is. */
static bool fit(afz_verifying *v, int role, afz_error *error) {
    const int primal = afz_role_primal(role);
    const afz_array *array = &v->saved.arrays[role], *of = &v->saved.arrays[primal];
    if (!of->data)
        return afz_fail(error, "%s needs the tensor %s", afz_role_names[role],
                        afz_role_names[primal]);
    if (array->axes != of->axes ||
        memcmp(array->shape, of->shape, sizeof *of->shape * of->axes) != 0)
        return afz_fail(error, "the shapes do not agree: %s is %s, and %s is %s",
                        afz_role_names[role], afz_shape_format(array->shape, array->axes).text,
                        afz_role_names[primal], afz_shape_format(of->shape, of->axes).text);
    afz_view *view = &v->views[role];
    *view = v->views[primal];
    for (int axis = 0; axis < 4; axis++)
        if (view->shape[axis] > 1) view->stride[axis] = array->stride[view->file_axis[axis]];
    return role != AFZ_GRAD_SINKS || view->shape[1] == v->views[AFZ_Q].shape[1] ||
           afz_fail(error, "dsinks needs a sink for each head");
}

bool afz_verify_fit_gradients(afz_case *c, afz_verifying *v, afz_error *error) {
    afz_array *arrays = v->saved.arrays;
    const int64_t all = (int64_t)AFZ_KEY(grad)->high, asked = afz_verify_key(v, AFZ_KEY(grad), all);
    for (int role = AFZ_GRAD_Q; role < AFZ_ROLES; role++) {
        const bool wanted = asked & afz_grad_bit(role);
        if (wanted && !arrays[role].data && asked != all)
            return afz_fail(error, "grad asks for %s, which is missing", afz_role_names[role]);
        if (!wanted) arrays[role].data = NULL;
        if (!arrays[role].data) continue;
        if (!arrays[AFZ_GRAD_OUT].data)
            return afz_fail(error, "%s needs the tensor dout, the output's gradient",
                            afz_role_names[role]);
        if (!fit(v, role, error)) return false;
        c->grad |= afz_grad_bit(role);
    }
    if (c->grad) return fit(v, AFZ_GRAD_OUT, error);
    if (asked && (v->typed & afz_key_bit(AFZ_KEY(grad))))
        return afz_fail(error, "grad=1 needs dq, dk, dv, dbias or dsinks; found %s",
                        v->saved.names);
    if (asked && arrays[AFZ_GRAD_OUT].data)
        afz_verify_note(v, "there is a dout, but no gradient to judge");
    arrays[AFZ_GRAD_OUT].data = NULL;
    return true;
}

bool afz_verify_gradient_format(afz_tensor *tensor, afz_verifying *v, const afz_case *c, int role,
                                afz_error *error) {
    afz_array *array = &v->saved.arrays[role];
    const bool is_wide = afz_array_is_wide(array);
    if (array->type >= AFZ_FLOAT_DTYPES && !is_wide) {
        if (array->type == AFZ_BOOL || array->size != 2 || afz_dtype_size((int)tensor->dtype) != 2)
            return afz_fail(error, "%s has the type %s, which names no float format",
                            afz_role_names[role], array->type_name);
        array->type = (int)tensor->dtype;
    }
    if (!is_wide) {
        tensor->dtype = array->type;
    } else if (tensor->dtype != AFZ_F32 && !afz_verify_holds(v, c, role, (int)tensor->dtype)) {
        afz_verify_note(v, "%s taken as f32, as %.*s does not hold it", afz_role_names[role],
                        AFZ_NAME(afz_dtype_names[tensor->dtype]));
        tensor->dtype = AFZ_F32;
    }
    return true;
}
