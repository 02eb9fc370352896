#include "data/npy_array.h"

#include <inttypes.h>

#include "archive/spill.h"
#include "base/numbers.h"

static uint64_t stored_bytes(const qd_npy_array *array)
{
    return array->member ? array->member->bytes : array->file->bytes;
}

static qd_status read_start(qd_npy_array *array, uint8_t start[QD_NPY_MAX_HEADER_BYTES], size_t *bytes, qd_error *err)
{
    *bytes = QD_MIN(stored_bytes(array), QD_NPY_MAX_HEADER_BYTES);
    if (!array->member)
        return qd_region_read(array->file, 0, start, *bytes, err);
    QD_TRY(qd_zip_cursor_create(array->file, array->member, &array->cursor, err));
    return qd_zip_read(array->cursor, 0, start, *bytes, err);
}

qd_status qd_npy_array_init(qd_npy_array *array, const qd_region *file, const qd_zip_member *member, qd_error *err)
{
    *array = (qd_npy_array){file, member, .unpacked = QD_NO_REGION};
    uint8_t start[QD_NPY_MAX_HEADER_BYTES];
    size_t start_bytes;
    QD_TRY(read_start(array, start, &start_bytes, err));
    qd_zip_cursor_destroy(array->cursor);
    array->cursor = NULL;

    const qd_npy_header *header = &array->header;
    QD_TRY(qd_npy_parse(start, start_bytes, &array->header, err));
    if (header->dtype == QD_UNTYPED)
        return QD_OK;
    size_t needed = qd_shape_count(&header->shape) * qd_dtype_bytes(header->dtype);
    if (stored_bytes(array) - header->bytes != needed)
        return qd_fail(err, QD_INVALID_DATA, "%s %s takes %zu bytes, but it has %" PRIu64, qd_dtype_name(header->dtype),
                       qd_shape_format(&header->shape).text, needed, stored_bytes(array) - header->bytes);
    array->fortran = (qd_fortran_array){member ? &array->unpacked : file, header->bytes, header->shape,
                                        .element_bytes = qd_dtype_bytes(header->dtype)};
    return QD_OK;
}

void qd_npy_array_deinit(qd_npy_array *array)
{
    qd_fortran_deinit(&array->fortran);
    qd_region_close(&array->unpacked);
    qd_zip_cursor_destroy(array->cursor);
}

static qd_status read_row_major(qd_npy_array *array, size_t first, size_t count, void *elements, qd_error *err)
{
    size_t element_bytes = qd_dtype_bytes(array->header.dtype);
    uint64_t offset = array->header.bytes + first * element_bytes;
    if (!array->member)
        return qd_region_read(array->file, offset, elements, count * element_bytes, err);
    /* The checksum takes in the header too. */
    if (!array->cursor) {
        uint8_t start[QD_NPY_MAX_HEADER_BYTES];
        QD_TRY(read_start(array, start, &(size_t){0}, err));
    }
    return qd_zip_read(array->cursor, offset, elements, count * element_bytes, err);
}

static qd_status read_column_major(qd_npy_array *array, size_t first, size_t count, void *elements, qd_error *err)
{
    if (array->member && array->unpacked.descriptor < 0) {
        qd_status status = qd_spill_unless_stored(array->file, array->member, &array->unpacked, err);
        if (status != QD_OK) {
            qd_region_close(&array->unpacked);
            return status;
        }
    }
    return qd_fortran_read(&array->fortran, first, count, elements, err);
}

static void swap_bytes(uint8_t *elements, size_t count, size_t element_bytes)
{
    for (uint8_t *element = elements; element < elements + count * element_bytes; element += element_bytes) {
        for (size_t low = 0, high = element_bytes - 1; low < high; low++, high--) {
            uint8_t byte = element[low];
            element[low] = element[high];
            element[high] = byte;
        }
    }
}

qd_status qd_npy_array_read(qd_npy_array *array, size_t first, size_t count, void *elements, qd_error *err)
{
    QD_TRY((array->header.column_major ? read_column_major : read_row_major)(array, first, count, elements, err));
    if (array->header.big_endian)
        swap_bytes(elements, count, qd_dtype_bytes(array->header.dtype));
    return QD_OK;
}

/* A file of its own */

static bool recognises_npy(const qd_head *head)
{
    return qd_head_starts_with(head, QD_NPY_MAGIC);
}

static qd_status open_npy(qd_source *source, qd_error *err)
{
    qd_npy_array *array = QD_ARENA_NEW(&source->arena, qd_npy_array, 1);
    if (!array)
        return qd_fail_memory(err);
    source->state = array;
    QD_TRY(qd_npy_array_init(array, &source->file, NULL, err));
    return qd_source_set_lone_array(source, "", array->header.dtype, &array->header.shape, err);
}

static qd_status read_npy(qd_source *source, size_t index, size_t first, size_t count, void *elements, qd_error *err)
{
    (void)index;
    return qd_npy_array_read(source->state, first, count, elements, err);
}

static void close_npy(qd_source *source)
{
    if (source->state)
        qd_npy_array_deinit(source->state);
}

const qd_format qd_format_npy = {recognises_npy, open_npy, .read = read_npy, .close = close_npy};
