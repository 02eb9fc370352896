#include "data/describe.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void qd_description_append(qd_description *description, const char *format, ...)
{
    size_t used = strlen(description->text);
    size_t room = sizeof description->text - used;
    va_list arguments;
    va_start(arguments, format);
    int wanted = vsnprintf(description->text + used, room, format, arguments);
    va_end(arguments);
    if ((size_t)wanted >= room)
        memcpy(description->text + sizeof description->text - sizeof "...", "...", sizeof "...");
}

qd_description qd_describe_port(const qd_port *port)
{
    qd_description out = {0};
    qd_description_append(&out, "%s %s", qd_dtype_name(port->dtype), port->has_shape ? "[" : "of any shape");
    if (!port->has_shape)
        return out;
    for (int axis = 0; axis < port->shape.rank; axis++) {
        const char *separator = axis > 0 ? ", " : "";
        if (port->shape.dims[axis] >= 0)
            qd_description_append(&out, "%s%" PRId64, separator, port->shape.dims[axis]);
        else
            qd_description_append(&out, "%s%s", separator, port->dim_names[axis] ? port->dim_names[axis] : "?");
    }
    qd_description_append(&out, "]");
    return out;
}

qd_description qd_describe_array(const char *name, qd_dtype dtype, const qd_shape *shape)
{
    qd_description out = {0};
    if (dtype == QD_UNTYPED)
        qd_description_append(&out, "'%s' (no plain numbers)", name);
    else
        qd_description_append(&out, "'%s' (%s %s)", name, qd_dtype_name(dtype), qd_shape_format(shape).text);
    return out;
}
