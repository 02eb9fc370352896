/* What the text formats know of a model's inputs: which names mean them, and which values they take. */
#ifndef QD_DATA_TEXT_INPUTS_H
#define QD_DATA_TEXT_INPUTS_H

#include "data/source.h"
#include "data/text/numeral.h"

#define QD_NOWHERE SIZE_MAX

/* Each is an index, or QD_NOWHERE. With a rival, the match is ambiguous. */
typedef struct qd_name_match {
    size_t found;
    size_t rival;
} qd_name_match;

/* Letter case does not matter, nor whether words are parted by spaces or underscores. */
bool qd_names_are_alike(const char *name, const char *other);

/* The name that is like the input's; but one that is exactly another input's means that one. */
qd_name_match qd_find_input(qd_field_names names, const qd_graph *model, const char *input);

/* "label" or "labels", unless that means an input. */
qd_name_match qd_find_labels(qd_field_names names, const qd_graph *model);

/* Whether the name is the input's with a number, like x3, x_3, x.3 or x[3], and means no input by itself. */
bool qd_is_numbered_input(const char *name, const qd_graph *model, const char *input, uint64_t *number);

static inline bool qd_input_is_scalar(const qd_port *input)
{
    return input->has_shape && input->shape.rank == 0;
}

/* The numbers in a sample; 0 if the model leaves that free. */
size_t qd_fixed_width(const qd_port *input);

/* The shape, with a first axis of 1, in which a flat list of `count` numbers is one sample; false if there is none. */
bool qd_flat_sample_shape(const qd_port *input, size_t count, qd_shape *shape);

/* As qd_numeral_store, but a failure says why, and quotes the text. */
qd_status qd_store_value(const qd_numeral *numeral, const char *text, size_t bytes, qd_dtype dtype, void *element,
                         qd_error *err);

#endif
