#include "data/source.h"

#include <stdio.h>
#include <string.h>

#include "archive/spill.h"
#include "base/map.h"
#include "base/numbers.h"
#include "data/cast.h"
#include "data/foreign.h"
#include "data/formats.h"
#include "data/npz.h"

enum {
    PIECE_ELEMENTS = 16 * 1024
};

/* Opening */

static qd_status find_twins(const qd_source *source, qd_map *seen, qd_error *err)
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

static qd_status open_as(qd_source *source, const qd_format *format, qd_error *err)
{
    source->format = format;
    QD_TRY(format->open(source, err));
    qd_map seen = {0};
    qd_status status = find_twins(source, &seen, err);
    qd_map_deinit(&seen);
    return status;
}

static qd_status open_file(qd_source *source, const char *name, qd_error *err)
{
    qd_head head;
    QD_TRY(qd_head_read(&source->file, &head, err));
    head.name = name;
    const qd_format *format;
    QD_TRY(qd_format_of_file(&head, &format, err));
    return open_as(source, format, err);
}

static qd_status open_collection(qd_source *source, qd_error *err)
{
    const qd_format *format;
    QD_TRY(qd_format_of_collection(source->collection, &format, err));
    return open_as(source, format, err);
}

static qd_status gunzip(qd_region *file, qd_error *err)
{
    qd_region packed = *file;
    qd_status status = qd_spill_gzip(&packed, file, err);
    qd_region_close(&packed);
    return status;
}

static qd_status is_collection(const qd_source *source, bool *is, qd_error *err)
{
    qd_archive_kind kind = qd_archive_kind_of(&source->file);
    *is = kind == QD_ARCHIVE_TAR;
    if (kind != QD_ARCHIVE_ZIP)
        return QD_OK;
    qd_head head;
    QD_TRY(qd_head_read(&source->file, &head, err));
    QD_TRY(qd_refuse_foreign(&head, err));
    return qd_zip_is_collection(&source->file, source->reading->model, is, err);
}

static qd_status open_path(qd_source *source, const char *path, qd_error *err)
{
    if (qd_is_folder(path)) {
        QD_TRY(qd_collection_open_folder(path, &source->collection, err));
        return open_collection(source, err);
    }
    QD_TRY(qd_region_open(path, "the file", &source->file, err));
    if (qd_archive_kind_of(&source->file) == QD_ARCHIVE_GZIP) {
        QD_TRY(gunzip(&source->file, err));
        /* Each layer of compression could multiply the size again. */
        if (qd_archive_kind_of(&source->file) != QD_ARCHIVE_TAR)
            return open_file(source, "", err);
    }
    bool has_files;
    QD_TRY(is_collection(source, &has_files, err));
    if (!has_files)
        return open_file(source, "", err);
    QD_TRY(qd_collection_open_archive(&source->file, &source->collection, err));
    qd_region_close(&source->file);
    return open_collection(source, err);
}

static qd_source *create_source(const qd_reading *reading)
{
    qd_source *created = QD_NEW(qd_source);
    if (created)
        *created = (qd_source){.reading = reading, .file = QD_NO_REGION};
    return created;
}

static qd_status hand_over(qd_source *created, qd_status status, qd_source **source)
{
    if (status == QD_OK)
        *source = created;
    else
        qd_source_destroy(created);
    return status;
}

qd_status qd_source_open(const char *path, const qd_reading *reading, qd_source **source, qd_error *err)
{
    qd_source *created = create_source(reading);
    if (!created)
        return qd_fail_memory(err);
    return hand_over(created, open_path(created, path, err), source);
}

qd_status qd_source_open_member(const qd_collection *collection, const qd_member *member, const qd_reading *reading,
                                qd_source **source, qd_error *err)
{
    qd_source *created = create_source(reading);
    if (!created)
        return qd_fail_memory(err);
    qd_status status = qd_collection_extract(collection, member, &created->file, err);
    if (status == QD_OK)
        status = open_file(created, member->name, err);
    return hand_over(created, status, source);
}

void qd_source_destroy(qd_source *source)
{
    if (!source)
        return;
    if (source->format && source->format->close)
        source->format->close(source);
    qd_region_close(&source->file);
    qd_collection_destroy(source->collection);
    qd_arena_deinit(&source->arena);
    qd_free(source);
}

/* Reading */

qd_status qd_source_turn(qd_source *source, size_t feed, qd_error *err)
{
    return source->format->turn(source, feed, err);
}

const qd_array *qd_source_find(const qd_source *source, const char *name)
{
    for (size_t i = 0; i < source->array_count; i++)
        if (strcmp(source->arrays[i].name, name) == 0)
            return &source->arrays[i];
    return NULL;
}

const qd_array *qd_source_find_input(const qd_source *source, const qd_port *port)
{
    const qd_array *found = qd_source_find(source, port->value->name);
    if (found || source->reading->model->inputs.count > 1)
        return found;
    for (size_t i = 0; i < source->array_count; i++) {
        const qd_array *array = &source->arrays[i];
        if ((array->dtype == QD_UNTYPED && source->array_count > 1) || strcmp(array->name, QD_LABELS) == 0)
            continue;
        if (found)
            return NULL;
        found = array;
    }
    return found;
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

/* For formats */

qd_status qd_source_set_lone_array(qd_source *source, const char *name, qd_dtype dtype, const qd_shape *shape,
                                   qd_error *err)
{
    source->arrays = QD_ARENA_NEW(&source->arena, qd_array, 1);
    if (!source->arrays)
        return qd_fail_memory(err);
    source->arrays[0] = (qd_array){name[0] ? name : "(unnamed)", dtype, *shape};
    source->array_count = 1;
    return QD_OK;
}

void qd_reading_warn(const qd_reading *reading, const char *format, ...)
{
    if (!reading->options.warn)
        return;
    char text[QD_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    reading->options.warn(reading->options.warn_context, text);
}
