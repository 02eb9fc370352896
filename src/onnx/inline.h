/* Replacing the calls of a model's local functions by their nodes, before the model becomes a graph. */
#ifndef QD_ONNX_INLINE_H
#define QD_ONNX_INLINE_H

#include "onnx/wire.h"

/* Changes the model's graph and opsets; what is new is in `arena`. A node or tensor from a function is called
 * "CALLER/NAME", after the node that called it. Recursion is refused, as is growth far past the size of the file. */
qd_status qd_inline_functions(Onnx__Model *model, size_t file_bytes, qd_arena *arena, qd_error *err);

#endif
