/* Each line is read as a feed, with its batch axis. If all are single samples of one shape, they are stacked into
 * arrays that can be cut into batches; else each stays a feed. */
#include "data/text/json_lines.h"

#include <stdio.h>
#include <string.h>

#include "data/axes.h"
#include "data/describe.h"
#include "data/text/json_sample.h"

typedef struct json_lines {
    qd_source *source;
    const qd_graph *model;
    qd_text_lines lines;
    qd_json_sample sample;
    qd_text_rows rows;

    /* For each input, and then the labels. */
    qd_shape *shapes; /* On the line that was decoded last. */
    qd_shape *first_shapes;

    size_t first_line;
    bool has_labels;        /* On the first line. */
    size_t odd_labels_line; /* The first whose labels are no class numbers, so that none are used; else 0. */
    bool can_stack;
    char feed_name[sizeof "line 18446744073709551615"];
} json_lines;

/* Finding values */

static qd_field_names keys_of(const json_lines *self)
{
    return (qd_field_names){self->sample.keys.items, self->sample.keys.count};
}

/* `*value` is NULL if there is no match. */
static qd_status take_match(const json_lines *self, qd_name_match match, const char *meaning, const char **value,
                            qd_error *err)
{
    *value = match.found == QD_NOWHERE ? NULL : self->sample.values.items[match.found];
    if (match.rival != QD_NOWHERE)
        return qd_fail(err, QD_INVALID_DATA, "the keys '%.60s' and '%.60s' could both be '%s'; rename or remove one",
                       self->sample.keys.items[match.found], self->sample.keys.items[match.rival], meaning);
    return QD_OK;
}

static qd_status fail_missing(const json_lines *self, const qd_port *input, qd_error *err)
{
    if (self->sample.list)
        return qd_fail(
            err, QD_INVALID_DATA,
            "it is a bare list, but the model has %zu inputs; write an object with a key for each, like '%s'",
            self->model->inputs.count, input->value->name);
    qd_description keys = {0};
    for (size_t i = 0; i < self->sample.keys.count; i++)
        qd_description_append(&keys, "%s'%s'", i > 0 ? ", " : "", self->sample.keys.items[i]);
    qd_description other_cure = {0};
    if (self->model->inputs.count == 1 && qd_fixed_width(input) > 1 && self->lines.number == self->first_line)
        qd_description_append(&other_cure, ", or give numbers to exactly %zu keys besides 'label'",
                              qd_fixed_width(input));
    return qd_fail(err, QD_INVALID_DATA, "it has no key for the model's input '%s' (%s); add it%s. The line has %s",
                   input->value->name, qd_describe_port(input).text, other_cure.text, *keys.text ? keys.text : "none");
}

static qd_status find_value(const json_lines *self, const qd_port *input, const char **value, qd_error *err)
{
    const char *name = input->value->name;
    QD_TRY(take_match(self, qd_find_input(keys_of(self), self->model, name), name, value, err));
    if (self->sample.list && self->model->inputs.count == 1)
        *value = self->sample.list;
    return *value ? QD_OK : fail_missing(self, input, err);
}

/* Records: a key for each number, as pandas writes a table */

static bool is_feature(const json_lines *self, size_t member, qd_name_match labels)
{
    return member != labels.found && !strchr("\"[{", *self->sample.values.items[member]);
}

/* The first line names the features. They must make up a fixed width, or an id beside a text could pass for a sample.
 */
static qd_status find_features(json_lines *self, qd_error *err)
{
    const qd_port *input = self->model->inputs.items;
    qd_field_names keys = keys_of(self);
    if (self->model->inputs.count != 1 || qd_find_input(keys, self->model, input->value->name).found != QD_NOWHERE)
        return QD_OK;
    qd_arena *arena = &self->source->arena;
    qd_name_match labels = qd_find_labels(keys, self->model);
    const char **names = QD_ARENA_NEW(arena, const char *, keys.count);
    size_t count = 0;
    for (size_t i = 0; names && i < keys.count; i++)
        if (is_feature(self, i, labels))
            names[count++] = qd_arena_strdup(arena, keys.items[i]);
    if (count == qd_fixed_width(input))
        self->source->features = (qd_field_names){names, count};
    return qd_arena_status(arena, err);
}

/* The search starts at `*member` and goes round, since the keys nearly always keep their order. */
static qd_status read_feature(const json_lines *self, const char *name, size_t *member, qd_elements *elements,
                              qd_error *err)
{
    qd_field_names keys = keys_of(self);
    for (size_t tried = 0; tried < keys.count; tried++) {
        size_t at = (*member)++ % keys.count;
        if (strcmp(keys.items[at], name) != 0)
            continue;
        qd_shape shape;
        QD_TRY(qd_json_read_numbers(self->sample.values.items[at], self->model->inputs.items[0].dtype, elements, &shape,
                                    err));
        if (shape.rank == 0)
            return QD_OK;
        break;
    }
    return qd_fail(err, QD_INVALID_DATA,
                   "line %zu has one number for it, but this does not; give every line the same keys",
                   self->first_line);
}

/* Shapes */

static bool add_batch_axis(qd_shape *shape)
{
    if (shape->rank == QD_MAX_RANK)
        return false;
    *shape = qd_shape_with_axis(shape, 0);
    return true;
}

/* A scalar input's is a list of one, as in an array of samples. */
static bool find_feed_shape(const qd_port *input, const qd_shape *written, qd_shape *shape)
{
    *shape = *written;
    if (!input->has_shape)
        return add_batch_axis(shape);
    if (written->rank == input->shape.rank - 1)
        add_batch_axis(shape);
    if (shape->rank == 0 || shape->rank != input->shape.rank)
        return written->rank <= 1 && qd_flat_sample_shape(input, qd_shape_count(written), shape);
    for (int axis = 1; axis < shape->rank; axis++)
        if (input->shape.dims[axis] >= 0 && input->shape.dims[axis] != shape->dims[axis])
            return false;
    return true;
}

static void note_shape(json_lines *self, size_t array, const qd_shape *shape)
{
    self->shapes[array] = *shape;
    if (self->lines.number == self->first_line)
        self->first_shapes[array] = *shape;
    self->can_stack &= shape->dims[0] == 1 && qd_shape_equal(shape, &self->first_shapes[array]);
}

/* Decoding */

static qd_status decode_input(json_lines *self, size_t index, qd_elements *elements, qd_error *err)
{
    const qd_port *input = &self->model->inputs.items[index];
    const char *value;
    qd_shape written;
    qd_shape shape;
    QD_TRY(find_value(self, input, &value, err));
    QD_TRY_IN(qd_json_read_numbers(value, input->dtype, elements, &written, err), err, "'%s'", input->value->name);
    if (!find_feed_shape(input, &written, &shape))
        return qd_fail(err, QD_INVALID_DATA,
                       "'%s' has shape %s, but the model's input is %s; give one sample of that on each line",
                       input->value->name, qd_shape_format(&written).text, qd_describe_port(input).text);
    note_shape(self, index, &shape);
    return QD_OK;
}

static qd_status decode_record(json_lines *self, qd_elements *elements, qd_error *err)
{
    qd_field_names features = self->source->features;
    size_t member = 0;
    for (size_t i = 0; i < features.count; i++)
        QD_TRY_IN(read_feature(self, features.items[i], &member, elements, err), err, "'%.60s'", features.items[i]);
    qd_shape shape;
    qd_flat_sample_shape(self->model->inputs.items, features.count, &shape);
    note_shape(self, 0, &shape);
    return QD_OK;
}

static qd_status decode_labels(json_lines *self, qd_elements *elements, qd_error *err)
{
    const char *value;
    QD_TRY(take_match(self, qd_find_labels(keys_of(self), self->model), QD_LABELS, &value, err));
    if (value && strncmp(value, "null", strlen("null")) == 0)
        value = NULL;
    if (self->lines.number == self->first_line)
        self->has_labels = value != NULL;
    if (self->has_labels != (value != NULL))
        return qd_fail(err, QD_INVALID_DATA,
                       "it has %s label, unlike line %zu; give every line one, with -100 for none", value ? "a" : "no",
                       self->first_line);
    if (!value || self->odd_labels_line > 0)
        return QD_OK;

    qd_shape shape;
    qd_status status = qd_json_read_numbers(value, QD_I64, elements, &shape, err);
    if (status != QD_OK && status != QD_INVALID_DATA)
        return status;
    if (status == QD_OK && add_batch_axis(&shape))
        note_shape(self, self->model->inputs.count, &shape);
    else
        self->odd_labels_line = self->lines.number;
    return QD_OK;
}

static qd_status decode_line(json_lines *self, qd_elements *arrays, qd_error *err)
{
    QD_TRY(qd_json_sample_split(&self->sample, self->lines.text, err));
    if (!self->model)
        return QD_OK;
    if (self->first_line == 0) {
        self->first_line = self->lines.number;
        QD_TRY(find_features(self, err));
    }
    bool is_record = self->source->features.count > 0;
    for (size_t i = 0; i < self->model->inputs.count; i++)
        QD_TRY(is_record ? decode_record(self, arrays, err) : decode_input(self, i, &arrays[i], err));
    return decode_labels(self, &arrays[self->model->inputs.count], err);
}

static qd_status decode(void *context, qd_elements *arrays, qd_error *err)
{
    json_lines *self = context;
    QD_TRY_IN(decode_line(self, arrays, err), err, "line %zu", self->lines.number);
    return QD_OK;
}

static qd_status advance(void *context, bool *has_row, qd_error *err)
{
    qd_text_lines *lines = &((json_lines *)context)->lines;
    do
        QD_TRY(qd_text_lines_read(lines, err));
    while (lines->text && lines->text[strspn(lines->text, " \t")] == '\0');
    *has_row = lines->text != NULL;
    return QD_OK;
}

/* The format */

static void list_arrays(json_lines *self)
{
    qd_source *source = self->source;
    size_t input_count = self->model->inputs.count;
    for (size_t i = 0; i < input_count; i++) {
        const qd_port *input = &self->model->inputs.items[i];
        source->arrays[i] = (qd_array){input->value->name, input->dtype, self->shapes[i]};
    }
    source->arrays[input_count] = (qd_array){QD_LABELS, QD_I64, self->shapes[input_count]};
    source->array_count = input_count + (self->has_labels && self->odd_labels_line == 0);
}

static qd_status open_json_lines(qd_source *source, qd_error *err)
{
    json_lines *self = source->state = QD_ARENA_NEW(&source->arena, json_lines, 1);
    if (!self)
        return qd_fail_memory(err);
    self->source = source;
    self->model = source->reading->model;
    self->can_stack = true;
    size_t array_count = self->model ? self->model->inputs.count + 1 : 0;
    self->shapes = QD_ARENA_NEW(&source->arena, qd_shape, array_count);
    self->first_shapes = QD_ARENA_NEW(&source->arena, qd_shape, array_count);
    source->arrays = QD_ARENA_NEW(&source->arena, qd_array, array_count);
    QD_TRY(qd_arena_status(&source->arena, err));
    QD_TRY(qd_text_lines_init(&self->lines, &source->file, err));
    QD_TRY(qd_text_rows_scan(&self->rows, &(qd_row_parser){&self->lines, self, array_count, advance, decode}, err));
    if (!self->model)
        return qd_text_rows_list_unbound(source, self->rows.count, err);

    if (self->odd_labels_line > 0)
        qd_reading_warn(source->reading,
                        "the labels are not used, since those on line %zu are not class numbers; give each class as "
                        "the index of its score",
                        self->odd_labels_line);
    if (self->can_stack) {
        list_arrays(self);
        qd_text_rows_stack(&self->rows, source);
    } else {
        source->feed_count = self->rows.count;
    }
    return QD_OK;
}

static qd_status turn_to_line(qd_source *source, size_t feed, qd_error *err)
{
    json_lines *self = source->state;
    source->feed_name = NULL;
    QD_TRY(qd_text_rows_hold(&self->rows, feed, 1, err));
    snprintf(self->feed_name, sizeof self->feed_name, "line %zu", self->lines.number);
    source->feed_name = self->feed_name;
    list_arrays(self);
    for (size_t i = 0; i < self->model->inputs.count; i++)
        if (qd_input_is_scalar(&self->model->inputs.items[i]))
            source->arrays[i].shape = QD_SCALAR_SHAPE;
    return QD_OK;
}

static qd_status read_json_lines(qd_source *source, size_t array, size_t first, size_t count, void *elements,
                                 qd_error *err)
{
    json_lines *self = source->state;
    return qd_text_rows_read(&self->rows, source, array, first, count, elements, err);
}

static void close_json_lines(qd_source *source)
{
    json_lines *self = source->state;
    if (!self)
        return;
    qd_text_rows_deinit(&self->rows);
    qd_json_sample_deinit(&self->sample);
    qd_text_lines_deinit(&self->lines);
}

static bool recognises_json_lines(const qd_head *head)
{
    uint32_t opener = qd_text_opener(head->data, head->bytes);
    return opener == '{' || opener == '[';
}

const qd_format qd_format_json_lines = {
    .recognises = recognises_json_lines,
    .open = open_json_lines,
    .turn = turn_to_line,
    .read = read_json_lines,
    .close = close_json_lines,
};
