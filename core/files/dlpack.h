/* Tensors that another library lends through DLPack. */
#ifndef AFZ_CORE_FILES_DLPACK_H
#define AFZ_CORE_FILES_DLPACK_H

#include "core/files/array.h"

/* Views the memory of a DLTensor, which must be the host's. Messages continue the tensor's name. */
bool afz_dlpack_read(afz_array *array, const void *dl_tensor, afz_error *error);

#endif
