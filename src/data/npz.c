#include "data/npz.h"

#include <string.h>

#include "base/numbers.h"
#include "data/cast.h"
#include "data/npy_array.h"

#define SUFFIX ".npy"

/* A source's state is a qd_npy_array for each of its arrays. */
static qd_status open_npz(qd_source *source, qd_error *err)
{
    qd_zip_member *members;
    size_t count;
    QD_TRY(qd_zip_list(&source->file, &source->arena, &members, &count, err));
    qd_npy_array *stored = QD_ARENA_NEW(&source->arena, qd_npy_array, count);
    source->arrays = QD_ARENA_NEW(&source->arena, qd_array, count);
    if (!stored || !source->arrays)
        return qd_fail_memory(err);
    source->state = stored;

    for (size_t i = 0; i < count; i++) {
        if (!qd_has_suffix(members[i].name, SUFFIX))
            return qd_fail(err, QD_INVALID_DATA, "'%s' in it is no .npy array, so " QD_NESTED_ARCHIVE, members[i].name);
        const char *name = qd_arena_copy(&source->arena, members[i].name, strlen(members[i].name) - strlen(SUFFIX));
        if (!name)
            return qd_fail_memory(err);
        source->array_count++;
        QD_TRY_IN(qd_npy_array_init(&stored[i], &source->file, &members[i], err), err, "array '%s'", name);
        source->arrays[i] = (qd_array){name, stored[i].header.dtype, stored[i].header.shape};
    }
    return QD_OK;
}

static qd_status read_npz(qd_source *source, size_t index, size_t first, size_t count, void *elements, qd_error *err)
{
    return qd_npy_array_read((qd_npy_array *)source->state + index, first, count, elements, err);
}

static void close_npz(qd_source *source)
{
    for (size_t i = 0; i < source->array_count; i++)
        qd_npy_array_deinit((qd_npy_array *)source->state + i);
}

/* A table's first column may be called PK too. */
static bool recognises_npz(const qd_head *head)
{
    return qd_head_starts_with(head, "PK") && head->data[2] < '\t';
}

const qd_format qd_format_npz = {recognises_npz, open_npz, .read = read_npz, .close = close_npz};

/* Telling an .npz from a zip of files */

static bool is_for_input(const char *member_name, const qd_graph *model)
{
    size_t bytes = strlen(member_name) - strlen(SUFFIX);
    for (size_t i = 0; model && i < model->inputs.count; i++) {
        const char *name = model->inputs.items[i].value->name;
        if (strlen(name) == bytes && strncmp(name, member_name, bytes) == 0)
            return true;
    }
    return false;
}

/* A zip of .npy files that are not named after inputs is a folder's: a file for each sample, say. An array's name may
 * be what no path is, though. */
static bool are_files(const qd_zip_member *members, size_t count, const qd_graph *model)
{
    size_t unknown = 0;
    bool has_array_name = false;
    for (size_t i = 0; i < count; i++) {
        const char *name = members[i].name;
        if (!qd_has_suffix(name, SUFFIX) || (qd_is_litter(name) && !is_for_input(name, model)))
            return true;
        has_array_name |= name[0] == '/' || is_for_input(name, model);
        unknown += strcmp(name, QD_LABELS SUFFIX) != 0;
    }
    return model && model->inputs.count > 0 && !has_array_name && unknown > 1;
}

qd_status qd_zip_is_collection(const qd_region *file, const qd_graph *model, bool *is_collection, qd_error *err)
{
    qd_arena arena = {0};
    qd_zip_member *members;
    size_t count;
    qd_status status = qd_zip_list(file, &arena, &members, &count, err);
    *is_collection = status == QD_OK && are_files(members, count, model);
    qd_arena_deinit(&arena);
    return status;
}

/* Writing */

static qd_status add_array(qd_zip_writer *zip, const char *name, const qd_tensor *tensor, qd_error *err)
{
    qd_npy_text header = qd_npy_format(tensor->dtype, &tensor->shape);
    const qd_zip_piece pieces[] = {{header.data, header.bytes}, {tensor->data, qd_tensor_bytes(tensor)}};
    return qd_zip_add(zip, name, SUFFIX, pieces, QD_COUNT(pieces), err);
}

static qd_status add_as_float32(qd_zip_writer *zip, const char *name, const qd_tensor *tensor, qd_error *err)
{
    qd_tensor wide;
    QD_TRY(qd_tensor_init(&wide, QD_F32, &tensor->shape, err));
    qd_status status = qd_cast(tensor, QD_F32, wide.data, err);
    if (status == QD_OK)
        status = add_array(zip, name, &wide, err);
    qd_tensor_deinit(&wide);
    return status;
}

qd_status qd_npz_save(const qd_named_tensor *arrays, size_t count, const char *path, qd_error *err)
{
    qd_zip_writer zip;
    QD_TRY(qd_zip_writer_init(&zip, path, err));
    qd_status status = QD_OK;
    for (size_t i = 0; i < count && status == QD_OK; i++) {
        const qd_tensor *tensor = arrays[i].tensor;
        status = (tensor->dtype == QD_BF16 ? add_as_float32 : add_array)(&zip, arrays[i].name, tensor, err);
    }
    if (status == QD_OK)
        status = qd_zip_commit(&zip, err);
    qd_zip_writer_deinit(&zip);
    return status;
}
