#include "data/layout.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "data/describe.h"
#include "data/formats.h"
#include "data/npy_array.h"
#include "data/tensor_proto.h"
#include "data/text/inputs.h"

#define DIGITS "0123456789"
#define SEPARATORS "_-."

enum {
    FEWEST_UNNUMBERED_SAMPLES = 8 /* Fewer files with names of their own may as well be different things. */
};

typedef struct entry {
    const qd_member *member;
    const char *name;   /* Of its array, if that is an input's or QD_LABELS. */
    const char *sample; /* The path with that name taken out, which the other files of its row share. */
    qd_dtype dtype;     /* These two are of an .npy file. */
    qd_shape shape;
} entry;

typedef struct sorting {
    qd_layout *layout;
    const qd_graph *model;
    qd_arena arena;
    entry *entries;
    size_t count;
} sorting;

const char *qd_member_noun(const qd_member *member)
{
    return strcasecmp(qd_suffix_of(member->name), ".npz") == 0 ? "feed" : "file";
}

/* Choosing the files */

static bool is_test_input(const qd_member *member)
{
    return fnmatch("input_[0-9]*.pb", qd_base_name(member->name), FNM_CASEFOLD) == 0;
}

/* Notes and scripts, which lie beside data more often than they are data. */
static bool is_main_file(const qd_member *member)
{
    static const char *const suffixes[] = {".txt", ".json", ".yaml", ".yml", ".log", ".py", ".ipynb", ".sh", ".html"};
    for (size_t i = 0; i < QD_COUNT(suffixes); i++)
        if (strcasecmp(qd_suffix_of(member->name), suffixes[i]) == 0)
            return false;
    return true;
}

static bool is_any_file(const qd_member *member)
{
    (void)member;
    return true;
}

static bool take_files(sorting *work, bool (*is_wanted)(const qd_member *member))
{
    const qd_collection *collection = work->layout->collection;
    for (size_t i = 0; i < collection->count; i++)
        if (is_wanted(&collection->members[i]))
            work->entries[work->count++].member = &collection->members[i];
    return work->count > 0;
}

static void choose_files(sorting *work)
{
    if (take_files(work, is_test_input))
        return;
    if (!take_files(work, is_main_file)) {
        take_files(work, is_any_file);
        return;
    }
    const qd_collection *collection = work->layout->collection;
    qd_description others = {0};
    for (size_t i = 0; i < collection->count; i++)
        if (!is_main_file(&collection->members[i]))
            qd_description_append(&others, "%s'%s'", others.text[0] ? ", " : "", collection->members[i].name);
    if (others.text[0])
        qd_reading_warn(work->layout->reading, "not read as data: %s; move out what is no data, and rename what is",
                        others.text);
}

static qd_status recognise(sorting *work, entry *file, qd_error *err)
{
    qd_layout *layout = work->layout;
    qd_head head;
    const qd_format *format;
    QD_TRY(qd_collection_head(layout->collection, file->member, &head, err));
    QD_TRY(qd_format_of_file(&head, &format, err));
    if (layout->format && layout->format != format)
        return qd_fail(err, QD_INVALID_DATA, "it is in another format than '%s'; give files of one format",
                       work->entries[0].member->name);
    layout->format = format;
    if (format != &qd_format_npy)
        return QD_OK;
    qd_npy_header header;
    QD_TRY(qd_npy_parse(head.data, head.bytes, &header, err));
    file->dtype = header.dtype;
    file->shape = header.shape;
    return QD_OK;
}

/* Naming their arrays */

/* The input, output or labels that a part of a path stands for; or NULL. Exporters number tensors as people number
 * samples, so a bare number counts only for one of several inputs, and at the top of the collection. */
static const char *find_name(const qd_graph *model, const char *word, bool is_at_top)
{
    const qd_value *value = qd_graph_find(model, word);
    if (!value || !(value->is_input || value->is_output))
        return strcmp(word, QD_LABELS) == 0 ? QD_LABELS : NULL;
    bool is_number = word[strspn(word, DIGITS)] == '\0';
    return !is_number || (value->is_input && model->inputs.count > 1 && is_at_top) ? value->name : NULL;
}

/* Names the entry if the part of `path` from `begin` to `end` is an array's name. */
static bool try_name(sorting *work, entry *file, char *path, char *begin, char *end)
{
    char after = *end;
    *end = '\0';
    file->name = find_name(work->model, begin, begin == path + work->layout->collection->top_bytes);
    *end = after;
    if (file->name)
        file->sample = qd_arena_printf(&work->arena, "%.*s%s", (int)(begin - path), path, end);
    return file->name;
}

/* Tries 7/NAME, NAME_7, 7_NAME and NAME/7. The name itself may have slashes. */
static void name_by_path(sorting *work, entry *file, char *path)
{
    char *end = path + strlen(path);
    char *base = (char *)qd_base_name(path);
    for (char *begin = path; begin <= base; begin += strcspn(begin, "/") + 1)
        if (try_name(work, file, path, begin, end))
            return;

    char *number = end;
    while (number > base && isdigit((unsigned char)number[-1]))
        number--;
    if (number > base && number < end && strchr(SEPARATORS, number[-1]) && try_name(work, file, path, base, number - 1))
        return;
    char *rest = base + strspn(base, DIGITS);
    if (rest > base && strspn(rest, SEPARATORS) > 0 && try_name(work, file, path, rest + 1, end))
        return;
    for (char *begin = path; begin < base; begin += strcspn(begin, "/") + 1)
        if (try_name(work, file, path, begin, base - 1))
            return;
}

static qd_status name_npy(sorting *work, entry *file, qd_error *err)
{
    const char *name = file->member->name;
    size_t bytes = strlen(name) - (strcasecmp(qd_suffix_of(name), ".npy") == 0 ? strlen(".npy") : 0);
    char *path = qd_arena_copy(&work->arena, name, bytes);
    if (path)
        name_by_path(work, file, path);
    return qd_arena_status(&work->arena, err);
}

/* By the tensor's own name if the model knows that, and else by the number in the file's. */
static qd_status name_tensor(sorting *work, entry *file, qd_error *err)
{
    const char *path = file->member->name;
    qd_source *source;
    QD_TRY(qd_source_open_member(work->layout->collection, file->member, work->layout->reading, &source, err));
    const qd_value *input = qd_graph_find(work->model, source->arrays[0].name);
    file->dtype = source->arrays[0].dtype;
    file->shape = source->arrays[0].shape;
    qd_source_destroy(source);
    if (!is_test_input(file->member)) {
        file->name = input ? input->name : NULL;
        return QD_OK;
    }

    size_t position = strtoull(qd_base_name(path) + strlen("input_"), NULL, 10);
    if (!input && position >= work->model->inputs.count)
        return qd_fail(err, QD_INVALID_DATA, "the model has no input left for it");
    file->name = (input ? input : work->model->inputs.items[position].value)->name;
    file->sample = qd_arena_copy(&work->arena, path, (size_t)(qd_base_name(path) - path));
    return qd_arena_status(&work->arena, err);
}

static bool holds_one_array(const sorting *work)
{
    const qd_format *format = work->layout->format;
    return work->model && work->model->inputs.count > 0 &&
           (format == &qd_format_npy || format == &qd_format_tensor_proto);
}

static qd_status examine(sorting *work, entry *file, qd_error *err)
{
    QD_TRY(recognise(work, file, err));
    if (!holds_one_array(work))
        return QD_OK;
    return (work->layout->format == &qd_format_npy ? name_npy : name_tensor)(work, file, err);
}

static bool is_named(const entry *file, const char *name)
{
    return file->name && strcmp(file->name, name) == 0;
}

static bool has_file_for(const sorting *work, const char *name)
{
    for (size_t i = 0; i < work->count; i++)
        if (is_named(&work->entries[i], name))
            return true;
    return false;
}

static bool is_spare(const entry *file)
{
    return !file->name && file->dtype != QD_UNTYPED;
}

/* Samples and their labels, saved without names, must not pass for a series of samples. */
static bool spares_are_series(const sorting *work)
{
    const entry *first = NULL;
    size_t count = 0;
    bool are_numbered = true;
    for (const entry *file = work->entries; file < work->entries + work->count; file++) {
        if (!is_spare(file))
            continue;
        first = first ? first : file;
        if (file->shape.rank != first->shape.rank)
            return false;
        are_numbered &= strpbrk(file->member->name + work->layout->collection->top_bytes, DIGITS) != NULL;
        count++;
    }
    return count == 1 || are_numbered || count >= FEWEST_UNNUMBERED_SAMPLES;
}

static void give_spares_to_lone_input(sorting *work)
{
    const char *name = work->model->inputs.items[0].value->name;
    if (work->model->inputs.count > 1 || has_file_for(work, name) || !spares_are_series(work))
        return;
    for (size_t i = 0; i < work->count; i++)
        if (is_spare(&work->entries[i]))
            work->entries[i].name = name;
}

/* Other arrays are ignored without a word, but x2.npy beside x.npy is likely to be more of the same. */
static void warn_of_lookalikes(const sorting *work, const char *input)
{
    for (const entry *file = work->entries; file < work->entries + work->count; file++) {
        const char *name = file->member->name;
        if (is_spare(file) && strncmp(qd_base_name(name), input, strlen(input)) == 0) {
            qd_reading_warn(
                work->layout->reading,
                "'%s' is not used, since it is named after no input: call shards %s_0.npy, %s_1.npy and so on", name,
                input, input);
            return;
        }
    }
}

/* Filling the table */

static qd_status fail_missing(const sorting *work, const qd_port *port, qd_error *err)
{
    qd_description present = {0};
    for (const entry *file = work->entries; file < work->entries + work->count; file++)
        qd_description_append(&present, "%s%s", file > work->entries ? ", " : "",
                              qd_describe_array(file->member->name, file->dtype, &file->shape).text);
    return qd_fail(err, QD_INVALID_DATA, "there is no array for the model's input '%s' (%s), but %s; %s",
                   port->value->name, qd_describe_port(port).text, present.text,
                   work->model->inputs.count > 1
                       ? "name each after its input"
                       : "name it after the input or, if each is a sample, number them and give them the same axes");
}

/* A NULL name takes all files. A column with no file is not added. */
static qd_status add_column(sorting *work, const char *name, qd_error *err)
{
    qd_layout *layout = work->layout;
    if (name && !has_file_for(work, name))
        return QD_OK;
    if (!qd_list_push(&layout->columns, (qd_column){.name = name}))
        return qd_fail_memory(err);
    qd_column *column = &layout->columns.items[layout->columns.count - 1];
    for (size_t i = 0; i < work->count; i++)
        if ((!name || is_named(&work->entries[i], name)) && !qd_list_push(&column->files, work->entries[i].member))
            return qd_fail_memory(err);
    layout->rows = QD_MAX(layout->rows, column->files.count);
    return QD_OK;
}

/* The first entry of that name from `file` on. There must be one. */
static const entry *next_named(const entry *file, const char *name)
{
    while (!is_named(file, name))
        file++;
    return file;
}

/* The last number in a file's path; -1 if there is none. */
static long long number_of(const sorting *work, const entry *file)
{
    long long number = -1;
    const char *rest = file->member->name + work->layout->collection->top_bytes;
    for (char *end; (rest = strpbrk(rest, DIGITS)); rest = end)
        number = strtoll(rest, &end, 10);
    return number;
}

/* A file that is not named for its input shows its sample only by a number. */
static bool may_pair(const sorting *work, const entry *one, const entry *other)
{
    if (one->sample && other->sample)
        return strcmp(one->sample, other->sample) == 0;
    long long numbers[] = {number_of(work, one), number_of(work, other)};
    return numbers[0] < 0 || numbers[1] < 0 || numbers[0] == numbers[1];
}

/* Files are paired by their order, so one that is missing must not shift the rest. */
static qd_status check_pairs(const sorting *work, const qd_column *column, const qd_column *longest, qd_error *err)
{
    if (column->files.count != longest->files.count)
        return qd_fail(err, QD_INVALID_DATA, "there are %zu files for '%s', but %zu for '%s'", column->files.count,
                       column->name, longest->files.count, longest->name);
    const entry *one = work->entries;
    const entry *other = work->entries;
    for (size_t row = 0; row < column->files.count; row++, one++, other++) {
        one = next_named(one, column->name);
        other = next_named(other, longest->name);
        if (!may_pair(work, one, other))
            return qd_fail(err, QD_INVALID_DATA,
                           "'%s' would go with '%s'; give each sample a file for each input, and name them alike",
                           one->member->name, other->member->name);
    }
    return QD_OK;
}

/* One file serves all rows, unless it is named as one of a series whose others are missing. */
static bool is_shared(const sorting *work, const qd_column *column, const qd_column *longest)
{
    const char *sample = next_named(work->entries, column->name)->sample;
    for (const entry *file = work->entries; sample && file < work->entries + work->count; file++)
        if (is_named(file, longest->name) && file->sample && strcmp(file->sample, sample) == 0)
            return false;
    return column->files.count == 1;
}

static qd_status check_columns(const sorting *work, qd_error *err)
{
    const qd_layout *layout = work->layout;
    const qd_column *longest = layout->columns.items;
    while (longest->files.count < layout->rows)
        longest++;
    for (size_t i = 0; i < layout->columns.count && layout->rows > 1; i++)
        if (!is_shared(work, &layout->columns.items[i], longest))
            QD_TRY(check_pairs(work, &layout->columns.items[i], longest, err));
    return QD_OK;
}

static qd_status add_named_columns(sorting *work, qd_error *err)
{
    give_spares_to_lone_input(work);
    for (size_t i = 0; i < work->model->inputs.count; i++) {
        const qd_port *port = &work->model->inputs.items[i];
        if (!has_file_for(work, port->value->name))
            return fail_missing(work, port, err);
        warn_of_lookalikes(work, port->value->name);
        QD_TRY(add_column(work, port->value->name, err));
    }
    if (!qd_labels_are_input(work->model))
        QD_TRY(add_column(work, QD_LABELS, err));
    return check_columns(work, err);
}

static qd_status sort_files(sorting *work, qd_error *err)
{
    work->entries = QD_ARENA_NEW(&work->arena, entry, work->layout->collection->count);
    if (!work->entries)
        return qd_fail_memory(err);
    choose_files(work);
    for (entry *file = work->entries; file < work->entries + work->count; file++)
        QD_TRY_IN(examine(work, file, err), err, "%s '%s'", qd_member_noun(file->member), file->member->name);
    return holds_one_array(work) ? add_named_columns(work, err) : add_column(work, NULL, err);
}

/* The layout */

qd_status qd_layout_init(qd_layout *layout, const qd_collection *collection, const qd_reading *reading, qd_error *err)
{
    *layout = (qd_layout){.collection = collection, .reading = reading};
    sorting work = {.layout = layout, .model = reading->model};
    qd_status status = sort_files(&work, err);
    qd_arena_deinit(&work.arena);
    return status;
}

void qd_layout_deinit(qd_layout *layout)
{
    for (size_t i = 0; i < layout->columns.count; i++) {
        qd_source_destroy(layout->columns.items[i].open);
        qd_free(layout->columns.items[i].files.items);
        qd_arena_deinit(&layout->columns.items[i].arena);
    }
    qd_free(layout->columns.items);
}

const qd_member *qd_column_file(const qd_column *column, size_t row)
{
    return column->files.items[column->files.count > 1 ? row : 0];
}

static qd_status keep_features(qd_column *column, qd_field_names features, qd_error *err)
{
    const char **names = QD_ARENA_NEW(&column->arena, const char *, features.count);
    for (size_t i = 0; names && i < features.count; i++)
        names[i] = qd_arena_strdup(&column->arena, features.items[i]);
    QD_TRY(qd_arena_status(&column->arena, err));
    column->features = (qd_field_names){names, features.count};
    column->features_file = column->open_file;
    return QD_OK;
}

/* Each table gives its numbers in its own order, which nothing else would show to be wrong. */
static qd_status check_features(qd_column *column, qd_field_names features, qd_error *err)
{
    if (features.count > 0 && !column->features_file)
        return keep_features(column, features, err);
    for (size_t i = 0; i < QD_MIN(features.count, column->features.count); i++)
        if (!qd_names_are_alike(features.items[i], column->features.items[i]))
            return qd_fail(err, QD_INVALID_DATA,
                           "it has '%.60s' where '%s' has '%.60s'; give all files the same columns, in the same order",
                           features.items[i], column->features_file->name, column->features.items[i]);
    return QD_OK;
}

qd_status qd_column_open(qd_column *column, const qd_layout *layout, size_t row, qd_error *err)
{
    const qd_member *file = qd_column_file(column, row);
    if (column->open && column->open_file == file)
        return QD_OK;
    qd_source_destroy(column->open);
    column->open = NULL;
    column->open_file = file;
    qd_source *opened;
    QD_TRY(qd_source_open_member(layout->collection, file, layout->reading, &opened, err));
    qd_status status = check_features(column, opened->features, err);
    if (status == QD_OK)
        column->open = opened;
    else
        qd_source_destroy(opened);
    return status;
}

size_t qd_row_at(const size_t *starts, size_t rows, size_t place)
{
    size_t low = 0;
    for (size_t high = rows; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        if (starts[middle] <= place)
            low = middle;
        else
            high = middle;
    }
    return low;
}
