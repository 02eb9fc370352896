/* Reading an array that is stored in Fortran order as if it were in row-major order.
 *
 * Each sample is spread over the whole of such an array. So one sweep of the file gathers as many samples as fit a
 * window of a few megabytes, and reads are served from that. */
#ifndef QD_DATA_FORTRAN_H
#define QD_DATA_FORTRAN_H

#include "archive/region.h"
#include "graph/tensor.h"

/* Set the first four fields, and zero the rest. */
typedef struct qd_fortran_array {
    const qd_region *file;
    uint64_t offset;
    qd_shape shape; /* Of rank 2 or more. */
    size_t element_bytes;

    uint8_t *window;
    uint8_t *scratch;
    size_t first_sample;
    size_t samples; /* In the window. */
} qd_fortran_array;

void qd_fortran_deinit(qd_fortran_array *array);

qd_status qd_fortran_read(qd_fortran_array *array, size_t first, size_t count, void *elements, qd_error *err);

#endif
