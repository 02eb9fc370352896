#include "data/text/columns.h"

#include <stdlib.h>
#include <string.h>

#define PANDAS_INDEX "Unnamed: 0" /* What pandas calls an index that it has read back as a column. */

typedef struct choice {
    uint64_t rank; /* Its order among the columns of its input. */
    size_t column;
} choice;

typedef struct binder {
    qd_table_columns *columns;
    qd_source *source;
    const qd_graph *model;
    size_t leading_unnamed;
    size_t labels; /* Their column, or QD_NOWHERE. */

    /* For the input that is being bound. */
    choice *chosen;
    size_t chosen_count;
} binder;

/* Describing */

qd_description qd_describe_column(const qd_table_columns *columns, size_t index)
{
    qd_description out = {0};
    qd_description_append(&out, "column %zu", index + 1);
    if (*columns->names[index])
        qd_description_append(&out, " ('%.60s')", columns->names[index]);
    return out;
}

static size_t count_leading_unnamed(const qd_table_columns *columns)
{
    size_t count = 0;
    while (columns->has_header && count < columns->count && !*columns->names[count])
        count++;
    return count;
}

static bool is_index(const binder *self, size_t column)
{
    const char *name = self->columns->names[column];
    bool is_reset = column == 0 && self->columns->first_counts_rows && qd_names_are_alike(name, "index");
    return column < self->leading_unnamed || is_reset || strncmp(name, PANDAS_INDEX, strlen(PANDAS_INDEX)) == 0;
}

static void add_reason(const binder *self, size_t index, qd_description *out)
{
    const qd_table_column *column = &self->columns->items[index];
    if (column->numbers + column->texts == 0)
        qd_description_append(out, " is empty");
    else if (is_index(self, index))
        qd_description_append(out, " is an index");
    else if (index == self->labels)
        qd_description_append(out, " has labels that are not class numbers");
    else if (!qd_table_column_is_numeric(column))
        qd_description_append(out, " has text, as on line %zu", column->text_line);
    else
        qd_description_append(out, " is named after no input");
}

/* Empty if there are none. */
static qd_description describe_unused(const binder *self)
{
    const qd_table_columns *columns = self->columns;
    qd_description out = {0};
    for (size_t i = 0; i < columns->count; i++) {
        if (columns->items[i].array != QD_NOWHERE)
            continue;
        qd_description_append(&out, "%s%s", *out.text ? "; " : "", qd_describe_column(columns, i).text);
        add_reason(self, i, &out);
    }
    return out;
}

static qd_status fail_rivals(const binder *self, qd_name_match match, const char *meaning, qd_error *err)
{
    return qd_fail(err, QD_INVALID_DATA, "in the header, %s and %s could both be '%s'; rename or remove one",
                   qd_describe_column(self->columns, match.found).text,
                   qd_describe_column(self->columns, match.rival).text, meaning);
}

/* The first few and the last, since an id or a target is mostly at one end. */
static qd_description describe_chosen(const binder *self)
{
    const size_t first_few = 4;
    qd_description out = {0};
    for (size_t i = 0; i < self->chosen_count; i++) {
        size_t column = self->chosen[i].column;
        const char *name = self->columns->names[column];
        if (i > first_few && i + 1 < self->chosen_count)
            continue;
        qd_description_append(&out, "%s", i > 0 ? ", " : "");
        if (i == first_few && i + 1 < self->chosen_count)
            qd_description_append(&out, "...");
        else if (*name)
            qd_description_append(&out, "'%.30s'", name);
        else
            qd_description_append(&out, "column %zu", column + 1);
    }
    return out;
}

/* Choosing an input's columns */

static qd_field_names names_of(const binder *self)
{
    return (qd_field_names){self->columns->names, self->columns->count};
}

static void choose(binder *self, size_t column, uint64_t rank)
{
    self->chosen[self->chosen_count++] = (choice){rank, column};
}

static qd_status choose_named(binder *self, const qd_port *input, qd_error *err)
{
    qd_name_match match = qd_find_input(names_of(self), self->model, input->value->name);
    if (match.rival != QD_NOWHERE)
        return fail_rivals(self, match, input->value->name, err);
    self->chosen_count = 0;
    if (match.found != QD_NOWHERE)
        choose(self, match.found, 0);
    return QD_OK;
}

static int compare_choices(const void *a, const void *b)
{
    const choice *left = a;
    const choice *right = b;
    if (left->rank != right->rank)
        return left->rank < right->rank ? -1 : 1;
    return (left->column > right->column) - (left->column < right->column);
}

static void choose_numbered(binder *self, const qd_port *input)
{
    self->chosen_count = 0;
    for (size_t i = 0; i < self->columns->count; i++) {
        uint64_t number;
        if (qd_is_numbered_input(self->columns->names[i], self->model, input->value->name, &number))
            choose(self, i, number);
    }
    qsort(self->chosen, self->chosen_count, sizeof *self->chosen, compare_choices);
}

static void choose_in_order(binder *self)
{
    const qd_table_columns *columns = self->columns;
    self->chosen_count = 0;
    for (size_t i = 0; i < columns->count; i++)
        if (i != self->labels && qd_table_column_is_numeric(&columns->items[i]) && !is_index(self, i))
            choose(self, i, i);
}

static bool chosen_fit(const binder *self, const qd_port *input)
{
    qd_shape shape;
    return self->chosen_count > 0 && qd_flat_sample_shape(input, self->chosen_count, &shape);
}

static qd_status place_chosen(binder *self, size_t array, qd_error *err)
{
    const qd_port *input = &self->model->inputs.items[array];
    for (size_t i = 0; i < self->chosen_count; i++) {
        const choice *chosen = &self->chosen[i];
        qd_table_column *column = &self->columns->items[chosen->column];
        if (i > 0 && chosen[-1].rank == chosen->rank)
            return fail_rivals(self, (qd_name_match){chosen[-1].column, chosen->column},
                               self->columns->names[chosen->column], err);
        if (column->array != QD_NOWHERE)
            return qd_fail(err, QD_INVALID_DATA,
                           "in the header, %s could be input '%s' or '%s'; spell it as one of them",
                           qd_describe_column(self->columns, chosen->column).text,
                           self->source->arrays[column->array].name, input->value->name);
        column->array = array;
        column->position = i;
    }
    qd_array *bound = &self->source->arrays[array];
    *bound = (qd_array){.name = input->value->name, .dtype = input->dtype};
    qd_flat_sample_shape(input, self->chosen_count, &bound->shape);
    return QD_OK;
}

/* A model with one input */

static qd_status fail_misfit(binder *self, const qd_port *input, qd_error *err)
{
    size_t width = qd_fixed_width(input);
    qd_description cure = {0};
    if (width == 0 && self->chosen_count > 0) {
        qd_description_append(&cure, "give samples of that shape as JSON Lines or an .npz");
    } else if (self->chosen_count > width) {
        qd_description_append(
            &cure, "remove the columns that are no features, such as ids, and %s any column of classes 'label'%s",
            self->columns->has_header ? "call" : "add a header that calls",
            self->chosen_count == 2 * width ? ". If the commas are decimal ones, put a line 'sep=;' first" : "");
    } else {
        for (size_t i = 0; i < self->chosen_count; i++)
            self->columns->items[self->chosen[i].column].array = 0;
        qd_description unused = describe_unused(self);
        qd_description_append(&cure, "give it a column of numbers for each feature%s%s", *unused.text ? ": " : "",
                              unused.text);
    }
    return qd_fail(err, QD_INVALID_DATA,
                   "the table has %zu column%s of numbers (%s), but the model's input '%s' is %s; %s",
                   self->chosen_count, self->chosen_count == 1 ? "" : "s",
                   self->chosen_count > 0 ? describe_chosen(self).text : "besides any index and labels",
                   input->value->name, qd_describe_port(input).text, cure.text);
}

static qd_status name_features(const binder *self, qd_error *err)
{
    if (!self->columns->has_header)
        return QD_OK;
    const char **names = QD_ARENA_NEW(&self->source->arena, const char *, self->chosen_count);
    if (!names)
        return qd_fail_memory(err);
    for (size_t i = 0; i < self->chosen_count; i++)
        names[i] = self->columns->names[self->chosen[i].column];
    self->source->features = (qd_field_names){names, self->chosen_count};
    return QD_OK;
}

/* A column x beside y and z is not all of an input x. So names decide only if they make up a width that is fixed. */
static qd_status bind_only_input(binder *self, qd_error *err)
{
    const qd_port *input = &self->model->inputs.items[0];
    size_t width = qd_fixed_width(input);
    if (width == 1)
        QD_TRY(choose_named(self, input, err));
    if (self->chosen_count == 0)
        choose_numbered(self, input);
    if (width == 0 || self->chosen_count != width)
        choose_in_order(self);
    if (!chosen_fit(self, input))
        return fail_misfit(self, input, err);
    if (self->chosen[0].column == 0 && self->chosen_count > 1 && self->columns->first_counts_rows)
        qd_reading_warn(self->source->reading,
                        "%s counts the rows, but is used as a feature; if it is an index, remove it",
                        qd_describe_column(self->columns, 0).text);
    QD_TRY(name_features(self, err));
    return place_chosen(self, 0, err);
}

/* A model with several */

static qd_status fail_unnamed(binder *self, const qd_port *input, qd_error *err)
{
    const char *name = input->value->name;
    if (!self->columns->has_header)
        return qd_fail(err, QD_INVALID_DATA,
                       "the table has no header, and the model has %zu inputs; add a first line that names the columns "
                       "after them, like '%s'",
                       self->model->inputs.count, name);
    if (self->chosen_count > 0)
        return qd_fail(err, QD_INVALID_DATA,
                       "the header has %zu columns for the model's input '%s' (%s), but that is %s; give it a column "
                       "for each number in a sample",
                       self->chosen_count, name, describe_chosen(self).text, qd_describe_port(input).text);
    for (size_t i = 0; i < self->columns->count; i++)
        choose(self, i, i);
    bool is_wide = qd_fixed_width(input) != 1;
    return qd_fail(err, QD_INVALID_DATA, "the header (%s) has no column for the model's input '%s' (%s); call %s '%s%s",
                   describe_chosen(self).text, name, qd_describe_port(input).text, is_wide ? "its columns" : "one",
                   name, is_wide ? "_0' and so on" : "'");
}

static qd_status bind_by_name(binder *self, size_t array, qd_error *err)
{
    const qd_port *input = &self->model->inputs.items[array];
    QD_TRY(choose_named(self, input, err));
    if (!chosen_fit(self, input))
        choose_numbered(self, input);
    return chosen_fit(self, input) ? place_chosen(self, array, err) : fail_unnamed(self, input, err);
}

static qd_status bind_labels(binder *self, qd_error *err)
{
    qd_name_match match = qd_find_labels(names_of(self), self->model);
    if (match.rival != QD_NOWHERE)
        return fail_rivals(self, match, QD_LABELS, err);
    self->labels = match.found;
    if (match.found == QD_NOWHERE)
        return QD_OK;
    qd_table_column *column = &self->columns->items[match.found];
    if (qd_table_column_is_numeric(column) && !column->has_fraction) {
        column->array = self->source->array_count++;
        self->source->arrays[column->array] = (qd_array){QD_LABELS, QD_I64, QD_SHAPE(1)};
    }
    return QD_OK;
}

qd_status qd_table_columns_bind(qd_table_columns *columns, qd_source *source, qd_error *err)
{
    binder self = {
        .columns = columns,
        .source = source,
        .model = source->reading->model,
        .leading_unnamed = count_leading_unnamed(columns),
        .chosen = QD_ARENA_NEW(&source->arena, choice, columns->count),
    };
    size_t input_count = self.model->inputs.count;
    source->arrays = QD_ARENA_NEW(&source->arena, qd_array, input_count + 1);
    QD_TRY(qd_arena_status(&source->arena, err));
    source->array_count = input_count;
    for (size_t i = 0; i < columns->count; i++)
        columns->items[i].array = QD_NOWHERE;

    QD_TRY(bind_labels(&self, err));
    for (size_t i = 0; i < input_count; i++)
        QD_TRY(input_count == 1 ? bind_only_input(&self, err) : bind_by_name(&self, i, err));
    qd_description unused = describe_unused(&self);
    if (*unused.text)
        qd_reading_warn(source->reading,
                        "not every column is used: %s; remove those that are not meant to be, and correct the others",
                        unused.text);
    return QD_OK;
}
