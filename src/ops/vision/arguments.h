/* Reading the kinds of attribute and input that several operators here have. */
#ifndef QD_OPS_VISION_ARGUMENTS_H
#define QD_OPS_VISION_ARGUMENTS_H

#include "ops/shared/common.h"

/* `words` ends with NULL, and its first is the default. `*choice` gets the place of the attribute's value in it. */
qd_status qd_read_choice(const qd_node *node, const char *name, const char *const *words, int *choice, qd_error *err);

/* The attribute "axes"; if it is absent or empty, every axis in order. */
qd_status qd_read_axes_or_all(const qd_node *node, int rank, qd_axes *axes, qd_error *err);

/* An input, or NULL if it is omitted or empty: older opsets had no other way to leave one out. */
const qd_tensor *qd_given_input(const qd_call *call, size_t slot);

/* Fails unless the input is float32 or float64. */
qd_status qd_expect_float32_or_64(const qd_call *call, size_t slot, qd_error *err);

#endif
