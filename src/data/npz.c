#include "data/npz.h"

#include <inttypes.h>
#include <string.h>

#include "archive/archive.h"
#include "base/numbers.h"
#include "data/cast.h"
#include "data/npy.h"

#define SUFFIX ".npy"

/* A source's state is one of these for each of its arrays. */
typedef struct stored_array {
    const qd_zip_member *member;
    qd_npy_header header;
    qd_zip_cursor *cursor; /* Only while the array is in use: a file may have thousands. */
} stored_array;

static qd_status check_member_name(const char *name, qd_error *err)
{
    if (qd_has_suffix(name, SUFFIX))
        return QD_OK;
    if (qd_has_suffix(name, ".npz"))
        return qd_fail(err, QD_INVALID_DATA, "it is an archive of .npz feeds, where one .npz file is needed");
    return qd_fail(err, QD_INVALID_DATA, "the file is a zip archive but not an .npz: '%s' is not an .npy array", name);
}

/* Leaves the array with a cursor that has read its header. */
static qd_status open_array(const qd_source *source, stored_array *array, qd_error *err)
{
    uint8_t start[QD_NPY_MAX_HEADER_BYTES];
    size_t start_bytes = QD_MIN(array->member->bytes, sizeof start);
    QD_TRY(qd_zip_cursor_create(&source->file, array->member, &array->cursor, err));
    QD_TRY(qd_zip_read(array->cursor, 0, start, start_bytes, err));

    qd_npy_header header;
    QD_TRY(qd_npy_parse(start, start_bytes, &header, err));
    size_t needed = qd_shape_count(&header.shape) * qd_dtype_bytes(header.dtype);
    if (array->member->bytes - header.bytes != needed)
        return qd_fail(err, QD_INVALID_DATA, "%s %s takes %zu bytes, but it has %" PRIu64, qd_dtype_name(header.dtype),
                       qd_shape_format(&header.shape).text, needed, array->member->bytes - header.bytes);
    /* The caller has sized its buffers by the first reading. */
    if (array->header.bytes == 0)
        array->header = header;
    return QD_OK;
}

static void close_array(stored_array *array)
{
    qd_zip_cursor_destroy(array->cursor);
    array->cursor = NULL;
}

static qd_status open_npz(qd_source *source, qd_error *err)
{
    qd_zip_member *members;
    size_t count;
    QD_TRY(qd_zip_list(&source->file, &source->arena, &members, &count, err));
    stored_array *stored = QD_ARENA_NEW(&source->arena, stored_array, count);
    source->arrays = QD_ARENA_NEW(&source->arena, qd_array, count);
    if (!stored || !source->arrays)
        return qd_fail_memory(err);
    source->state = stored;
    source->array_count = count;

    for (size_t i = 0; i < count; i++) {
        QD_TRY(check_member_name(members[i].name, err));
        const char *name = qd_arena_copy(&source->arena, members[i].name, strlen(members[i].name) - strlen(SUFFIX));
        if (!name)
            return qd_fail_memory(err);
        stored[i].member = &members[i];
        QD_TRY_IN(open_array(source, &stored[i], err), err, "array '%s'", name);
        close_array(&stored[i]);
        source->arrays[i] = (qd_array){name, stored[i].header.dtype, stored[i].header.shape};
    }
    return QD_OK;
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

static qd_status read_npz(qd_source *source, size_t index, size_t first, size_t count, void *elements, qd_error *err)
{
    stored_array *array = (stored_array *)source->state + index;
    if (!array->cursor)
        QD_TRY(open_array(source, array, err));
    size_t element_bytes = qd_dtype_bytes(array->header.dtype);
    QD_TRY(
        qd_zip_read(array->cursor, array->header.bytes + first * element_bytes, elements, count * element_bytes, err));
    if (array->header.big_endian)
        swap_bytes(elements, count, element_bytes);
    return QD_OK;
}

static void close_npz(qd_source *source)
{
    for (size_t i = 0; i < source->array_count; i++)
        close_array((stored_array *)source->state + i);
}

/* A table's first column may be called PK too. */
static bool recognises_npz(const qd_head *head)
{
    return qd_head_starts_with(head, "PK") && head->data[2] < '\t';
}

const qd_format qd_format_npz = {recognises_npz, open_npz, .read = read_npz, .close = close_npz};

qd_status qd_zip_is_collection(const qd_region *file, const qd_graph *model, bool *is_collection, qd_error *err)
{
    (void)model;
    qd_arena arena = {0};
    qd_zip_member *members;
    size_t count;
    qd_status status = qd_zip_list(file, &arena, &members, &count, err);
    *is_collection = false;
    for (size_t i = 0; status == QD_OK && i < count; i++)
        *is_collection |= !qd_has_suffix(members[i].name, SUFFIX);
    qd_arena_deinit(&arena);
    return status;
}

static qd_status add_array(qd_zip_writer *zip, const char *name, const qd_tensor *tensor, qd_error *err)
{
    qd_npy_text header = qd_npy_format(tensor->dtype, &tensor->shape);
    const qd_zip_piece pieces[] = {{header.data, header.bytes}, {tensor->data, qd_tensor_bytes(tensor)}};
    return qd_zip_add(zip, name, SUFFIX, pieces, QD_COUNT(pieces), err);
}

static qd_status add_as_float32(qd_zip_writer *zip, const char *name, const qd_tensor *tensor, qd_error *err)
{
    qd_tensor wide;
    QD_TRY(qd_tensor_init(&wide, QD_F32, &tensor->shape, err));
    qd_status status = qd_cast(tensor, QD_F32, wide.data, err);
    if (status == QD_OK)
        status = add_array(zip, name, &wide, err);
    qd_tensor_deinit(&wide);
    return status;
}

qd_status qd_npz_save(const qd_named_tensor *arrays, size_t count, const char *path, qd_error *err)
{
    qd_zip_writer zip;
    QD_TRY(qd_zip_writer_init(&zip, path, err));
    qd_status status = QD_OK;
    for (size_t i = 0; i < count && status == QD_OK; i++) {
        const qd_tensor *tensor = arrays[i].tensor;
        status = (tensor->dtype == QD_BF16 ? add_as_float32 : add_array)(&zip, arrays[i].name, tensor, err);
    }
    if (status == QD_OK)
        status = qd_zip_commit(&zip, err);
    qd_zip_writer_deinit(&zip);
    return status;
}
