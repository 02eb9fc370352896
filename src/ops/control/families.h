/* Operators that run bodies. */
#define QD_CONTROL_FAMILIES(X) X(branch) X(loop) X(scan)
