/* The header of NumPy's .npy format, versions 1 to 3: a preamble, then a Python dict as text. */
#ifndef QD_DATA_NPY_H
#define QD_DATA_NPY_H

#include "graph/tensor.h"

#define QD_NPY_MAGIC "\x93NUMPY"

enum {
    QD_NPY_MAX_HEADER_BYTES = 10000 + 12 /* NumPy's own limit on the text, and the preamble. */
};

typedef struct qd_npy_header {
    qd_dtype dtype; /* QD_UNTYPED for strings, records and the like, whose other fields mean nothing. */
    qd_shape shape;
    bool big_endian;
    bool column_major; /* Fortran order, where that differs from row-major. */
    size_t bytes;      /* The elements follow. */
} qd_npy_header;

/* `start` is the file's first QD_NPY_MAX_HEADER_BYTES, or all of a shorter one. Failures are QD_INVALID_DATA. */
qd_status qd_npy_parse(const uint8_t *start, size_t bytes, qd_npy_header *header, qd_error *err);

typedef struct qd_npy_text {
    char data[320];
    size_t bytes;
} qd_npy_text;

/* NumPy has every type but bfloat16. */
qd_npy_text qd_npy_format(qd_dtype dtype, const qd_shape *shape);

#endif
