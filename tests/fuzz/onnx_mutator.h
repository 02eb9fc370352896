/* Changing a model as a faulty exporter might: the file stays well formed, and what it says goes wrong. */
#ifndef QD_TESTS_FUZZ_ONNX_MUTATOR_H
#define QD_TESTS_FUZZ_ONNX_MUTATOR_H

#include "tests/fuzz/dice.h"

/* Returns the new length; or 0, with the bytes as they were, if they are no model or the result does not fit. */
size_t mutate_onnx(dice *d, uint8_t *data, size_t bytes, size_t most_bytes);

#endif
