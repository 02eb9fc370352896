#include "data/batches.h"

#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "data/axes.h"
#include "data/describe.h"

/* How an input's tensor comes out of its array. */
typedef enum slicing {
    WHOLE_ARRAY,  /* The same in every feed. */
    SOME_SAMPLES, /* A range of the first axis. */
    ONE_ITEM,     /* One index of the first axis, which the input lacks: a scalar from a list, say. */
} slicing;

typedef struct binding {
    const qd_array *array;
    qd_shape shape; /* The array's, with any axis that it lacks. */
    qd_dtype dtype;
    slicing slicing;
} binding;

struct qd_batches {
    qd_source *source;
    size_t input_count;
    binding *bindings;
    qd_tensor *tensors;          /* They get their elements on the first read, since a check of the fit makes none. */
    const qd_array *label_array; /* NULL if there is none. */
    qd_tensor labels;
    size_t samples;
    size_t batch_size;
    bool batch_is_fixed;
};

/* Binding arrays to inputs */

static qd_status fail_missing(const qd_source *source, const qd_port *port, qd_error *err)
{
    const char *name = port->value->name;
    if (strncmp(name, "past", strlen("past")) == 0)
        return qd_fail(err, QD_INVALID_DATA,
                       "there is no array for the model's input '%s' (%s); for an empty cache, give one in which the "
                       "axis of past tokens has size 0",
                       name, qd_describe_port(port).text);

    qd_description present = {0};
    for (size_t i = 0; i < source->array_count; i++) {
        const qd_array *array = &source->arrays[i];
        qd_description_append(&present, "%s%s", i > 0 ? ", " : "",
                              qd_describe_array(array->name, array->dtype, &array->shape).text);
    }
    return qd_fail(err, QD_INVALID_DATA, "there is no array for the model's input '%s' (%s); the file has %s", name,
                   qd_describe_port(port).text, source->array_count > 0 ? present.text : "none");
}

static slicing slicing_for(const qd_shape *shape, const qd_port *port)
{
    if (shape->rank == 0)
        return WHOLE_ARRAY;
    return port->has_shape && shape->rank > port->shape.rank ? ONE_ITEM : SOME_SAMPLES;
}

static qd_status bind_input(qd_source *source, const qd_port *port, bool whole, binding *bound, qd_error *err)
{
    const qd_array *array = qd_source_find_input(source, port);
    if (!array)
        return fail_missing(source, port, err);
    if (array->dtype == QD_UNTYPED)
        return qd_fail(err, QD_INVALID_DATA,
                       "array '%s' holds strings, or has a structured, complex or other type that is not read; save "
                       "plain numbers: text as its tokenizer's ids, and each field as an array of its own",
                       array->name);
    qd_shape shape;
    QD_TRY(qd_fit_axes(array, port, whole ? QD_ONE_FEED : QD_ALL_SAMPLES, &shape, err));
    *bound = (binding){array, shape, port->dtype, whole ? WHOLE_ARRAY : slicing_for(&shape, port)};

    /* A fraction given to an integer input is a likely mistake, and should not wait for the feed that has it. */
    if (array->dtype != port->dtype && !qd_dtype_is_float(port->dtype))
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

static const qd_array *find_labels(const qd_source *source)
{
    const qd_array *labels = qd_source_find(source, QD_LABELS);
    if (!labels || labels->dtype != QD_UNTYPED)
        return labels;
    qd_reading_warn(source->reading,
                    "the array '" QD_LABELS
                    "' is not used, since it holds no plain numbers: give each class as the index of its score");
    return NULL;
}

/* Cutting the samples into feeds */

static qd_status check_sample_count(const binding *bound, const binding *first, qd_error *err)
{
    if (bound->shape.dims[0] == first->shape.dims[0])
        return QD_OK;
    return qd_fail(err, QD_INVALID_DATA,
                   "array '%s' has %" PRId64 " samples (shape %s), but '%s' has %" PRId64 " (shape %s)",
                   bound->array->name, bound->shape.dims[0], qd_shape_format(&bound->array->shape).text,
                   first->array->name, first->shape.dims[0], qd_shape_format(&first->array->shape).text);
}

static qd_status count_samples(qd_batches *batches, qd_error *err)
{
    const binding *first = NULL;
    bool has_elements = false;
    for (size_t i = 0; i < batches->input_count; i++) {
        const binding *bound = &batches->bindings[i];
        if (bound->slicing == WHOLE_ARRAY)
            continue;
        first = first ? first : bound;
        QD_TRY(check_sample_count(bound, first, err));
        has_elements |= qd_shape_count(&bound->shape) > 0;
    }
    if (!first)
        return QD_OK;

    /* Empty samples take no room, so a tiny file could claim any number of them. */
    if (!has_elements)
        return qd_fail(err, QD_INVALID_DATA, "there are no samples: array '%s' has shape %s", first->array->name,
                       qd_shape_format(&first->array->shape).text);
    batches->samples = (size_t)first->shape.dims[0];
    const qd_array *labels = batches->label_array;
    if (!labels || labels->shape.rank == 0)
        return QD_OK;
    return check_sample_count(&(binding){labels, .shape = labels->shape}, first, err);
}

/* The number of samples that the input must get at once; -1 if it takes any. */
static int64_t fixed_batch(const binding *bound, const qd_port *port)
{
    if (bound->slicing == ONE_ITEM)
        return 1;
    return bound->slicing == SOME_SAMPLES && port->has_shape ? port->shape.dims[0] : -1;
}

static qd_status choose_batch(qd_batches *batches, const qd_graph *graph, size_t wanted, qd_error *err)
{
    const qd_port *fixer = NULL;
    batches->batch_size = QD_CLAMP(wanted, 1, batches->samples);
    for (size_t i = 0; i < batches->input_count; i++) {
        const qd_port *port = &graph->inputs.items[i];
        int64_t fixed = fixed_batch(&batches->bindings[i], port);
        if (fixed < 0)
            continue;
        if (fixer && (size_t)fixed != batches->batch_size)
            return qd_fail(err, QD_INVALID_DATA,
                           "inputs '%s' (%s) and '%s' (%s) differ in their first axis, so that is no batch; "
                           "give a tar or zip of .npz files, each one whole feed",
                           fixer->value->name, qd_describe_port(fixer).text, port->value->name,
                           qd_describe_port(port).text);
        fixer = port;
        batches->batch_size = (size_t)fixed;
    }
    if (!fixer)
        return QD_OK;

    batches->batch_is_fixed = true;
    if (wanted != 0 && wanted != batches->batch_size)
        return qd_fail(err, QD_INVALID_DATA, "batch_size is %zu, but input '%s' (%s) fixes the batch at %zu", wanted,
                       fixer->value->name, qd_describe_port(fixer).text, batches->batch_size);
    if (batches->batch_size == 0 || batches->batch_size > batches->samples)
        return qd_fail(err, QD_INVALID_DATA, "input '%s' (%s) takes %zu samples at once, but there are %zu",
                       fixer->value->name, qd_describe_port(fixer).text, batches->batch_size, batches->samples);
    return QD_OK;
}

/* Opening */

static qd_status bind_inputs(qd_batches *batches, const qd_batching *asked, qd_error *err)
{
    const qd_graph *graph = asked->graph;
    batches->bindings = QD_NEW_ARRAY(binding, graph->inputs.count);
    batches->tensors = QD_NEW_ARRAY(qd_tensor, graph->inputs.count);
    if (!batches->bindings || !batches->tensors)
        return qd_fail_memory(err);
    batches->input_count = graph->inputs.count;
    batches->samples = 1;
    batches->label_array = find_labels(batches->source);

    for (size_t i = 0; i < batches->input_count; i++)
        QD_TRY(bind_input(batches->source, &graph->inputs.items[i], asked->whole, &batches->bindings[i], err));
    if (asked->whole)
        QD_TRY(refuse_weights(batches->source, graph, err));
    QD_TRY(count_samples(batches, err));
    return choose_batch(batches, graph, asked->batch_size, err);
}

qd_status qd_batches_create(qd_source *source, const qd_batching *asked, qd_batches **batches, qd_error *err)
{
    qd_batches *created = QD_NEW(qd_batches);
    if (!created)
        return qd_fail_memory(err);
    created->source = source;
    qd_status status = bind_inputs(created, asked, err);
    if (status != QD_OK) {
        qd_batches_destroy(created);
        return status;
    }
    *batches = created;
    return QD_OK;
}

void qd_batches_destroy(qd_batches *batches)
{
    if (!batches)
        return;
    for (size_t i = 0; i < batches->input_count; i++)
        qd_tensor_deinit(&batches->tensors[i]);
    qd_tensor_deinit(&batches->labels);
    qd_free(batches->tensors);
    qd_free(batches->bindings);
    qd_free(batches);
}

/* Reading */

size_t qd_batches_unused_samples(const qd_batches *batches)
{
    return batches->batch_is_fixed ? batches->samples % batches->batch_size : 0;
}

size_t qd_batches_feed_count(const qd_batches *batches)
{
    return qd_ceil_div(batches->samples - qd_batches_unused_samples(batches), batches->batch_size);
}

static qd_shape shape_in_feed(const binding *bound, const qd_feed *feed)
{
    qd_shape shape = bound->shape;
    if (bound->slicing == SOME_SAMPLES)
        shape.dims[0] = (int64_t)feed->samples;
    if (bound->slicing == ONE_ITEM) {
        shape.rank--;
        memmove(shape.dims, shape.dims + 1, (size_t)shape.rank * sizeof *shape.dims);
    }
    return shape;
}

static qd_status read_input(qd_source *source, const binding *bound, const qd_feed *feed, qd_tensor *tensor,
                            qd_error *err)
{
    qd_shape shape = shape_in_feed(bound, feed);
    if (!tensor->buffer || !qd_shape_equal(&tensor->shape, &shape)) {
        qd_tensor_deinit(tensor);
        QD_TRY(qd_tensor_init(tensor, bound->dtype, &shape, err));
    }
    size_t count = qd_shape_count(&shape);
    size_t first = bound->slicing == WHOLE_ARRAY ? 0 : feed->first_sample * (count / feed->samples);
    return qd_source_read(source, bound->array, first, count, bound->dtype, tensor->data, err);
}

static qd_status read_labels(qd_batches *batches, qd_feed *feed, qd_error *err)
{
    const qd_array *array = batches->label_array;
    if (!array)
        return QD_OK;
    bool is_sliced = array->shape.rank > 0 && (size_t)array->shape.dims[0] == batches->samples;
    binding bound = {array, array->shape, array->dtype, is_sliced ? SOME_SAMPLES : WHOLE_ARRAY};
    QD_TRY_IN(read_input(batches->source, &bound, feed, &batches->labels, err), err, "array 'labels'");
    feed->labels = &batches->labels;
    return QD_OK;
}

qd_status qd_batches_read(qd_batches *batches, size_t index, qd_feed *feed, qd_error *err)
{
    size_t first = index * batches->batch_size;
    *feed = (qd_feed){.inputs = batches->tensors, .first_sample = first};
    feed->samples = QD_MIN(batches->batch_size, batches->samples - first);
    for (size_t i = 0; i < batches->input_count; i++) {
        const binding *bound = &batches->bindings[i];
        QD_TRY_IN(read_input(batches->source, bound, feed, &batches->tensors[i], err), err, "array '%s'",
                  bound->array->name);
    }
    return read_labels(batches, feed, err);
}
