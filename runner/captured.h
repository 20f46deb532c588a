/* Cases whose inputs are not generated, but read from a file that `verify` could read. */
#ifndef AFZ_RUNNER_CAPTURED_H
#define AFZ_RUNNER_CAPTURED_H

#include "core/domain.h"
#include "core/inputs.h"

#define AFZ_CAPTURED_ENDING ".safetensors"

/* The case of a file: its shapes and formats, the keys in its metadata, and `tensors`. */
bool afz_captured_case(afz_case *c, const char *path, afz_error *error);

/* Lays such a case out as the domain needs: axis orders, packing, pages. What is computed stays, so
 * the domain may still not admit it. */
void afz_captured_fit(afz_case *c, const afz_domain *domain);

/* As afz_inputs_make, for any case. Of inputs from a file no facts are known, so their limit is the
 * worst case. Fails if the file does not hold what the case says. */
bool afz_inputs_get(afz_inputs *inputs, const afz_case *c, afz_error *error);

#endif
