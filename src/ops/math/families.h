/* Arithmetic, comparisons and reductions. */
#define QD_MATH_FAMILIES(X)
