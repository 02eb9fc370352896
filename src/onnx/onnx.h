/* ONNX files to graphs and back. */
#ifndef QD_ONNX_ONNX_H
#define QD_ONNX_ONNX_H

#include "graph/graph.h"

/* Reads a model into a sorted graph. Weights stay in the mapped file where their alignment allows.
 * Constant nodes become constants, and weights that are also listed as inputs are not inputs.
 * It checks the file's structure, not its operators. Messages call the file "the model", not by its path. */
qd_status qd_onnx_load(const char *path, qd_graph **graph, qd_error *err);

/* Writes a model. The same graph always gives the same bytes, and `path` is replaced only once they are complete. */
qd_status qd_onnx_save(const qd_graph *graph, const char *path, qd_error *err);

/* A file that holds one TensorProto, as in ONNX's test_data_set folders. The caller deinits the tensor. */
qd_status qd_onnx_load_tensor(const char *path, qd_tensor *tensor, qd_error *err);
qd_status qd_onnx_save_tensor(const qd_tensor *tensor, const char *name, const char *path, qd_error *err);

#endif
