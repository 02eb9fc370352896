#include "data/parts.h"

#include <inttypes.h>
#include <string.h>

#include "data/joined.h"
#include "data/npz.h"
#include "data/tensor_proto.h"

typedef struct parts {
    qd_layout layout;
    qd_joined *joined; /* NULL if the rows are feeds. */

    size_t *first_feeds; /* Of each row, since a file may have several; and last their number. */
    qd_array *arrays;    /* Of the current row, if its columns have names. */
    size_t first_label;  /* The current row's place in a file of all labels. */
} parts;

/* Rows as feeds */

static bool has_all_labels(const parts *self, const qd_column *column)
{
    return self->layout.rows > 1 && column->files.count == 1 && strcmp(column->name, QD_LABELS) == 0;
}

static qd_status take_own_labels(parts *self, size_t row, qd_array *labels, qd_error *err)
{
    if (labels->dtype == QD_UNTYPED)
        return QD_OK;
    if (labels->shape.rank == 0 || (size_t)labels->shape.dims[0] != self->layout.rows)
        return qd_fail(err, QD_INVALID_DATA, "the labels have shape %s, but there are %zu feeds",
                       qd_shape_format(&labels->shape).text, self->layout.rows);
    labels->shape.dims[0] = 1;
    self->first_label = row * qd_shape_count(&labels->shape);
    return QD_OK;
}

static qd_status turn_to_columns(qd_source *source, size_t row, qd_error *err)
{
    parts *self = source->state;
    qd_layout *layout = &self->layout;
    for (size_t i = 0; i < layout->columns.count; i++) {
        qd_column *column = &layout->columns.items[i];
        QD_TRY_IN(qd_column_open(column, layout, row, err), err, "file '%s'", qd_column_file(column, row)->name);
        self->arrays[i] = column->open->arrays[0];
        self->arrays[i].name = column->name;
        if (has_all_labels(self, column))
            QD_TRY(take_own_labels(self, row, &self->arrays[i], err));
    }
    source->arrays = self->arrays;
    source->array_count = layout->columns.count;
    return QD_OK;
}

static qd_status turn_to_file(qd_source *source, size_t row, size_t feed, qd_error *err)
{
    parts *self = source->state;
    qd_column *column = self->layout.columns.items;
    QD_TRY(qd_column_open(column, &self->layout, row, err));
    if (feed < column->open->feed_count)
        QD_TRY_IN(qd_source_turn(column->open, feed, err), err, "sample %zu", feed);
    source->arrays = column->open->arrays;
    source->array_count = column->open->array_count;
    return QD_OK;
}

static qd_status turn_to_part(qd_source *source, size_t feed, qd_error *err)
{
    parts *self = source->state;
    const qd_column *column = self->layout.columns.items;
    while (column->files.count < self->layout.rows)
        column++;
    size_t row = qd_row_at(self->first_feeds, self->layout.rows, feed);
    source->feed_name = qd_column_file(column, row)->name;
    if (column->name)
        return turn_to_columns(source, row, err);
    return turn_to_file(source, row, feed - self->first_feeds[row], err);
}

static qd_status count_feeds(parts *self, qd_arena *arena, qd_error *err)
{
    qd_layout *layout = &self->layout;
    self->first_feeds = QD_ARENA_NEW(arena, size_t, layout->rows + 1);
    self->arrays = QD_ARENA_NEW(arena, qd_array, layout->columns.count);
    if (!self->first_feeds || !self->arrays)
        return qd_fail_memory(err);
    qd_column *column = layout->columns.items;
    for (size_t row = 0; row < layout->rows; row++) {
        if (layout->format->turn)
            QD_TRY_IN(qd_column_open(column, layout, row, err), err, "file '%s'", qd_column_file(column, row)->name);
        size_t own_feeds = layout->format->turn ? column->open->feed_count : 0;
        self->first_feeds[row + 1] = self->first_feeds[row] + (own_feeds > 0 ? own_feeds : 1);
    }
    return QD_OK;
}

/* Opening */

/* These formats are how whole feeds are saved, so they are cut or joined only where that is plainly meant. */
static bool files_are_feeds(const qd_layout *layout)
{
    return layout->format == &qd_format_npz || layout->format == &qd_format_tensor_proto;
}

static qd_status try_joining(qd_source *source, qd_error *err)
{
    parts *self = source->state;
    QD_TRY(qd_join(&self->layout, &source->arena, &self->joined, err));
    if (self->joined && files_are_feeds(&self->layout) && self->joined->rows_fit_model)
        self->joined = NULL;
    if (self->joined) {
        source->arrays = self->joined->arrays;
        source->array_count = self->joined->array_count;
    }
    return QD_OK;
}

/* One row is read as its file would be alone. */
static qd_status open_lone_row(qd_source *source, qd_error *err)
{
    parts *self = source->state;
    const qd_column *column = self->layout.columns.items;
    if (files_are_feeds(&self->layout))
        source->may_hold_all_samples = true;
    if (source->may_hold_all_samples || (column->open && column->open->feed_count > 0))
        return QD_OK;
    source->feed_count = 0;
    if (column->name)
        return turn_to_columns(source, 0, err);
    QD_TRY_IN(turn_to_file(source, 0, 0, err), err, "file '%s'", qd_column_file(column, 0)->name);
    return QD_OK;
}

static qd_status open_parts(qd_source *source, qd_error *err)
{
    parts *self = QD_ARENA_NEW(&source->arena, parts, 1);
    if (!self)
        return qd_fail_memory(err);
    source->state = self;
    QD_TRY(qd_layout_init(&self->layout, source->collection, source->reading, err));
    if (self->layout.rows > 1 && source->reading->model)
        QD_TRY(try_joining(source, err));
    if (self->joined)
        return QD_OK;

    QD_TRY(count_feeds(self, &source->arena, err));
    source->feed_count = self->first_feeds[self->layout.rows];
    return self->layout.rows == 1 ? open_lone_row(source, err) : QD_OK;
}

static qd_status read_part(qd_source *source, size_t array, size_t first, size_t count, void *elements, qd_error *err)
{
    parts *self = source->state;
    if (self->joined)
        return qd_joined_read(self->joined, &self->layout, array, first, count, elements, err);
    const qd_column *column = self->layout.columns.items;
    if (!column->name)
        return column->open->format->read(column->open, array, first, count, elements, err);
    column += array;
    first += has_all_labels(self, column) ? self->first_label : 0;
    return column->open->format->read(column->open, 0, first, count, elements, err);
}

static void close_parts(qd_source *source)
{
    parts *self = source->state;
    if (self)
        qd_layout_deinit(&self->layout);
}

const qd_format qd_format_parts = {
    .open = open_parts,
    .turn = turn_to_part,
    .read = read_part,
    .close = close_parts,
};
