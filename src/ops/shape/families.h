/* Operators that make, move and pick elements without computing on them. */
/* clang-format off */
#define QD_SHAPE_FAMILIES(X) \
    X(gather) X(generate) X(join) X(mask) X(move) X(pad) X(scatter) X(select) X(steps) X(top_k) X(unique) X(view)
/* clang-format on */
