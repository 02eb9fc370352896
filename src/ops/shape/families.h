/* Operators that make, move and pick elements without computing on them. */
#define QD_SHAPE_FAMILIES(X) X(gather) X(generate) X(join) X(move) X(view)
