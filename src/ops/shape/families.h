/* Operators that make, move and pick elements without computing on them. */
#define QD_SHAPE_FAMILIES(X)
