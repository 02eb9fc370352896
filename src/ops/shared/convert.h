/* Converting elements between types, as ONNX's Cast does. */
#ifndef QD_OPS_SHARED_CONVERT_H
#define QD_OPS_SHARED_CONVERT_H

#include "graph/tensor.h"

/* Integers wrap when narrowed. Floats are truncated to integers; out of range, the result is unspecified but is never
 * undefined behaviour. The two arrays may not overlap. */
void qd_convert(qd_dtype from, const void *source, qd_dtype to, void *destination, size_t count);

#endif
