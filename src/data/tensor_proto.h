/* A file that holds one ONNX TensorProto, as in a test_data_set folder. Its array is in memory while it is open. */
#ifndef QD_DATA_TENSOR_PROTO_H
#define QD_DATA_TENSOR_PROTO_H

#include "data/source.h"

extern const qd_format qd_format_tensor_proto;

#endif
