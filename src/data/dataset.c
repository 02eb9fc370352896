#include "data/dataset.h"

#include <assert.h>
#include <inttypes.h>

#include "base/numbers.h"
#include "data/describe.h"
#include "data/source.h"

/* How an input's tensor comes out of its array. */
typedef enum slicing {
    WHOLE_ARRAY,  /* The same in every feed. */
    SOME_SAMPLES, /* A range of the first axis. */
    ONE_NUMBER,   /* A scalar input, from a list with one element for each sample. */
} slicing;

typedef struct binding {
    const qd_array *array;
    qd_dtype dtype;
    slicing slicing;
} binding;

struct qd_dataset {
    qd_source *source;
    size_t input_count;
    binding *bindings;
    qd_tensor *tensors; /* They get their elements on the first read, since a check of the fit makes none. */
    size_t samples;
    size_t batch_size;
    bool batch_is_fixed;
};

qd_status qd_dataset_check_file(const char *path, qd_error *err)
{
    qd_source *source;
    QD_TRY(qd_source_open(path, &source, err));
    size_t array_count = source->array_count;
    qd_source_destroy(source);
    return array_count > 0 ? QD_OK : qd_fail(err, QD_INVALID_DATA, "the file has no arrays");
}

/* Binding arrays to inputs */

static qd_status fail_missing(const qd_source *source, const qd_port *port, qd_error *err)
{
    qd_description present = {0};
    for (size_t i = 0; i < source->array_count; i++) {
        const qd_array *array = &source->arrays[i];
        qd_description_append(&present, "%s'%s' (%s %s)", i > 0 ? ", " : "", array->name, qd_dtype_name(array->dtype),
                              qd_shape_format(&array->shape).text);
    }
    return qd_fail(err, QD_INVALID_DATA, "there is no array for the model's input '%s' (%s); the file has %s",
                   port->value->name, qd_describe_port(port).text, source->array_count > 0 ? present.text : "none");
}

static slicing slicing_for(const qd_array *array, const qd_port *port)
{
    if (array->shape.rank == 0)
        return WHOLE_ARRAY;
    return array->shape.rank == 1 && port->has_shape && port->shape.rank == 0 ? ONE_NUMBER : SOME_SAMPLES;
}

static bool shape_fits(const binding *bound, const qd_port *port)
{
    if (!port->has_shape || bound->slicing == ONE_NUMBER)
        return true;
    const qd_shape *shape = &bound->array->shape;
    if (shape->rank != port->shape.rank)
        return false;
    for (int axis = bound->slicing == SOME_SAMPLES ? 1 : 0; axis < shape->rank; axis++)
        if (port->shape.dims[axis] >= 0 && port->shape.dims[axis] != shape->dims[axis])
            return false;
    return true;
}

static qd_status bind_input(qd_source *source, const qd_port *port, bool whole, binding *bound, qd_error *err)
{
    const qd_array *array = qd_source_find(source, port->value->name);
    if (!array)
        return fail_missing(source, port, err);
    *bound = (binding){array, port->dtype, whole ? WHOLE_ARRAY : slicing_for(array, port)};
    if (!shape_fits(bound, port))
        return qd_fail(err, QD_INVALID_DATA, "array '%s' has shape %s, but the model's input is %s%s", array->name,
                       qd_shape_format(&array->shape).text, qd_describe_port(port).text,
                       whole ? "" : ", with the samples along the first axis");

    /* A fraction given to an integer input is a likely mistake, and should not wait for the feed that has it. */
    if (!whole && array->dtype != port->dtype && !qd_dtype_is_float(port->dtype))
        QD_TRY_IN(qd_source_read(source, array, 0, qd_shape_count(&array->shape), port->dtype, NULL, err), err,
                  "array '%s'", array->name);
    return QD_OK;
}

/* Other runtimes let a feed replace a weight that is listed as an input. Ignoring one would change the answer. */
static qd_status refuse_weights(const qd_source *source, const qd_graph *graph, qd_error *err)
{
    for (size_t i = 0; i < source->array_count; i++)
        if (qd_value_constant(qd_graph_find(graph, source->arrays[i].name)))
            return qd_fail(err, QD_INVALID_DATA,
                           "array '%s' is named after a weight, which cannot be fed; leave it out",
                           source->arrays[i].name);
    return QD_OK;
}

/* Cutting the samples into feeds */

static qd_status check_sample_count(const qd_array *array, const qd_array *first, qd_error *err)
{
    if (array->shape.dims[0] == first->shape.dims[0])
        return QD_OK;
    return qd_fail(err, QD_INVALID_DATA,
                   "array '%s' has %" PRId64 " samples (shape %s), but '%s' has %" PRId64 " (shape %s)", array->name,
                   array->shape.dims[0], qd_shape_format(&array->shape).text, first->name, first->shape.dims[0],
                   qd_shape_format(&first->shape).text);
}

static qd_status count_samples(qd_dataset *dataset, qd_error *err)
{
    const qd_array *first = NULL;
    for (size_t i = 0; i < dataset->input_count; i++) {
        if (dataset->bindings[i].slicing == WHOLE_ARRAY)
            continue;
        const qd_array *array = dataset->bindings[i].array;
        first = first ? first : array;
        QD_TRY(check_sample_count(array, first, err));
    }
    if (!first)
        return QD_OK;

    /* Empty samples take no room, so a tiny file could claim any number of them. */
    bool has_elements = false;
    for (size_t i = 0; i < dataset->input_count; i++)
        has_elements |=
            dataset->bindings[i].slicing != WHOLE_ARRAY && qd_shape_count(&dataset->bindings[i].array->shape);
    if (!has_elements)
        return qd_fail(err, QD_INVALID_DATA, "there are no samples: array '%s' has shape %s", first->name,
                       qd_shape_format(&first->shape).text);
    dataset->samples = (size_t)first->shape.dims[0];
    const qd_array *labels = qd_source_find(dataset->source, "labels");
    return labels && labels->shape.rank > 0 ? check_sample_count(labels, first, err) : QD_OK;
}

/* The number of samples that the input must get at once; -1 if it takes any. */
static int64_t fixed_batch(const binding *bound, const qd_port *port)
{
    if (bound->slicing == ONE_NUMBER)
        return 1;
    return bound->slicing == SOME_SAMPLES && port->has_shape ? port->shape.dims[0] : -1;
}

static qd_status choose_batch(qd_dataset *dataset, const qd_graph *graph, size_t wanted, qd_error *err)
{
    const qd_port *fixer = NULL;
    dataset->batch_size = QD_CLAMP(wanted, 1, dataset->samples);
    for (size_t i = 0; i < dataset->input_count; i++) {
        const qd_port *port = &graph->inputs.items[i];
        int64_t fixed = fixed_batch(&dataset->bindings[i], port);
        if (fixed < 0)
            continue;
        if (fixer && (size_t)fixed != dataset->batch_size)
            return qd_fail(err, QD_INVALID_DATA,
                           "inputs '%s' (%s) and '%s' (%s) differ in their first axis, so that is no batch; "
                           "datasets for such models are not supported yet",
                           fixer->value->name, qd_describe_port(fixer).text, port->value->name,
                           qd_describe_port(port).text);
        fixer = port;
        dataset->batch_size = (size_t)fixed;
    }
    if (!fixer)
        return QD_OK;

    dataset->batch_is_fixed = true;
    if (wanted != 0 && wanted != dataset->batch_size)
        return qd_fail(err, QD_INVALID_DATA, "batch_size is %zu, but input '%s' (%s) fixes the batch at %zu", wanted,
                       fixer->value->name, qd_describe_port(fixer).text, dataset->batch_size);
    if (dataset->batch_size == 0 || dataset->batch_size > dataset->samples)
        return qd_fail(err, QD_INVALID_DATA, "input '%s' (%s) takes %zu samples at once, but there are %zu",
                       fixer->value->name, qd_describe_port(fixer).text, dataset->batch_size, dataset->samples);
    return QD_OK;
}

/* Opening */

typedef struct request {
    const char *path;
    const qd_graph *graph;
    size_t batch_size;
    bool whole;
} request;

static qd_status init_dataset(qd_dataset *dataset, const request *asked, qd_error *err)
{
    const qd_graph *graph = asked->graph;
    dataset->bindings = QD_NEW_ARRAY(binding, graph->inputs.count);
    dataset->tensors = QD_NEW_ARRAY(qd_tensor, graph->inputs.count);
    if (!dataset->bindings || !dataset->tensors)
        return qd_fail_memory(err);
    dataset->input_count = graph->inputs.count;
    dataset->samples = 1;

    QD_TRY(qd_source_open(asked->path, &dataset->source, err));
    for (size_t i = 0; i < dataset->input_count; i++)
        QD_TRY(bind_input(dataset->source, &graph->inputs.items[i], asked->whole, &dataset->bindings[i], err));
    if (asked->whole)
        QD_TRY(refuse_weights(dataset->source, graph, err));
    QD_TRY(count_samples(dataset, err));
    return choose_batch(dataset, graph, asked->batch_size, err);
}

static qd_status create_dataset(const request *asked, qd_dataset **dataset, qd_error *err)
{
    qd_dataset *created = QD_NEW(qd_dataset);
    qd_status status = created ? init_dataset(created, asked, err) : qd_fail_memory(err);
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
    return create_dataset(&(request){path, graph, .batch_size = batch_size}, dataset, err);
}

qd_status qd_dataset_open_whole(const char *path, const qd_graph *graph, qd_dataset **dataset, qd_error *err)
{
    return create_dataset(&(request){path, graph, .whole = true}, dataset, err);
}

void qd_dataset_destroy(qd_dataset *dataset)
{
    if (!dataset)
        return;
    for (size_t i = 0; i < dataset->input_count; i++)
        qd_tensor_deinit(&dataset->tensors[i]);
    qd_free(dataset->tensors);
    qd_free(dataset->bindings);
    qd_source_destroy(dataset->source);
    qd_free(dataset);
}

/* Reading */

size_t qd_dataset_unused_samples(const qd_dataset *dataset)
{
    return dataset->batch_is_fixed ? dataset->samples % dataset->batch_size : 0;
}

size_t qd_dataset_feed_count(const qd_dataset *dataset)
{
    return qd_ceil_div(dataset->samples - qd_dataset_unused_samples(dataset), dataset->batch_size);
}

static qd_status read_input(qd_source *source, const binding *bound, const qd_feed *feed, qd_tensor *tensor,
                            qd_error *err)
{
    qd_shape shape = bound->slicing == ONE_NUMBER ? QD_SCALAR_SHAPE : bound->array->shape;
    if (bound->slicing == SOME_SAMPLES)
        shape.dims[0] = (int64_t)feed->samples;
    if (!tensor->buffer || !qd_shape_equal(&tensor->shape, &shape)) {
        qd_tensor_deinit(tensor);
        QD_TRY(qd_tensor_init(tensor, bound->dtype, &shape, err));
    }
    size_t count = qd_shape_count(&shape);
    size_t first = bound->slicing == WHOLE_ARRAY ? 0 : feed->first_sample * (count / feed->samples);
    return qd_source_read(source, bound->array, first, count, bound->dtype, tensor->data, err);
}

qd_status qd_dataset_read(qd_dataset *dataset, size_t index, qd_feed *feed, qd_error *err)
{
    assert(index < qd_dataset_feed_count(dataset));
    size_t first = index * dataset->batch_size;
    *feed = (qd_feed){dataset->tensors, first, QD_MIN(dataset->batch_size, dataset->samples - first)};
    for (size_t i = 0; i < dataset->input_count; i++) {
        const binding *bound = &dataset->bindings[i];
        QD_TRY_IN(read_input(dataset->source, bound, feed, &dataset->tensors[i], err), err, "array '%s'",
                  bound->array->name);
    }
    return QD_OK;
}
