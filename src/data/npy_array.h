/* An array in NumPy's .npy format, as a file of its own or as a member of an .npz. */
#ifndef QD_DATA_NPY_ARRAY_H
#define QD_DATA_NPY_ARRAY_H

#include "data/fortran.h"
#include "data/npy.h"
#include "data/source.h"

extern const qd_format qd_format_npy;

typedef struct qd_npy_array {
    const qd_region *file;
    const qd_zip_member *member; /* NULL if the file is the array. */
    qd_npy_header header;

    /* Only once the array is in use: an .npz may have thousands. */
    qd_zip_cursor *cursor;
    qd_region unpacked; /* A member in Fortran order, which is not read from front to back. */
    qd_fortran_array fortran;
} qd_npy_array;

/* Reads the header, and checks the size against it. Deinit the array even on failure. */
qd_status qd_npy_array_init(qd_npy_array *array, const qd_region *file, const qd_zip_member *member, qd_error *err);
void qd_npy_array_deinit(qd_npy_array *array);

/* As a qd_format's `read`. */
qd_status qd_npy_array_read(qd_npy_array *array, size_t first, size_t count, void *elements, qd_error *err);

#endif
