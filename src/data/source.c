#include "data/source.h"

#include <string.h>

#include "base/map.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "data/cast.h"
#include "data/npz.h"

enum {
    PIECE_ELEMENTS = 16 * 1024
};

static const qd_format *const formats[] = {&qd_format_npz};

static bool starts_with(const char *head, const char *magic)
{
    return strncmp(head, magic, strlen(magic)) == 0;
}

static qd_status pick_format(qd_source *source, qd_error *err)
{
    if (source->file.bytes == 0)
        return qd_fail(err, QD_INVALID_DATA, "the file is empty");

    char head[32] = {0};
    QD_TRY(qd_region_read(&source->file, 0, head, QD_MIN(source->file.bytes, sizeof head - 1), err));
    for (size_t i = 0; i < QD_COUNT(formats); i++) {
        if (starts_with(head, formats[i]->magic)) {
            source->format = formats[i];
            return QD_OK;
        }
    }
    if (starts_with(head, "version https://git-lfs"))
        return qd_fail(err, QD_INVALID_DATA, "the file is a Git LFS pointer; fetch the real one with 'git lfs pull'");
    return qd_fail(err, QD_INVALID_DATA, "the file is %s an .npz; write it with numpy.savez(file, INPUT_NAME=samples)",
                   starts_with(head, "\x93NUMPY") ? "a single .npy array, not" : "not");
}

static qd_status check_names(const qd_source *source, qd_map *seen, qd_error *err)
{
    for (size_t i = 0; i < source->array_count; i++) {
        qd_array *array = &source->arrays[i];
        if (qd_map_get(seen, array->name))
            return qd_fail(err, QD_INVALID_DATA, "the file has two arrays called '%s'", array->name);
        if (!qd_map_put(seen, array->name, array))
            return qd_fail_memory(err);
    }
    return QD_OK;
}

static qd_status open_source(qd_source *source, qd_error *err)
{
    QD_TRY(pick_format(source, err));
    QD_TRY(source->format->open(source, err));

    qd_map seen = {0};
    qd_status status = check_names(source, &seen, err);
    qd_map_deinit(&seen);
    return status;
}

qd_status qd_source_open(qd_region *file, qd_source **source, qd_error *err)
{
    qd_source *created = QD_NEW(qd_source);
    if (!created) {
        qd_region_close(file);
        return qd_fail_memory(err);
    }
    created->file = *file;
    *file = QD_NO_REGION;
    qd_status status = open_source(created, err);
    if (status != QD_OK) {
        qd_source_destroy(created);
        return status;
    }
    *source = created;
    return QD_OK;
}

void qd_source_destroy(qd_source *source)
{
    if (!source)
        return;
    if (source->format)
        source->format->close(source);
    qd_region_close(&source->file);
    qd_arena_deinit(&source->arena);
    qd_free(source);
}

const qd_array *qd_source_find(const qd_source *source, const char *name)
{
    for (size_t i = 0; i < source->array_count; i++)
        if (strcmp(source->arrays[i].name, name) == 0)
            return &source->arrays[i];
    return NULL;
}

qd_status qd_source_read(qd_source *source, const qd_array *array, size_t first, size_t count, qd_dtype dtype,
                         void *elements, qd_error *err)
{
    size_t index = (size_t)(array - source->arrays);
    /* A file's bools may be any bytes, so they go the long way. */
    if (elements && array->dtype == dtype && dtype != QD_BOOL)
        return source->format->read(source, index, first, count, elements, err);

    void *piece = qd_alloc(QD_MIN(count, PIECE_ELEMENTS), qd_dtype_bytes(array->dtype));
    qd_status status = piece ? QD_OK : qd_fail_memory(err);
    for (size_t done = 0; done < count && status == QD_OK; done += PIECE_ELEMENTS) {
        size_t step = QD_MIN(count - done, PIECE_ELEMENTS);
        void *target = elements ? (char *)elements + done * qd_dtype_bytes(dtype) : NULL;
        status = source->format->read(source, index, first + done, step, piece, err);
        if (status == QD_OK)
            status = qd_cast(&(qd_tensor){array->dtype, QD_SHAPE((int64_t)step), piece, NULL}, dtype, target, err);
    }
    qd_free(piece);
    return status;
}
