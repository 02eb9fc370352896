/* Converting data to the type that a model takes, only where no value is harmed.
 * A float may be rounded to a narrower float, but not become infinite. Every other conversion must be exact. */
#ifndef QD_DATA_CAST_H
#define QD_DATA_CAST_H

#include "graph/tensor.h"

/* Fails with QD_INVALID_DATA, quoting the first value that would be harmed. If `elements` is NULL it only checks. */
qd_status qd_cast(const qd_tensor *source, qd_dtype dtype, void *elements, qd_error *err);

#endif
