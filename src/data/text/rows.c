#include "data/text/rows.h"

#include <string.h>

#include "base/numbers.h"
#include "data/text/inputs.h"

static void let_go(qd_text_rows *rows)
{
    rows->held_count = 0;
    for (size_t i = 0; i < rows->parser.array_count; i++)
        rows->held[i].count = 0;
}

/* When the marks run out, every other one goes. */
static void add_row(qd_text_rows *rows, qd_text_place place)
{
    if (rows->count == QD_ROW_MARKS * rows->stride) {
        for (size_t i = 0; i < QD_ROW_MARKS / 2; i++)
            rows->marks[i] = rows->marks[2 * i];
        rows->stride *= 2;
    }
    if (rows->count % rows->stride == 0)
        rows->marks[rows->count / rows->stride] = place;
    rows->latest = rows->count++;
    rows->latest_place = place;
}

qd_status qd_text_rows_scan(qd_text_rows *rows, const qd_row_parser *parser, qd_error *err)
{
    rows->parser = *parser;
    rows->stride = 1;
    rows->held = QD_NEW_ARRAY(qd_elements, parser->array_count);
    if (!rows->held)
        return qd_fail_memory(err);
    for (;;) {
        qd_text_place place = parser->lines->next;
        bool has_row;
        QD_TRY(parser->advance(parser->context, &has_row, err));
        if (!has_row)
            return QD_OK;
        QD_TRY(parser->decode(parser->context, rows->held, err));
        let_go(rows);
        add_row(rows, place);
    }
}

void qd_text_rows_deinit(qd_text_rows *rows)
{
    for (size_t i = 0; rows->held && i < rows->parser.array_count; i++)
        qd_free(rows->held[i].items);
    qd_free(rows->held);
}

void qd_text_rows_stack(const qd_text_rows *rows, qd_source *source)
{
    const qd_graph *model = source->reading->model;
    bool is_whole_feed = source->reading->options.is_one_feed && rows->count == 1;
    for (size_t i = 0; i < source->array_count; i++) {
        source->arrays[i].shape.dims[0] = (int64_t)rows->count;
        if (is_whole_feed && i < model->inputs.count && qd_input_is_scalar(&model->inputs.items[i]))
            source->arrays[i].shape = QD_SCALAR_SHAPE;
    }
}

qd_status qd_text_rows_list_unbound(qd_source *source, size_t count, qd_error *err)
{
    source->arrays = QD_ARENA_NEW(&source->arena, qd_array, 1);
    if (!source->arrays)
        return qd_fail_memory(err);
    source->arrays[source->array_count++] = (qd_array){"rows", QD_UNTYPED, QD_SHAPE((int64_t)count)};
    return QD_OK;
}

static qd_status fail_changed(qd_error *err)
{
    return qd_fail(err, QD_INVALID_DATA, "the file changed while it was being read; try again when it is complete");
}

/* Goes to the nearest known row that is not after `wanted`, and returns its number. */
static size_t approach(qd_text_rows *rows, size_t wanted)
{
    size_t marked = wanted - wanted % rows->stride;
    bool latest_is_nearer = rows->latest > marked && rows->latest <= wanted;
    rows->parser.lines->next = latest_is_nearer ? rows->latest_place : rows->marks[wanted / rows->stride];
    return latest_is_nearer ? rows->latest : marked;
}

qd_status qd_text_rows_hold(qd_text_rows *rows, size_t first, size_t count, qd_error *err)
{
    if (first >= rows->first_held && first + count <= rows->first_held + rows->held_count)
        return QD_OK;
    const qd_row_parser *parser = &rows->parser;
    let_go(rows);
    for (size_t row = approach(rows, first); row < first + count; row++) {
        rows->latest = row;
        rows->latest_place = parser->lines->next;
        bool has_row;
        QD_TRY(parser->advance(parser->context, &has_row, err));
        if (!has_row)
            return fail_changed(err);
        if (row >= first)
            QD_TRY(parser->decode(parser->context, rows->held, err));
    }
    rows->first_held = first;
    rows->held_count = count;
    return QD_OK;
}

qd_status qd_text_rows_read(qd_text_rows *rows, const qd_source *source, size_t array, size_t first, size_t count,
                            void *elements, qd_error *err)
{
    if (count == 0)
        return QD_OK;
    if (source->feed_count == 0) {
        size_t row_elements = qd_shape_count(&source->arrays[array].shape) / rows->count;
        size_t first_row = first / row_elements;
        QD_TRY(qd_text_rows_hold(rows, first_row, qd_ceil_div(first + count, row_elements) - first_row, err));
        first -= rows->first_held * row_elements;
    }
    size_t element_bytes = qd_dtype_bytes(source->arrays[array].dtype);
    if ((first + count) * element_bytes > rows->held[array].count)
        return fail_changed(err);
    memcpy(elements, rows->held[array].items + first * element_bytes, count * element_bytes);
    return QD_OK;
}
