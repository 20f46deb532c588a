#include "core/files/dlpack.h"

#include <stdio.h>

/* The binary form of a DLTensor. Debian's header predates booleans and 8-bit floats. */
typedef struct lent_tensor {
    const char *data;
    int32_t device, device_number, axes;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape, *stride; /* no strides: contiguous */
    uint64_t byte_offset;
} lent_tensor;

enum { HOST = 1, PINNED_HOST = 3 };
enum { INT = 0, UINT = 1, FLOAT = 2, BFLOAT = 4, BOOL = 6, E4M3FN = 10, E5M2 = 12 };

/* A width of 0 stands for any. */
static const struct {
    int code, bits, type;
    const char *name;
} types[] = {
    {FLOAT, 16, AFZ_F16, "float"},   {FLOAT, 32, AFZ_F32, "float"},
    {FLOAT, 64, AFZ_F64, "float"},   {BFLOAT, 16, AFZ_BF16, "bfloat"},
    {E4M3FN, 8, AFZ_E4M3, "float"},  {E5M2, 8, AFZ_E5M2, "float"},
    {BOOL, 8, AFZ_BOOL, "bool"},     {INT, 0, AFZ_SIGNED, "int"},
    {UINT, 0, AFZ_UNSIGNED, "uint"},
};

bool afz_dlpack_read(afz_array *array, const void *dl_tensor, afz_error *error) {
    const lent_tensor *t = dl_tensor;
    if (t->device != HOST && t->device != PINNED_HOST)
        return afz_fail(error, "is not in the host's memory");
    if (t->axes > AFZ_MAX_AXES) return afz_fail(error, "has more than %d axes", AFZ_MAX_AXES);
    *array = (afz_array){.data = t->data ? t->data + t->byte_offset : "", /* an empty tensor's */
                         .type = AFZ_FOREIGN,
                         .size = t->bits / 8,
                         .axes = t->axes};
    snprintf(array->type_name, sizeof array->type_name, "%d of DLPack", t->code);
    for (int i = 0; i < AFZ_COUNT(types) && t->lanes == 1; i++) {
        if (types[i].code != t->code || (types[i].bits ? types[i].bits != t->bits : t->bits % 8))
            continue;
        array->type = types[i].type;
        snprintf(array->type_name, sizeof array->type_name, "%s%d", types[i].name, t->bits);
    }
    for (int axis = 0; axis < t->axes; axis++) array->shape[axis] = t->shape[axis];
    afz_array_lay_out(array, false);
    for (int axis = 0; t->stride && axis < t->axes; axis++) array->stride[axis] = t->stride[axis];
    return true;
}
