#include "data/axes.h"

#include <string.h>

#include "base/numbers.h"
#include "data/describe.h"

/* Names of axes */

static bool is_called(const qd_port *port, int axis, const char *word)
{
    return port->dim_names[axis] && strcasestr(port->dim_names[axis], word);
}

static int batch_axis(const qd_port *port)
{
    for (int axis = 0; axis < port->shape.rank; axis++)
        if (is_called(port, axis, "batch"))
            return axis;
    return 0;
}

static bool first_axis_is_batch(const qd_port *port)
{
    static const char *const others[] = {"seq", "time", "len", "frame", "token", "node", "edge", "point", "height"};
    if (!port->has_shape || batch_axis(port) > 0)
        return false;
    if (port->shape.rank == 0 || port->shape.dims[0] >= 0 || is_called(port, 0, "batch"))
        return true;
    for (size_t i = 0; i < QD_COUNT(others); i++)
        if (is_called(port, 0, others[i]))
            return false;
    /* A lone free axis is as likely to be a signal's. */
    return port->shape.rank > 1;
}

bool qd_first_axes_are_batches(const qd_graph *model)
{
    for (size_t i = 0; i < model->inputs.count; i++)
        if (!first_axis_is_batch(&model->inputs.items[i]))
            return false;
    return true;
}

/* Readings */

qd_shape qd_shape_with_axis(const qd_shape *shape, int axis)
{
    qd_shape longer = {.rank = shape->rank + 1};
    for (int at = 0; at < longer.rank; at++)
        longer.dims[at] = at == axis ? 1 : shape->dims[at - (at > axis)];
    return longer;
}

/* Compares the last axes of the shape with the input's, from the input's axis `first` on. */
static bool ends_like(const qd_shape *shape, const qd_port *port, int first)
{
    const int64_t *dims = shape->dims + (shape->rank - port->shape.rank);
    for (int axis = first; axis < port->shape.rank; axis++)
        if (port->shape.dims[axis] >= 0 && port->shape.dims[axis] != dims[axis])
            return false;
    return true;
}

static bool fits(const qd_shape *shape, const qd_port *port, qd_portion portion)
{
    return shape->rank == port->shape.rank && ends_like(shape, port, portion == QD_ONE_FEED ? 0 : 1);
}

/* Long runs along a free batch axis would more likely be a mistake than batches. */
static bool is_stack(const qd_shape *shape, const qd_port *port)
{
    if (shape->rank != port->shape.rank + 1 || !ends_like(shape, port, 0))
        return false;
    return port->shape.rank == 0 || port->shape.dims[0] >= 0 || shape->dims[1] == 1 || !first_axis_is_batch(port);
}

static qd_status fail_misfit(const qd_array *array, const qd_port *port, qd_portion portion, qd_error *err)
{
    return qd_fail(err, QD_INVALID_DATA, "array '%s' has shape %s, but the model's input is %s%s", array->name,
                   qd_shape_format(&array->shape).text, qd_describe_port(port).text,
                   portion == QD_ONE_FEED ? "" : ", with the samples along the first axis");
}

static qd_status add_axis(const qd_array *array, const qd_port *port, qd_portion portion, qd_shape *shape,
                          qd_error *err)
{
    *shape = qd_shape_with_axis(&array->shape, batch_axis(port));
    if (portion != QD_ALL_SAMPLES && fits(shape, port, portion))
        return QD_OK;

    bool is_found = false;
    bool is_likely = false;
    for (int axis = 0; axis < port->shape.rank; axis++) {
        qd_shape reading = qd_shape_with_axis(&array->shape, axis);
        if (!fits(&reading, port, portion))
            continue;
        if (is_found && !qd_shape_equal(&reading, shape))
            return qd_fail(err, QD_INVALID_DATA,
                           "array '%s' has shape %s, which lacks an axis of the model's input (%s) and could mean %s "
                           "or %s; reshape it",
                           array->name, qd_shape_format(&array->shape).text, qd_describe_port(port).text,
                           qd_shape_format(shape).text, qd_shape_format(&reading).text);
        *shape = reading;
        is_found = true;
        is_likely |= axis == 0 || port->shape.dims[axis] == 1;
    }
    return is_likely ? QD_OK : fail_misfit(array, port, portion, err);
}

qd_status qd_fit_axes(const qd_array *array, const qd_port *port, qd_portion portion, qd_shape *shape, qd_error *err)
{
    *shape = array->shape;
    if (!port->has_shape || fits(shape, port, portion) || (portion != QD_ONE_FEED && is_stack(shape, port)))
        return QD_OK;
    /* Among all samples, a lone number goes to every feed, however long that is. */
    if (shape->rank + 1 != port->shape.rank || (shape->rank == 0 && portion == QD_ALL_SAMPLES))
        return fail_misfit(array, port, portion, err);
    return add_axis(array, port, portion, shape, err);
}
