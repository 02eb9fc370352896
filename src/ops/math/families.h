/* Arithmetic, comparisons and reductions. */
#define QD_MATH_FAMILIES(X) X(activation) X(arithmetic) X(bitwise) X(cast) X(extremum) X(logic) X(reduce) X(unary)
