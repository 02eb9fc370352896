/* What the rewrites of products share. */
#ifndef QD_ENGINE_PASSES_INTEGER_OPERANDS_H
#define QD_ENGINE_PASSES_INTEGER_OPERANDS_H

#include "graph/build.h"

/* The DequantizeLinear, from 8 bits to float32, that makes an operand of a MatMul, Gemm, Conv or ConvTranspose.
 * NULL unless its scales can be applied after the sums: one for the first, one or one a column for the second. */
const qd_node *qd_first_dequantizer(const qd_node *product);
const qd_node *qd_second_dequantizer(const qd_node *product);

/* A node of one output again, so that a rule can give it more to do. */
qd_node *qd_build_copy(const qd_builder *builder, const qd_node *node);

#endif
