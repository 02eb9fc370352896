#include "data/dataset.h"

#include <assert.h>

#include "archive/archive.h"
#include "base/numbers.h"
#include "data/batches.h"
#include "data/source.h"

#define SUFFIX ".npz"

/* Arrays are inflated as they are read, so a large one costs only time. */
enum {
    HARMLESS_GIB = 16,
    MAX_GROWTH = 100,
};

struct qd_dataset {
    qd_batches *batches; /* Of the file itself or, in an archive, of the member that was read last. */

    /* Only for an archive. */
    qd_archive *feeds;
    qd_graph *signature; /* The model's inputs, and no more of it. */
};

/* Archives */

/* `*feeds` is NULL if the file is no archive of feeds. */
static qd_status open_feeds(const qd_region *file, qd_archive **feeds, qd_error *err)
{
    QD_TRY(qd_archive_open(file, SUFFIX, feeds, err));
    for (size_t i = 0; *feeds && i < (*feeds)->members.count; i++)
        if (!qd_has_suffix((*feeds)->members.items[i].name, SUFFIX))
            return qd_fail(err, QD_INVALID_DATA, "'%s' in the archive is no " SUFFIX " feed; leave it out",
                           (*feeds)->members.items[i].name);
    return QD_OK;
}

static qd_status bind_member(qd_dataset *dataset, const qd_member *member, const qd_graph *graph, qd_error *err)
{
    qd_batches_destroy(dataset->batches);
    dataset->batches = NULL;
    qd_region file;
    qd_status status = qd_archive_extract(dataset->feeds, member, &file, err);
    if (status == QD_OK)
        status = qd_batches_create(&file, &(qd_batching){graph, .whole = true}, &dataset->batches, err);
    qd_region_close(&file);
    return status;
}

static qd_status keep_signature(qd_dataset *dataset, const qd_graph *graph, qd_error *err)
{
    dataset->signature = qd_graph_create();
    if (!dataset->signature)
        return qd_fail_memory(err);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        qd_port port = graph->inputs.items[i];
        port.value = qd_value_create(dataset->signature, port.value->name);
        qd_graph_add_input(dataset->signature, &port);
    }
    return qd_graph_status(dataset->signature, err);
}

static size_t count_samples(const qd_tensor *inputs, size_t input_count)
{
    int64_t samples = 0;
    for (size_t i = 0; i < input_count; i++) {
        if (inputs[i].shape.rank == 0)
            continue;
        if (inputs[i].shape.dims[0] == 0 || (samples > 0 && inputs[i].shape.dims[0] != samples))
            return 1;
        samples = inputs[i].shape.dims[0];
    }
    return samples > 0 ? (size_t)samples : 1;
}

static qd_status read_member(qd_dataset *dataset, size_t index, qd_feed *feed, qd_error *err)
{
    const qd_member *member = &dataset->feeds->members.items[index];
    QD_TRY(bind_member(dataset, member, dataset->signature, err));
    QD_TRY(qd_batches_read(dataset->batches, 0, feed, err));
    feed->first_sample = index;
    feed->samples = count_samples(feed->inputs, dataset->signature->inputs.count);
    feed->name = member->name;
    return QD_OK;
}

/* Checking a file alone */

static qd_status take_room(const qd_source *source, uint64_t *room_bytes, qd_error *err)
{
    for (size_t i = 0; i < source->array_count; i++) {
        const qd_array *array = &source->arrays[i];
        size_t bytes = qd_shape_count(&array->shape) * qd_dtype_bytes(array->dtype);
        if (bytes > *room_bytes)
            return qd_fail(err, QD_TOO_LARGE,
                           "the arrays unpack to over %d GiB and over %d times the file's size; save them uncompressed",
                           HARMLESS_GIB, MAX_GROWTH);
        *room_bytes -= bytes;
    }
    return QD_OK;
}

/* The room is for the whole file, since an archive of compressed feeds may itself be compressed. */
static qd_status check_arrays(qd_region *file, uint64_t *room_bytes, qd_error *err)
{
    qd_source *source;
    QD_TRY(qd_source_open(file, &source, err));
    qd_status status = source->array_count > 0 ? take_room(source, room_bytes, err)
                                               : qd_fail(err, QD_INVALID_DATA, "the file has no arrays");
    qd_source_destroy(source);
    return status;
}

static qd_status check_member(const qd_archive *feeds, const qd_member *member, uint64_t *room_bytes, qd_error *err)
{
    qd_region file;
    qd_status status = qd_archive_extract(feeds, member, &file, err);
    if (status == QD_OK)
        status = check_arrays(&file, room_bytes, err);
    qd_region_close(&file);
    return status;
}

static qd_status check_file(const char *path, qd_region *file, qd_archive **feeds, qd_error *err)
{
    QD_TRY(qd_region_open(path, "the file", file, err));
    QD_TRY(open_feeds(file, feeds, err));
    uint64_t room_bytes = QD_MAX((uint64_t)HARMLESS_GIB << 30, MAX_GROWTH * file->bytes);
    if (!*feeds)
        return check_arrays(file, &room_bytes, err);
    for (size_t i = 0; i < (*feeds)->members.count; i++) {
        const qd_member *member = &(*feeds)->members.items[i];
        QD_TRY_IN(check_member(*feeds, member, &room_bytes, err), err, "feed '%s'", member->name);
    }
    return QD_OK;
}

qd_status qd_dataset_check_file(const char *path, qd_error *err)
{
    qd_region file;
    qd_archive *feeds = NULL;
    qd_status status = check_file(path, &file, &feeds, err);
    qd_archive_destroy(feeds);
    qd_region_close(&file);
    return status;
}

/* Opening */

static qd_status init_dataset(qd_dataset *dataset, qd_region *file, const qd_batching *asked, qd_error *err)
{
    if (!asked->whole)
        QD_TRY(open_feeds(file, &dataset->feeds, err));
    if (!dataset->feeds)
        return qd_batches_create(file, asked, &dataset->batches, err);

    for (size_t i = 0; i < dataset->feeds->members.count; i++) {
        const qd_member *member = &dataset->feeds->members.items[i];
        QD_TRY_IN(bind_member(dataset, member, asked->graph, err), err, "feed '%s'", member->name);
    }
    return keep_signature(dataset, asked->graph, err);
}

static qd_status create_dataset(const char *path, const qd_batching *asked, qd_dataset **dataset, qd_error *err)
{
    qd_dataset *created = QD_NEW(qd_dataset);
    if (!created)
        return qd_fail_memory(err);
    qd_region file;
    qd_status status = qd_region_open(path, "the file", &file, err);
    if (status == QD_OK)
        status = init_dataset(created, &file, asked, err);
    qd_region_close(&file);
    if (status != QD_OK) {
        qd_dataset_destroy(created);
        return status;
    }
    *dataset = created;
    return QD_OK;
}

qd_status qd_dataset_open(const char *path, const qd_graph *graph, size_t batch_size, qd_dataset **dataset,
                          qd_error *err)
{
    return create_dataset(path, &(qd_batching){graph, .batch_size = batch_size}, dataset, err);
}

qd_status qd_dataset_open_whole(const char *path, const qd_graph *graph, qd_dataset **dataset, qd_error *err)
{
    return create_dataset(path, &(qd_batching){graph, .whole = true}, dataset, err);
}

void qd_dataset_destroy(qd_dataset *dataset)
{
    if (!dataset)
        return;
    qd_batches_destroy(dataset->batches);
    qd_archive_destroy(dataset->feeds);
    qd_graph_destroy(dataset->signature);
    qd_free(dataset);
}

/* Reading */

size_t qd_dataset_unused_samples(const qd_dataset *dataset)
{
    return dataset->feeds ? 0 : qd_batches_unused_samples(dataset->batches);
}

size_t qd_dataset_feed_count(const qd_dataset *dataset)
{
    return dataset->feeds ? dataset->feeds->members.count : qd_batches_feed_count(dataset->batches);
}

qd_status qd_dataset_read(qd_dataset *dataset, size_t index, qd_feed *feed, qd_error *err)
{
    assert(index < qd_dataset_feed_count(dataset));
    if (!dataset->feeds)
        return qd_batches_read(dataset->batches, index, feed, err);
    QD_TRY_IN(read_member(dataset, index, feed, err), err, "feed '%s'", dataset->feeds->members.items[index].name);
    return QD_OK;
}
