/* Operators on quantized values. */
#define QD_QUANTIZED_FAMILIES(X) X(add_codes) X(dynamic_quantize) X(integer_conv) X(integer_matmul) X(quantize)
