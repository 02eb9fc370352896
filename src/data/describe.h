/* A model's inputs and outputs in words, for messages and listings. */
#ifndef QD_DATA_DESCRIBE_H
#define QD_DATA_DESCRIBE_H

#include "graph/graph.h"

typedef struct qd_description {
    char text[320];
} qd_description;

/* "float32 [batch, 3, ?, ?]". As with qd_shape_format, `.text` lasts until the end of its statement. */
qd_description qd_describe_port(const qd_port *port);

/* "'x' (float32 [8, 3])". */
qd_description qd_describe_array(const char *name, qd_dtype dtype, const qd_shape *shape);

/* Appends to the text, and ends it with "..." if there is no room. */
void qd_description_append(qd_description *description, const char *format, ...) QD_PRINTF(2, 3);

#endif
