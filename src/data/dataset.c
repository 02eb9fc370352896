#include "data/dataset.h"

#include <assert.h>
#include <sys/stat.h>

#include "base/numbers.h"
#include "data/axes.h"
#include "data/batches.h"

/* Arrays are inflated as they are read, so a large one costs only time. */
enum {
    HARMLESS_GIB = 16,
    MAX_GROWTH = 100,
};

struct qd_dataset {
    qd_graph *signature; /* The model's inputs and outputs, and no more of it. */
    qd_reading reading;
    qd_source *source;
    bool has_whole_feeds;
    qd_batches *batches; /* Of all samples, or of the whole feed that was read last. */
};

/* Says in which feed a failure happened. */
static qd_status in_feed(const qd_source *source, size_t index, qd_status status, qd_error *err)
{
    if (status != QD_OK && source->feed_name)
        qd_error_prefix(err, "feed '%s'", source->feed_name);
    else if (status != QD_OK)
        qd_error_prefix(err, "sample %zu", index);
    return status;
}

/* Checking a file alone */

static qd_status take_room(const qd_source *source, uint64_t *room_bytes, qd_error *err)
{
    if (source->array_count == 0)
        return qd_fail(err, QD_INVALID_DATA, "the file has no arrays");
    for (size_t i = 0; i < source->array_count; i++) {
        const qd_array *array = &source->arrays[i];
        size_t bytes = array->dtype == QD_UNTYPED ? 0 : qd_shape_count(&array->shape) * qd_dtype_bytes(array->dtype);
        if (bytes > *room_bytes)
            return qd_fail(err, QD_TOO_LARGE,
                           "the arrays unpack to over %d GiB and over %d times the file's size; save them uncompressed",
                           HARMLESS_GIB, MAX_GROWTH);
        *room_bytes -= bytes;
    }
    return QD_OK;
}

static qd_status check_feed(qd_source *source, size_t index, uint64_t *room_bytes, qd_error *err)
{
    QD_TRY(qd_source_turn(source, index, err));
    return take_room(source, room_bytes, err);
}

/* The room is for the whole file, since an archive of compressed feeds may itself be compressed. */
static qd_status check_source(qd_source *source, uint64_t file_bytes, qd_error *err)
{
    uint64_t room_bytes = QD_MAX((uint64_t)HARMLESS_GIB << 30, MAX_GROWTH * file_bytes);
    if (source->feed_count == 0)
        return take_room(source, &room_bytes, err);
    for (size_t i = 0; i < source->feed_count; i++)
        QD_TRY(in_feed(source, i, check_feed(source, i, &room_bytes, err), err));
    return QD_OK;
}

qd_status qd_dataset_check_file(const char *path, qd_error *err)
{
    const qd_reading alone = {0};
    qd_source *source;
    QD_TRY(qd_source_open(path, &alone, &source, err));
    struct stat facts;
    qd_status status = stat(path, &facts) == 0 ? check_source(source, (uint64_t)facts.st_size, err)
                                               : qd_fail_errno(err, "cannot read the file");
    qd_source_destroy(source);
    return status;
}

/* Opening */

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
    for (size_t i = 0; i < graph->outputs.count; i++) {
        qd_port port = graph->outputs.items[i];
        port.value = qd_value_create(dataset->signature, port.value->name);
        qd_graph_add_output(dataset->signature, &port);
    }
    return qd_graph_status(dataset->signature, err);
}

static qd_status bind_feed(qd_dataset *dataset, size_t index, const qd_graph *graph, qd_error *err)
{
    qd_batches_destroy(dataset->batches);
    dataset->batches = NULL;
    QD_TRY(qd_source_turn(dataset->source, index, err));
    return qd_batches_create(dataset->source, &(qd_batching){graph, .whole = true}, &dataset->batches, err);
}

static qd_status bind_feeds(qd_dataset *dataset, const qd_graph *graph, qd_error *err)
{
    const qd_source *source = dataset->source;
    if (dataset->reading.options.is_one_feed && source->feed_count > 1)
        return qd_fail(err, QD_INVALID_DATA, "it has %zu feeds, where one is needed", source->feed_count);
    for (size_t i = 0; i < source->feed_count; i++)
        QD_TRY(in_feed(source, i, bind_feed(dataset, i, graph, err), err));
    dataset->has_whole_feeds = true;
    return QD_OK;
}

static qd_status bind_samples(qd_dataset *dataset, const qd_graph *graph, qd_error *err)
{
    const qd_dataset_options *options = &dataset->reading.options;
    const qd_batching asked = {graph, options->batch_size, options->is_one_feed};
    return qd_batches_create(dataset->source, &asked, &dataset->batches, err);
}

static qd_status cut_only_feed(qd_dataset *dataset, const qd_graph *graph, qd_error *err)
{
    qd_status status = qd_source_turn(dataset->source, 0, err);
    if (status == QD_OK)
        status = bind_samples(dataset, graph, err);
    if (status != QD_OK)
        qd_error_prefix(err, "file '%s'", dataset->source->feed_name);
    return status;
}

/* The likelier reading is tried first, and its failure is the one that is told. */
static qd_status bind_either_way(qd_dataset *dataset, const qd_graph *graph, qd_error *err)
{
    bool is_cut_first = qd_first_axes_are_batches(graph);
    qd_status status = (is_cut_first ? cut_only_feed : bind_feeds)(dataset, graph, err);
    if (status != QD_INVALID_DATA)
        return status;
    qd_error second;
    status = (is_cut_first ? bind_feeds : cut_only_feed)(dataset, graph, &second);
    if (status != QD_OK && status != QD_INVALID_DATA)
        *err = second;
    return status;
}

static qd_status init_dataset(qd_dataset *dataset, const char *path, const qd_graph *graph,
                              const qd_dataset_options *options, qd_error *err)
{
    QD_TRY(keep_signature(dataset, graph, err));
    dataset->reading = (qd_reading){dataset->signature, *options};
    QD_TRY(qd_source_open(path, &dataset->reading, &dataset->source, err));
    if (dataset->source->may_hold_all_samples)
        return bind_either_way(dataset, graph, err);
    return (dataset->source->feed_count > 0 ? bind_feeds : bind_samples)(dataset, graph, err);
}

qd_status qd_dataset_open(const char *path, const qd_graph *graph, const qd_dataset_options *options,
                          qd_dataset **dataset, qd_error *err)
{
    qd_dataset *created = QD_NEW(qd_dataset);
    if (!created)
        return qd_fail_memory(err);
    qd_status status = init_dataset(created, path, graph, options, err);
    if (status != QD_OK) {
        qd_dataset_destroy(created);
        return status;
    }
    *dataset = created;
    return QD_OK;
}

void qd_dataset_destroy(qd_dataset *dataset)
{
    if (!dataset)
        return;
    qd_batches_destroy(dataset->batches);
    qd_source_destroy(dataset->source);
    qd_graph_destroy(dataset->signature);
    qd_free(dataset);
}

/* Reading */

size_t qd_dataset_unused_samples(const qd_dataset *dataset)
{
    return dataset->has_whole_feeds ? 0 : qd_batches_unused_samples(dataset->batches);
}

size_t qd_dataset_feed_count(const qd_dataset *dataset)
{
    return dataset->has_whole_feeds ? dataset->source->feed_count : qd_batches_feed_count(dataset->batches);
}

const struct qd_preprocess *qd_dataset_preprocess(const qd_dataset *dataset)
{
    return dataset->source->preprocess;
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

static qd_status read_whole_feed(qd_dataset *dataset, size_t index, qd_feed *feed, qd_error *err)
{
    QD_TRY(bind_feed(dataset, index, dataset->signature, err));
    QD_TRY(qd_batches_read(dataset->batches, 0, feed, err));
    feed->first_sample = index;
    feed->samples = dataset->source->feed_samples;
    if (feed->samples == 0)
        feed->samples = count_samples(feed->inputs, dataset->signature->inputs.count);
    feed->name = dataset->source->feed_name;
    return QD_OK;
}

qd_status qd_dataset_read(qd_dataset *dataset, size_t index, qd_feed *feed, qd_error *err)
{
    assert(index < qd_dataset_feed_count(dataset));
    if (!dataset->has_whole_feeds)
        return qd_batches_read(dataset->batches, index, feed, err);
    return in_feed(dataset->source, index, read_whole_feed(dataset, index, feed, err), err);
}
