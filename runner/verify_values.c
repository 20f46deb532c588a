/* The formats in which saved arrays are judged, and the copying of their values. */
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/generate.h"
#include "core/words.h"
#include "runner/verify_parts.h"

#define DTYPE(dtype) AFZ_NAME(afz_dtype_names[dtype])

void afz_verify_note(afz_verifying *v, const char *format, ...) {
    char note[sizeof v->notes];
    va_list args;
    va_start(args, format);
    vsnprintf(note, sizeof note, format, args);
    va_end(args);
    if (!strstr(v->notes, note))
        afz_append(v->notes, sizeof v->notes, "%s%s", *v->notes ? "; " : "", note);
}

/* A place in an array, which visits each row that some batch entry uses. */
typedef struct walk {
    const afz_view *view;
    const afz_case *c;
    afz_role role;
    int64_t at[4], rows, columns;
} walk;

static int64_t used_length(const walk *w, const afz_lengths *lengths, int axis) {
    const bool shared = w->view->shape[0] == 1;
    return afz_imin(w->view->shape[axis],
                    shared ? afz_lengths_max(lengths) : afz_length_at(lengths, w->at[0]));
}

static walk walk_of(const afz_verifying *v, const afz_case *c, afz_role role) {
    return (walk){&v->views[role], c, role, .at = {-1, v->views[role].shape[1], 0, 0}};
}

static bool next_row(walk *w) {
    if (++w->at[2] < w->rows) return true;
    w->at[2] = 0;
    if (w->rows && ++w->at[1] < w->view->shape[1]) return true;
    w->at[1] = 0;
    const int primal = afz_role_primal(w->role);
    const bool keys = afz_role_has_keys(primal);
    const bool scores = primal == AFZ_MASK || primal == AFZ_BIAS;
    while (++w->at[0] < w->view->shape[0]) {
        w->rows = primal > AFZ_LSE ? 1 : used_length(w, keys ? &w->c->nk : &w->c->nq, 2);
        w->columns = scores ? used_length(w, &w->c->nk, 3) : w->view->shape[3];
        if (w->rows) return true;
    }
    return false;
}

static int64_t offset_of(const walk *w, const int64_t stride[4]) {
    return w->at[0] * stride[0] + w->at[1] * stride[1] + w->at[2] * stride[2] +
           w->at[3] * stride[3];
}

static bool is_held(double x, int dtype) {
    return isnan(x) || afz_value_round((float)x, dtype) == x;
}

bool afz_verify_holds(const afz_verifying *v, const afz_case *c, afz_role role, int dtype) {
    for (walk w = walk_of(v, c, role); next_row(&w);)
        for (w.at[3] = 0; w.at[3] < w.columns; w.at[3]++)
            if (!is_held(afz_array_value(&v->saved.arrays[role], offset_of(&w, w.view->stride)),
                         dtype))
                return false;
    return true;
}

/* Gives an array of bare bits its format. Of NumPy's opaque types, only bf16 has two bytes. */
static bool name_bits(afz_verifying *v, int role, int64_t asked, const char *key,
                      afz_error *error) {
    afz_array *array = &v->saved.arrays[role];
    if (array->type < AFZ_FLOAT_DTYPES || array->type == AFZ_F64) return true;
    if (asked >= 0 && array->type != AFZ_BOOL && afz_dtype_size((int)asked) == array->size) {
        array->type = (int)asked;
        return true;
    }
    if (array->type != AFZ_OPAQUE || array->size != 2)
        return afz_fail(error,
                        "%s has the type %s, which names no float format; if it holds the bits "
                        "of one, give %s=",
                        afz_role_names[role], array->type_name, key);
    array->type = AFZ_BF16;
    afz_verify_note(v, "%s read as bf16", array->type_name);
    return true;
}

/* A narrow array is in its own format. A wide one is in that of `key`, or else in `implied`. */
static bool choose(int64_t *dtype, afz_verifying *v, int role, const afz_key *key, int64_t implied,
                   afz_error *error) {
    const afz_array *array = &v->saved.arrays[role];
    const int64_t asked = afz_verify_key(v, key, implied);
    if (!name_bits(v, role, asked, key->name, error)) return false;
    *dtype = !afz_array_is_wide(array) ? array->type : asked >= 0 ? asked : AFZ_F32;
    return !(v->typed & afz_key_bit(key)) || asked == *dtype ||
           afz_fail(error, "%s=%.*s contradicts %s, which is %.*s", key->name, DTYPE(asked),
                    afz_role_names[role], DTYPE(*dtype));
}

/* An output that was widened to be saved shows it: the kernel's own format holds all its values. */
static bool choose_out(afz_case *c, afz_verifying *v, afz_error *error) {
    const afz_key *key = AFZ_KEY(out_dtype);
    const afz_array *out = &v->saved.arrays[AFZ_OUT];
    const int64_t usual = out->size == 1 ? c->dtype : (int64_t)afz_key_default(key, c);
    if (!choose(&c->out_dtype, v, AFZ_OUT, key, usual, error)) return false;
    if (!afz_array_is_wide(out) || c->out_dtype == AFZ_F32 || (v->typed & afz_key_bit(key)))
        return true;
    if (afz_verify_holds(v, c, AFZ_OUT, (int)c->out_dtype)) {
        afz_verify_note(v, "out judged as %.*s, which holds all its values", DTYPE(c->out_dtype));
    } else {
        afz_verify_note(v, "out judged as f32, as %.*s does not hold it", DTYPE(c->out_dtype));
        c->out_dtype = AFZ_F32;
    }
    return true;
}

static bool choose_optional(afz_case *c, afz_verifying *v, afz_error *error) {
    const afz_array *arrays = v->saved.arrays;
    const int mask = arrays[AFZ_MASK].type;
    if (c->mask && mask != AFZ_BOOL && mask != AFZ_SIGNED && mask != AFZ_UNSIGNED)
        return afz_fail(error, "mask is %s, not boolean or integer; name an additive mask bias",
                        arrays[AFZ_MASK].type_name);
    if (c->bias && arrays[AFZ_BIAS].type == AFZ_BOOL)
        return afz_fail(error, "bias is boolean; name it mask");
    if (c->bias && !choose(&c->bias_dtype, v, AFZ_BIAS, AFZ_KEY(bias_dtype), -1, error))
        return false;
    if (afz_dtype_is_8bit(c->bias_dtype)) c->bias_dtype = AFZ_F32;
    if (arrays[AFZ_LSE].data && !afz_array_is_wide(&arrays[AFZ_LSE]))
        return afz_fail(error, "lse is %s, and its limit is for float32",
                        arrays[AFZ_LSE].type_name);
    for (int role = AFZ_SINKS; role < AFZ_GRAD_OUT; role++) {
        if (arrays[role].type == AFZ_OPAQUE && !name_bits(v, role, -1, "", error))
            return afz_fail(error, "%s has the type %s; save it as float32", afz_role_names[role],
                            arrays[role].type_name);
        if (role >= AFZ_Q_DESCALE && arrays[role].data &&
            !afz_dtype_is_8bit(role == AFZ_Q_DESCALE ? c->dtype : c->kv_dtype))
            return afz_fail(error, "%s is for an 8-bit tensor; if %c holds one's values, give %s=",
                            afz_role_names[role], afz_role_names[role][0],
                            role == AFZ_Q_DESCALE ? "dtype" : "kv_dtype");
    }
    return true;
}

bool afz_verify_choose_formats(afz_case *c, afz_verifying *v, afz_error *error) {
    const int64_t typed = afz_verify_key(v, AFZ_KEY(dtype), -1);
    int64_t v_dtype = 0;
    if (!choose(&c->dtype, v, AFZ_Q, AFZ_KEY(dtype), -1, error) ||
        !choose(&c->kv_dtype, v, AFZ_K, AFZ_KEY(kv_dtype), typed, error) ||
        !choose(&v_dtype, v, AFZ_V, AFZ_KEY(kv_dtype), typed, error))
        return false;
    if (v_dtype != c->kv_dtype)
        return afz_fail(error, "k is %.*s and v is %.*s; they need one format", DTYPE(c->kv_dtype),
                        DTYPE(v_dtype));
    return choose_out(c, v, error) && choose_optional(c, v, error);
}

/* Names the element by the file's own axes. */
static bool refuse_element(const walk *w, const afz_array *array, double x, const char *why,
                           afz_error *error) {
    int64_t index[AFZ_MAX_AXES] = {0};
    for (int axis = 0; axis < 4; axis++)
        if (w->view->file_axis[axis] >= 0) index[w->view->file_axis[axis]] = w->at[axis];
    char value[32] = "NaN";
    if (!isnan(x)) snprintf(value, sizeof value, "%.9g", x);
    return afz_fail(error, "%s%s is %s: %s", afz_role_names[w->role],
                    afz_shape_format(index, array->axes).text, value, why);
}

/* Why an element cannot be judged, or NULL. */
static const char *objection(afz_role role, double x, int dtype) {
    const float narrow = (float)x;
    if (role == AFZ_MASK) return x < 0 ? "an additive mask must be floats, and named bias" : NULL;
    if (afz_role_is_input(role) && !isfinite(narrow) && !(role == AFZ_BIAS && x < 0))
        return isfinite(x) ? "inputs must fit float32" : "inputs must be finite";
    if (role >= AFZ_Q_DESCALE && role <= AFZ_V_DESCALE && narrow <= 0)
        return "a descale must be positive";
    return dtype == AFZ_F32 || is_held(x, dtype)
               ? NULL
               : "the format that was typed does not hold it; save what the kernel read and wrote";
}

bool afz_verify_load(afz_tensor *tensor, afz_verifying *v, const afz_case *c, afz_role role,
                     afz_error *error) {
    const afz_array *array = &v->saved.arrays[role];
    const int dtype = (int)tensor->dtype;
    tensor->data = calloc((size_t)afz_tensor_bytes(tensor), 1);
    if (!tensor->data) return afz_fail(error, "out of memory for %s", afz_role_names[role]);
    for (int axis = 0; axis < 2 && role > AFZ_LSE && role < AFZ_GRAD_OUT; axis++)
        if (v->views[role].shape[axis] == 1) tensor->stride[axis] = 0;
    bool rounded = false;
    for (walk w = walk_of(v, c, role); next_row(&w);)
        for (w.at[3] = 0; w.at[3] < w.columns; w.at[3]++) {
            const int64_t from = offset_of(&w, w.view->stride);
            const int64_t to = offset_of(&w, tensor->stride);
            const double x = afz_array_value(array, from);
            const char *why = objection(role, x, array->type == dtype ? AFZ_F32 : dtype);
            if (why) return refuse_element(&w, array, x, why, error);
            rounded |= !is_held(x, AFZ_F32);
            if (array->type == AFZ_E5M2 && dtype == AFZ_E5M2) /* storing would hide an infinity */
                ((uint8_t *)tensor->data)[to] = (uint8_t)afz_array_bits(array, from);
            else
                afz_value_store(tensor->data, dtype, to, (float)x);
        }
    if (rounded && role != AFZ_MASK) afz_verify_note(v, "float64 values rounded to f32");
    return true;
}
