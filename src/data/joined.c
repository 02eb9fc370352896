#include "data/joined.h"

#include "base/numbers.h"
#include "data/axes.h"

/* Finding an array's piece in a row */

static qd_column *column_of(qd_layout *layout, size_t array)
{
    return &layout->columns.items[layout->columns.items[0].name ? array : 0];
}

/* NULL for the labels. */
static const qd_port *port_of(const qd_layout *layout, size_t array)
{
    const qd_graph *model = layout->reading->model;
    return array < model->inputs.count ? &model->inputs.items[array] : NULL;
}

/* `*piece` is NULL if the row's file has none. */
static qd_status find_piece(qd_layout *layout, size_t array, size_t row, const qd_array **piece, qd_error *err)
{
    qd_column *column = column_of(layout, array);
    const qd_member *file = qd_column_file(column, row);
    QD_TRY_IN(qd_column_open(column, layout, row, err), err, "%s '%s'", qd_member_noun(file), file->name);
    const qd_port *port = port_of(layout, array);
    if (column->open->feed_count > 0)
        *piece = NULL;
    else if (column->name)
        *piece = column->open->arrays;
    else
        *piece = port ? qd_source_find_input(column->open, port) : qd_source_find(column->open, QD_LABELS);
    return QD_OK;
}

/* Joining */

/* The piece's shape with its samples along the first axis; of rank 0 if it has no such reading. `samples` is what the
 * row's earlier pieces have, or -1. */
static qd_shape shape_of_piece(const qd_array *piece, const qd_port *port, int64_t samples)
{
    qd_shape shape = piece->shape;
    qd_error misfit;
    if (piece->dtype == QD_UNTYPED || (port && qd_fit_axes(piece, port, QD_SOME_SAMPLES, &shape, &misfit) != QD_OK))
        return QD_SCALAR_SHAPE;
    bool is_one_sample = shape.rank == 0 || (!port && samples == 1 && shape.dims[0] != 1);
    if (is_one_sample && shape.rank < QD_MAX_RANK)
        shape = qd_shape_with_axis(&shape, 0);
    return samples < 0 || shape.dims[0] == samples ? shape : QD_SCALAR_SHAPE;
}

static bool append_piece(qd_array *whole, qd_dtype dtype, qd_shape shape)
{
    if (whole->dtype == QD_UNTYPED) {
        whole->dtype = dtype;
        whole->shape = shape;
        return shape.rank > 0;
    }
    /* Whatever that cannot hold exactly is refused as it is read. */
    if (whole->dtype != dtype)
        whole->dtype = QD_F64;
    qd_error too_large;
    if (!qd_checked_add(whole->shape.dims[0], shape.dims[0], &whole->shape.dims[0]))
        return false;
    shape.dims[0] = whole->shape.dims[0];
    return qd_shape_equal(&whole->shape, &shape) && qd_shape_check(&shape, QD_INVALID_DATA, &too_large) == QD_OK;
}

static qd_status append_row(qd_joined *joined, qd_layout *layout, size_t row, bool *joins, qd_error *err)
{
    int64_t samples = -1;
    for (size_t i = 0; i < joined->array_count && *joins; i++) {
        const qd_array *piece;
        const qd_port *port = port_of(layout, i);
        QD_TRY(find_piece(layout, i, row, &piece, err));
        if (!piece) {
            *joins = false;
        } else if (column_of(layout, i)->files.count == 1) {
            joined->arrays[i].dtype = piece->dtype;
            joined->arrays[i].shape = piece->shape;
        } else {
            qd_shape shape = shape_of_piece(piece, port, samples);
            *joins = append_piece(&joined->arrays[i], piece->dtype, shape);
            samples = shape.dims[0];
            qd_error misfit;
            joined->rows_fit_model &= !port || qd_fit_axes(piece, port, QD_ONE_FEED, &shape, &misfit) == QD_OK;
        }
    }
    joined->starts[row + 1] = joined->starts[row] + (size_t)samples;
    return QD_OK;
}

static qd_status has_labels(qd_layout *layout, bool *has, qd_error *err)
{
    const qd_graph *model = layout->reading->model;
    *has = layout->columns.count > model->inputs.count;
    if (layout->columns.items[0].name || qd_labels_are_input(model))
        return QD_OK;
    const qd_array *labels;
    QD_TRY(find_piece(layout, model->inputs.count, 0, &labels, err));
    *has = labels && labels->dtype != QD_UNTYPED;
    return QD_OK;
}

static qd_joined *create_joined(const qd_layout *layout, size_t array_count, qd_arena *arena)
{
    qd_joined *joined = QD_ARENA_NEW(arena, qd_joined, 1);
    qd_array *arrays = QD_ARENA_NEW(arena, qd_array, array_count);
    size_t *starts = QD_ARENA_NEW(arena, size_t, layout->rows + 1);
    if (!joined || !arrays || !starts)
        return NULL;
    for (size_t i = 0; i < array_count; i++)
        arrays[i].name = port_of(layout, i) ? port_of(layout, i)->value->name : QD_LABELS;
    *joined = (qd_joined){arrays, array_count, starts, .rows_fit_model = true};
    return joined;
}

qd_status qd_join(qd_layout *layout, qd_arena *arena, qd_joined **joined, qd_error *err)
{
    *joined = NULL;
    const qd_graph *model = layout->reading->model;
    if (model->inputs.count == 0 || !qd_first_axes_are_batches(model))
        return QD_OK;
    bool is_labelled;
    QD_TRY(has_labels(layout, &is_labelled, err));
    qd_joined *created = create_joined(layout, model->inputs.count + is_labelled, arena);
    if (!created)
        return qd_fail_memory(err);

    bool joins = true;
    for (size_t row = 0; row < layout->rows && joins; row++)
        QD_TRY(append_row(created, layout, row, &joins, err));
    *joined = joins ? created : NULL;
    return QD_OK;
}

/* Reading */

/* Reads from a piece of `piece_count` elements. */
static qd_status read_piece(qd_layout *layout, size_t array, size_t row, size_t piece_count, qd_dtype dtype,
                            size_t first, size_t count, void *elements, qd_error *err)
{
    const qd_array *piece;
    QD_TRY(find_piece(layout, array, row, &piece, err));
    qd_column *column = column_of(layout, array);
    const char *name = column->open_file->name;
    if (!piece || piece->dtype == QD_UNTYPED || qd_shape_count(&piece->shape) != piece_count)
        return qd_fail(err, QD_INVALID_DATA, "file '%s' has changed since it was opened", name);
    QD_TRY_IN(qd_source_read(column->open, piece, first, count, dtype, elements, err), err, "file '%s'", name);
    return QD_OK;
}

qd_status qd_joined_read(const qd_joined *joined, qd_layout *layout, size_t array, size_t first, size_t count,
                         void *elements, qd_error *err)
{
    const qd_array *whole = &joined->arrays[array];
    if (column_of(layout, array)->files.count == 1)
        return read_piece(layout, array, 0, qd_shape_count(&whole->shape), whole->dtype, first, count, elements, err);

    size_t sample_elements = qd_shape_product(&whole->shape, 1, whole->shape.rank);
    for (size_t at = first; at < first + count;) {
        size_t row = qd_row_at(joined->starts, layout->rows, at / sample_elements);
        size_t begin = joined->starts[row] * sample_elements;
        size_t end = joined->starts[row + 1] * sample_elements;
        size_t step = QD_MIN(first + count, end) - at;
        void *target = (uint8_t *)elements + (at - first) * qd_dtype_bytes(whole->dtype);
        QD_TRY(read_piece(layout, array, row, end - begin, whole->dtype, at - begin, step, target, err));
        at += step;
    }
    return QD_OK;
}
