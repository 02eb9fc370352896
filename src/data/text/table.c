/* Opening reads the rows twice. The survey learns what each column holds, which decides its input and the meaning of a
 * comma; then the scan checks every value, so that a mistake in the last row is known before a job starts. */
#include "data/text/table.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "data/text/columns.h"
#include "data/text/layout.h"
#include "data/text/rows.h"

enum {
    SHORTEST_COUNT = 3 /* Fewer numbers may well go 0, 1 by chance. */
};

typedef struct table {
    qd_source *source;
    qd_csv records;
    qd_table_layout layout;
    qd_table_columns columns;
    qd_text_rows rows;

    /* The header, or else the first row, shows how many cells a row has. */
    size_t first_line;
    size_t least_cells;
    size_t most_cells;

    /* Of the columns that are used. */
    size_t used_cells; /* To the last of them. */
    bool points_are_decimal;
    size_t comma_column; /* One that shows that commas are decimal; or QD_NOWHERE. */
} table;

/* Rows */

static bool is_row(const qd_csv_record *record)
{
    return record->width > 0 && !record->is_comment;
}

static qd_status check_width(const table *self, qd_error *err)
{
    const qd_csv_record *record = &self->records.record;
    bool is_short = record->count < self->least_cells;
    if (!is_short && record->width <= self->most_cells)
        return QD_OK;
    const char *cure = "give every row a cell for each column, or remove the line";
    if (!is_short && self->records.separator == ',')
        cure = "name every column, and put quotes round a text or a number that has a comma in it";
    else if (!is_short)
        cure = "name every column, and put quotes round a text that has the separator in it";
    size_t cells = is_short ? record->count : record->width;
    return qd_fail(err, QD_INVALID_DATA, "line %zu has %zu cell%s, but %s on line %zu has %zu; %s", record->place.line,
                   cells, cells == 1 ? "" : "s", self->layout.has_header ? "the header" : "the first row",
                   self->first_line, self->least_cells, cure);
}

static qd_status advance(void *context, bool *has_row, qd_error *err)
{
    table *self = context;
    const qd_csv_record *record = &self->records.record;
    do
        QD_TRY(qd_csv_read(&self->records, err));
    while (record->count > 0 && !is_row(record));
    *has_row = record->count > 0;
    return QD_OK;
}

/* The survey */

static qd_status fail_no_table(qd_error *err)
{
    return qd_fail(err, QD_INVALID_DATA,
                   "the file is text with no rows of numbers; give a CSV table, JSON Lines, or arrays that are saved "
                   "with numpy.savez(file, INPUT_NAME=samples)");
}

static qd_status list_columns(table *self, qd_error *err)
{
    const qd_csv_record *record = &self->records.record;
    bool has_header = self->layout.has_header;
    bool has_record = true;
    self->records.lines.next = has_header ? self->layout.header : self->layout.rows;
    QD_TRY(has_header ? qd_csv_read(&self->records, err) : advance(self, &has_record, err));
    if (!has_record)
        return fail_no_table(err);
    self->first_line = record->place.line;
    self->least_cells = record->width;
    self->most_cells = has_header ? record->width : record->count;

    qd_arena *arena = &self->source->arena;
    qd_table_columns *columns = &self->columns;
    *columns = (qd_table_columns){.count = self->most_cells, .has_header = has_header};
    columns->items = QD_ARENA_NEW(arena, qd_table_column, columns->count);
    columns->names = QD_ARENA_NEW(arena, const char *, columns->count);
    for (size_t i = 0; columns->names && i < columns->count; i++) {
        const char *name = qd_csv_cell(&self->records, i);
        bool is_commented = i == 0 && name[0] == '#' && name[1] != '\0';
        columns->names[i] = has_header ? qd_arena_strdup(arena, name + is_commented) : "";
    }
    return qd_arena_status(arena, err);
}

static void survey_cell(qd_table_column *column, const char *cell, size_t line)
{
    qd_numeral numeral;
    qd_numeral_read(&numeral, cell, strlen(cell));
    if (numeral.kind == QD_NUMERAL_TEXT && column->texts++ == 0)
        column->text_line = line;
    if (!qd_numeral_is_number(&numeral))
        return;
    column->numbers++;
    column->has_fraction |= !qd_numeral_is_whole(&numeral);
    column->has_unmarked |= numeral.kind == QD_NUMERAL_DIGITS && !numeral.mark;
    column->has_decimal_point |= numeral.mark == '.' && !numeral.may_be_grouped;
    if (numeral.mark == ',' && !numeral.may_be_grouped && column->comma_line == 0)
        column->comma_line = line;
}

typedef struct survey {
    size_t rows;
    size_t widest;
    size_t passed_lines; /* Comments and bare separators. */
    size_t first_passed_line;
    size_t first_number; /* 0 or 1: where the first column starts, if it counts the rows. */
    size_t counted_rows;
    size_t counting_line; /* That of the first row, if it may be pandas' 0,1,2; else 0. */
} survey;

static bool cell_is(const qd_csv *records, size_t column, size_t number)
{
    const char *cell = qd_csv_cell(records, column);
    char *end;
    return strtoull(cell, &end, 10) == number && end > cell && *end == '\0';
}

/* Cut at its commas, a list has numbers in the middle and texts at both ends, and so would pass for a shorter row. */
static qd_status check_brackets(const qd_csv *records, qd_error *err)
{
    bool is_open = false;
    for (size_t i = 0; i < records->record.width; i++) {
        const char *cell = qd_csv_cell(records, i);
        bool opens = strpbrk(cell, "[{") != NULL;
        bool closes = strpbrk(cell, "]}") != NULL;
        if (is_open && closes && !opens)
            return qd_fail(
                err, QD_INVALID_DATA,
                "line %zu has a list or an object, where a table has a number in each cell; give each number "
                "a column, or save JSON Lines with no title or comment above them",
                records->record.place.line);
        is_open |= opens && !closes;
    }
    return QD_OK;
}

static qd_status survey_first_row(const table *self, survey *found, qd_error *err)
{
    const qd_csv_record *record = &self->records.record;
    size_t counted = 0;
    while (counted < record->width && cell_is(&self->records, counted, counted))
        counted++;
    if (counted == record->width && (counted >= SHORTEST_COUNT || !self->layout.has_header))
        found->counting_line = record->place.line;
    found->first_number = cell_is(&self->records, 0, 1);
    return check_brackets(&self->records, err);
}

static qd_status survey_rows(table *self, survey *found, qd_error *err)
{
    const qd_csv_record *record = &self->records.record;
    self->records.lines.next = self->layout.rows;
    for (;;) {
        QD_TRY(qd_csv_read(&self->records, err));
        if (record->count == 0)
            return QD_OK;
        /* A lone empty cell has been quoted to tell it from a blank line. */
        if (record->count == 1 && record->width == 0 && !record->is_comment && self->least_cells == 1)
            return qd_fail(err, QD_INVALID_DATA, "line %zu, %s: the value is empty; fill it in, or remove the line",
                           record->place.line, qd_describe_column(&self->columns, 0).text);
        if (!is_row(record)) {
            found->first_passed_line = found->passed_lines++ == 0 ? record->place.line : found->first_passed_line;
            continue;
        }
        if (found->rows == 0)
            QD_TRY(survey_first_row(self, found, err));
        QD_TRY(check_width(self, err));
        found->counted_rows += cell_is(&self->records, 0, found->first_number + found->rows);
        for (size_t i = 0; i < record->width; i++)
            survey_cell(&self->columns.items[i], qd_csv_cell(&self->records, i), record->place.line);
        found->widest = QD_MAX(found->widest, record->width);
        found->rows++;
    }
}

static bool has_numbers(const qd_table_columns *columns)
{
    for (size_t i = 0; i < columns->count; i++)
        if (qd_table_column_is_numeric(&columns->items[i]))
            return true;
    return false;
}

static void warn_of_lines(const table *self, const survey *found)
{
    const qd_reading *reading = self->source->reading;
    if (self->layout.has_title)
        qd_reading_warn(reading,
                        "the text above line %zu is taken for a title, and is not used; if it is the header or a row, "
                        "give it a cell for each column",
                        self->first_line);
    if (self->layout.header_has_numbers)
        qd_reading_warn(reading,
                        "line %zu has numbers, but is taken for the header; if it is a row, put a header above it",
                        self->first_line);
    if (found->counting_line > 0)
        qd_reading_warn(reading,
                        "line %zu counts from 0 as pandas' header does, but is used as a row; if it is none, remove it",
                        found->counting_line);
    if (found->passed_lines > 0)
        qd_reading_warn(reading,
                        "comments and rows of bare separators are not used: %zu, the first on line %zu; remove them, "
                        "or fill in those that are samples",
                        found->passed_lines, found->first_passed_line);
}

/* Values */

static void study_used_columns(table *self)
{
    self->comma_column = QD_NOWHERE;
    self->points_are_decimal = self->records.separator == ',';
    for (size_t i = 0; i < self->columns.count; i++) {
        const qd_table_column *column = &self->columns.items[i];
        if (column->array == QD_NOWHERE)
            continue;
        self->used_cells = i + 1;
        self->points_are_decimal |= column->has_decimal_point;
        if (column->comma_line > 0 && self->comma_column == QD_NOWHERE)
            self->comma_column = i;
    }
}

static qd_status fail_ambiguous(const char *cell, const char *mark, qd_error *err)
{
    return qd_fail(err, QD_INVALID_DATA,
                   "'%.40s' is ambiguous, since its %s may be a decimal one or separate thousands; save the table as "
                   "comma-separated, with decimal points and no thousands separators",
                   cell, mark);
}

static qd_status check_mark(const table *self, const qd_table_column *column, const qd_numeral *numeral,
                            const char *cell, qd_error *err)
{
    bool commas_are_decimal = self->comma_column != QD_NOWHERE;
    if (numeral->kind != QD_NUMERAL_DIGITS || !numeral->mark)
        return QD_OK;
    if (numeral->mark == ',')
        return commas_are_decimal ? QD_OK : fail_ambiguous(cell, "comma", err);
    if (commas_are_decimal)
        return qd_fail(err, QD_INVALID_DATA,
                       "'%.40s' has a point, but line %zu, %s has a decimal comma; use one decimal mark throughout, "
                       "and no thousands separators",
                       cell, self->columns.items[self->comma_column].comma_line,
                       qd_describe_column(&self->columns, self->comma_column).text);
    /* 950 beside 1.200 is how much of Europe writes whole numbers. */
    return self->points_are_decimal || !column->has_unmarked ? QD_OK : fail_ambiguous(cell, "point", err);
}

static qd_status decode_cell(const table *self, size_t index, qd_elements *arrays, qd_error *err)
{
    const qd_table_column *column = &self->columns.items[index];
    const char *cell = qd_csv_cell(&self->records, index);
    size_t bytes = strlen(cell);
    qd_numeral numeral;
    qd_numeral_read(&numeral, cell, bytes);
    QD_TRY(check_mark(self, column, &numeral, cell, err));
    qd_dtype dtype = self->source->arrays[column->array].dtype;
    const qd_elements *elements = &arrays[column->array];
    uint8_t *element = elements->items + elements->count + column->position * qd_dtype_bytes(dtype);
    return qd_store_value(&numeral, cell, bytes, dtype, element, err);
}

static size_t row_bytes(const qd_array *array)
{
    return qd_shape_product(&array->shape, 1, array->shape.rank) * qd_dtype_bytes(array->dtype);
}

static qd_status decode(void *context, qd_elements *arrays, qd_error *err)
{
    const table *self = context;
    const qd_source *source = self->source;
    for (size_t i = 0; i < source->array_count; i++)
        if (!qd_list_reserve(&arrays[i], row_bytes(&source->arrays[i])))
            return qd_fail_memory(err);
    for (size_t i = 0; i < self->used_cells; i++)
        if (self->columns.items[i].array != QD_NOWHERE)
            QD_TRY_IN(decode_cell(self, i, arrays, err), err, "line %zu, %s", self->records.record.place.line,
                      qd_describe_column(&self->columns, i).text);
    for (size_t i = 0; i < source->array_count; i++)
        arrays[i].count += row_bytes(&source->arrays[i]);
    return QD_OK;
}

/* The format */

static qd_status scan_rows(table *self, qd_error *err)
{
    qd_source *source = self->source;
    study_used_columns(self);
    self->records.lines.next = self->layout.rows;
    QD_TRY(qd_text_rows_scan(&self->rows,
                             &(qd_row_parser){&self->records.lines, self, source->array_count, advance, decode}, err));
    qd_text_rows_stack(&self->rows, source);
    return QD_OK;
}

static qd_status open_table(qd_source *source, qd_error *err)
{
    table *self = source->state = QD_ARENA_NEW(&source->arena, table, 1);
    if (!self)
        return qd_fail_memory(err);
    self->source = source;
    survey found = {0};
    QD_TRY(qd_csv_init(&self->records, &source->file, err));
    QD_TRY(qd_table_layout_find(&self->records, &self->layout, err));
    QD_TRY(list_columns(self, err));
    QD_TRY(survey_rows(self, &found, err));
    if (!has_numbers(&self->columns))
        return fail_no_table(err);
    if (!source->reading->model)
        return qd_text_rows_list_unbound(source, found.rows, err);

    /* What a trailing separator adds is no column. */
    self->columns.count = QD_MAX(found.widest, self->least_cells);
    self->columns.first_counts_rows = found.rows >= SHORTEST_COUNT && found.counted_rows == found.rows;
    QD_TRY(qd_table_columns_bind(&self->columns, source, err));
    warn_of_lines(self, &found);
    return scan_rows(self, err);
}

static qd_status read_table(qd_source *source, size_t array, size_t first, size_t count, void *elements, qd_error *err)
{
    table *self = source->state;
    return qd_text_rows_read(&self->rows, source, array, first, count, elements, err);
}

static void close_table(qd_source *source)
{
    table *self = source->state;
    if (!self)
        return;
    qd_text_rows_deinit(&self->rows);
    qd_csv_deinit(&self->records);
}

static bool recognises_table(const qd_head *head)
{
    return qd_text_opener(head->data, head->bytes) != 0;
}

const qd_format qd_format_table = {
    .recognises = recognises_table,
    .open = open_table,
    .read = read_table,
    .close = close_table,
};
