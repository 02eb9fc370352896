/* The `data` arrays of a request, set aside as text before the rest is parsed: a tree takes forty bytes for a number.
 * Only valid arrays of numbers and booleans are set aside, so the parser still finds every other fault. */
#ifndef QD_API_INFERENCE_ARRAYS_H
#define QD_API_INFERENCE_ARRAYS_H

#include "base/bytes.h"
#include "base/memory.h"
#include "graph/tensor.h"

typedef struct qd_text_array {
    size_t input; /* Its place among the request's inputs. */
    const char *text;
    const char *end;
    size_t count; /* Of its elements, however they are nested. */
} qd_text_array;

typedef struct qd_text_arrays {
    qd_bytes rest; /* The JSON, with each of those arrays left empty. */
    QD_LIST(qd_text_array) found;
} qd_text_arrays;

/* The arrays point into `json`. Deinit them even if this fails. */
qd_status qd_text_arrays_init(qd_text_arrays *arrays, const char *json, size_t bytes, qd_error *err);
void qd_text_arrays_deinit(qd_text_arrays *arrays);

/* NULL if that input's was not set aside. */
const qd_text_array *qd_text_arrays_find(const qd_text_arrays *arrays, size_t input);

/* Fills a tensor of as many elements. On false, `*next` is the element that does not fit. */
bool qd_text_array_fill(const qd_text_array *array, qd_tensor *tensor, size_t *next);

#endif
