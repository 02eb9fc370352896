/* Making up the elements of tensors. */
#ifndef QD_TESTS_FUZZ_ELEMENTS_H
#define QD_TESTS_FUZZ_ELEMENTS_H

#include "graph/tensor.h"
#include "tests/fuzz/dice.h"

/* Both write one element, of a type that is not small. A tame one is a valid index or count for most operators. */
void set_tame_element(dice *d, qd_dtype dtype, void *element);
void set_wild_element(dice *d, qd_dtype dtype, void *element);

#endif
