/* Element types as the inference protocol names them, and elements as JSON. */
#ifndef QD_API_INFERENCE_DATATYPE_H
#define QD_API_INFERENCE_DATATYPE_H

#include "api/inference/decimal.h"
#include "base/bytes.h"
#include "graph/tensor.h"

/* "FP32"; "UNKNOWN" for QD_UNTYPED. */
const char *qd_datatype_name(qd_dtype dtype);

/* Each sets one element. False if the value is of the wrong kind, or the tensor's type cannot hold it. */
bool qd_element_from_json(qd_tensor *tensor, size_t index, const json_t *value);
bool qd_element_from_decimal(qd_tensor *tensor, size_t index, const qd_decimal *number);
bool qd_element_from_boolean(qd_tensor *tensor, size_t index, bool truth);

/* Appends the elements as a flat array, with enough digits to restore each. NaN and the infinities become null. */
void qd_elements_to_json(const qd_tensor *tensor, qd_bytes *text);

#endif
