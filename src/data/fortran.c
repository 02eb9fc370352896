#include "data/fortran.h"

#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"

/* A column is one element of every sample. The file has one column after another. */
enum {
    WINDOW_BYTES = 8 << 20,
    SCRATCH_BYTES = 64 << 10,
    SHORT_COLUMN_BYTES = 4 << 10, /* Reading past what is not wanted of these costs less than a system call. */
};

void qd_fortran_deinit(qd_fortran_array *array)
{
    qd_free(array->window);
    qd_free(array->scratch);
}

static size_t sample_elements(const qd_fortran_array *array)
{
    return qd_shape_product(&array->shape, 1, array->shape.rank);
}

static size_t window_samples(const qd_fortran_array *array)
{
    size_t fitting = WINDOW_BYTES / (sample_elements(array) * array->element_bytes);
    size_t most = QD_MIN((size_t)array->shape.dims[0], SCRATCH_BYTES / array->element_bytes);
    return QD_CLAMP(fitting, 1, most);
}

/* Where a column's element lies in a sample that is in row-major order. */
static size_t place_of(const qd_shape *shape, size_t column)
{
    size_t place = 0;
    for (int axis = 1; axis < shape->rank; axis++) {
        size_t length = (size_t)shape->dims[axis];
        place = place * length + column % length;
        column /= length;
    }
    return place;
}

static qd_status fill_window(qd_fortran_array *array, size_t first_sample, qd_error *err)
{
    size_t bytes = array->element_bytes;
    size_t columns = sample_elements(array);
    size_t column_bytes = (size_t)array->shape.dims[0] * bytes;
    size_t samples = QD_MIN(window_samples(array), (size_t)array->shape.dims[0] - first_sample);
    size_t columns_at_once = column_bytes <= SHORT_COLUMN_BYTES ? SCRATCH_BYTES / column_bytes : 1;

    array->samples = 0;
    for (size_t done = 0; done < columns; done += columns_at_once) {
        size_t step = QD_MIN(columns - done, columns_at_once);
        QD_TRY(qd_region_read(array->file, array->offset + done * column_bytes + first_sample * bytes, array->scratch,
                              (step - 1) * column_bytes + samples * bytes, err));
        for (size_t column = 0; column < step; column++) {
            const uint8_t *from = array->scratch + column * column_bytes;
            uint8_t *to = array->window + place_of(&array->shape, done + column) * bytes;
            for (size_t sample = 0; sample < samples; sample++)
                memcpy(to + sample * columns * bytes, from + sample * bytes, bytes);
        }
    }
    array->first_sample = first_sample;
    array->samples = samples;
    return QD_OK;
}

qd_status qd_fortran_read(qd_fortran_array *array, size_t first, size_t count, void *elements, qd_error *err)
{
    if (count == 0)
        return QD_OK;
    size_t bytes = array->element_bytes;
    size_t columns = sample_elements(array);
    if (!array->window)
        array->window = qd_alloc(window_samples(array) * columns, bytes);
    if (!array->scratch)
        array->scratch = qd_alloc(SCRATCH_BYTES, 1);
    if (!array->window || !array->scratch)
        return qd_fail_memory(err);

    for (size_t at = first; at < first + count;) {
        size_t sample = at / columns;
        if (sample < array->first_sample || sample >= array->first_sample + array->samples)
            QD_TRY(fill_window(array, sample, err));
        size_t skipped = at - array->first_sample * columns;
        size_t step = QD_MIN(first + count - at, array->samples * columns - skipped);
        memcpy((uint8_t *)elements + (at - first) * bytes, array->window + skipped * bytes, step * bytes);
        at += step;
    }
    return QD_OK;
}
