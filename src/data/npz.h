/* NumPy's .npz format: a zip file with one NAME.npy for each array. */
#ifndef QD_DATA_NPZ_H
#define QD_DATA_NPZ_H

#include "data/source.h"

extern const qd_format qd_format_npz;

/* Whether a zip is better read as a collection of files than as an .npz. `model` may be NULL. */
qd_status qd_zip_is_collection(const qd_region *file, const qd_graph *model, bool *is_collection, qd_error *err);

typedef struct qd_named_tensor {
    const char *name;
    const qd_tensor *tensor;
} qd_named_tensor;

/* Writes an uncompressed file, the same bytes for the same tensors, and replaces `path` only once it is complete.
 * The names must differ. NumPy has no bfloat16, so that is written as float32. */
qd_status qd_npz_save(const qd_named_tensor *arrays, size_t count, const char *path, qd_error *err);

#endif
