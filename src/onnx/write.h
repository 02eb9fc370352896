/* From a graph to the messages of a model. */
#ifndef QD_ONNX_WRITE_H
#define QD_ONNX_WRITE_H

#include "onnx/wire.h"

/* A weight's message, whose raw_data borrows the tensor's elements. */
typedef struct qd_written_weight {
    Onnx__Tensor *message;
    const qd_tensor *tensor;
} qd_written_weight;

/* It borrows the graph's names and elements, so no weight is copied. */
typedef struct qd_written_model {
    Onnx__Model *message;
    qd_written_weight *weights; /* Those of bodies too. */
    size_t weight_count;
    qd_arena arena;
} qd_written_model;

/* The caller deinits the model's arena, even on failure. */
qd_status qd_write_model(const qd_graph *graph, qd_written_model *model, qd_error *err);

#endif
