/* Sparse tensors, which are made dense as they are read. */
#ifndef QD_ONNX_SPARSE_H
#define QD_ONNX_SPARSE_H

#include "onnx/elements.h"

/* `*dense_bytes` counts what the model's sparse tensors have come to, which is bounded: their size is a mere claim. */
qd_status qd_sparse_decode(const Onnx__SparseTensor *message, qd_bundle *bundle, size_t *dense_bytes, qd_tensor *tensor,
                           qd_error *err);

#endif
