/* Operators on quantized values. */
#define QD_QUANTIZED_FAMILIES(X)
