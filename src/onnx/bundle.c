#include "onnx/bundle.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/numbers.h"
#include "graph/residence.h"

#define SUFFIX ".onnx"

enum {
    COPY_PIECE_BYTES = 4 << 20,
    LEAST_SKIPPED_BYTES = 1 << 20, /* No shape is worked out from so many floats. */
    MOST_FILES = 20000,            /* Each takes a mapping, of which a process gets about 65,000. */
};

/* The code for archives takes them for data. */
static qd_status blame_model(qd_status status, qd_error *err)
{
    if (status == QD_INVALID_DATA)
        status = err->status = QD_INVALID_MODEL;
    return status;
}

static size_t folder_bytes(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) + 1 : 0;
}

static qd_status map_region(qd_bundle *bundle, const qd_region *region, qd_mapping *file, qd_error *err)
{
    QD_TRY(qd_region_map(region, file, err));
    bundle->bytes += file->bytes;
    if (qd_list_push(&bundle->buffers, file->buffer))
        return QD_OK;
    qd_buffer_release(file->buffer);
    return qd_fail_memory(err);
}

/* In an archive */

static qd_status map_member(qd_bundle *bundle, const qd_member *member, qd_mapping *file, qd_error *err)
{
    qd_region contents;
    qd_status status = qd_archive_extract(bundle->archive, member, &contents, err);
    if (status == QD_OK)
        status = map_region(bundle, &contents, file, err);
    qd_region_close(&contents);
    return status;
}

static qd_status find_model(const qd_archive *archive, const qd_member **model, qd_error *err)
{
    *model = NULL;
    for (size_t i = 0; i < archive->members.count; i++) {
        const qd_member *member = &archive->members.items[i];
        if (!qd_has_suffix(member->name, SUFFIX))
            continue;
        if (*model)
            return qd_fail(err, QD_INVALID_MODEL, "the archive has more than one model: '%s' and '%s'", (*model)->name,
                           member->name);
        *model = member;
    }
    return *model ? QD_OK : qd_fail(err, QD_INVALID_MODEL, "the archive has no " SUFFIX " file");
}

static qd_status map_from_archive(qd_bundle *bundle, const char *path, qd_mapping *file, qd_error *err)
{
    const char *name = qd_arena_printf(&bundle->arena, "%s%s", bundle->folder, path);
    if (!name)
        return qd_fail_memory(err);
    const qd_member *member = qd_archive_find(bundle->archive, name);
    if (!member)
        return qd_fail(err, QD_INVALID_MODEL, "the archive has no file '%s'", name);
    return map_member(bundle, member, file, err);
}

/* In a folder */

/* Moves `*descriptor` from a folder to something in it. Going a step at a time, no link is followed on the way. */
static qd_status descend(int *descriptor, const char *name, bool is_last, struct stat *facts, qd_error *err)
{
    if (fstatat(*descriptor, name, facts, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT ? qd_fail(err, QD_INVALID_MODEL, "the file is missing from the model's folder")
                               : qd_fail_errno(err, "cannot read the file");
    if (S_ISLNK(facts->st_mode))
        return qd_fail(err, QD_INVALID_MODEL, "'%s' is a symbolic link; put a copy in its place (cp -L)", name);
    if (is_last ? !S_ISREG(facts->st_mode) : !S_ISDIR(facts->st_mode))
        return qd_fail(err, QD_INVALID_MODEL, "'%s' is not a %s", name, is_last ? "regular file" : "folder");

    int opened = openat(*descriptor, name, O_CLOEXEC | O_NOFOLLOW | (is_last ? O_RDONLY | O_NONBLOCK : O_PATH));
    if (opened < 0)
        return qd_fail_errno(err, "cannot open the file");
    close(*descriptor);
    *descriptor = opened;
    return fstat(opened, facts) == 0 ? QD_OK : qd_fail_errno(err, "cannot read the file");
}

static qd_status check_not_output(const qd_onnx_source *source, const struct stat *file, qd_error *err)
{
    for (size_t i = 0; i < QD_COUNT(source->outputs); i++) {
        struct stat output;
        if (source->outputs[i] && stat(source->outputs[i], &output) == 0 && output.st_dev == file->st_dev &&
            output.st_ino == file->st_ino)
            return qd_fail(err, QD_INVALID_REQUEST, "writing %s would replace it; choose another name for the output",
                           source->outputs[i]);
    }
    return QD_OK;
}

static qd_status open_beside(qd_bundle *bundle, const char *path, qd_region *region, qd_error *err)
{
    char *part = qd_arena_strdup(&bundle->arena, path);
    if (!part)
        return qd_fail_memory(err);
    region->descriptor = open(bundle->folder[0] ? bundle->folder : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (region->descriptor < 0)
        return qd_fail_errno(err, "cannot open the model's folder");

    struct stat facts;
    while (part) {
        const char *name = strsep(&part, "/");
        QD_TRY(descend(&region->descriptor, name, !part, &facts, err));
    }
    if (facts.st_nlink > 1)
        return qd_fail(err, QD_INVALID_MODEL, "the file has a hard link elsewhere; put a copy in its place");
    region->bytes = (uint64_t)facts.st_size;
    return check_not_output(&bundle->source, &facts, err);
}

static qd_status open_data(qd_bundle *bundle, const char *path, qd_region *region, qd_error *err)
{
    const qd_onnx_source *source = &bundle->source;
    if (source->open) {
        const char *whole = qd_arena_printf(&bundle->arena, "%s%s", bundle->folder, path);
        return whole ? source->open(source->context, whole, region, err) : qd_fail_memory(err);
    }
    if (source->data_path)
        return qd_region_open(source->data_path, "the file", region, err);
    if (source->data_is_beside)
        return open_beside(bundle, path, region, err);
    return qd_fail(err, QD_INVALID_MODEL,
                   "it did not come with the model; send a tar or zip of the .onnx file and its data");
}

static qd_status map_from_disk(qd_bundle *bundle, const char *path, qd_mapping *file, qd_error *err)
{
    qd_region region = QD_NO_REGION;
    qd_status status = open_data(bundle, path, &region, err);
    if (status == QD_OK)
        status = map_region(bundle, &region, file, err);
    qd_region_close(&region);
    return status;
}

/* The bundle */

static qd_status map_model(qd_bundle *bundle, const qd_region *file, qd_error *err)
{
    QD_TRY(qd_archive_open(file, SUFFIX, &bundle->archive, err));
    const qd_member *member = NULL;
    if (bundle->archive)
        QD_TRY(find_model(bundle->archive, &member, err));
    const char *path = member ? member->name : bundle->source.path;
    bundle->folder = qd_arena_copy(&bundle->arena, path, folder_bytes(path));
    QD_TRY(qd_arena_status(&bundle->arena, err));
    return member ? map_member(bundle, member, &bundle->model, err) : map_region(bundle, file, &bundle->model, err);
}

qd_status qd_bundle_init(qd_bundle *bundle, const qd_onnx_source *source, qd_error *err)
{
    *bundle = (qd_bundle){.source = *source};
    qd_region file = QD_NO_REGION;
    qd_status status = source->open ? source->open(source->context, source->path, &file, err)
                                    : qd_region_open(source->path, source->path, &file, err);
    if (status == QD_OK)
        status = map_model(bundle, &file, err);
    qd_region_close(&file);
    return blame_model(status, err);
}

void qd_bundle_deinit(qd_bundle *bundle)
{
    for (size_t i = 0; i < bundle->buffers.count; i++)
        qd_buffer_release(bundle->buffers.items[i]);
    qd_free(bundle->buffers.items);
    qd_map_deinit(&bundle->files_by_path);
    qd_arena_deinit(&bundle->arena);
    qd_archive_destroy(bundle->archive);
}

qd_status qd_bundle_map(qd_bundle *bundle, const char *location, const qd_mapping **file, qd_error *err)
{
    char *path = qd_arena_strdup(&bundle->arena, location);
    qd_mapping *mapped = QD_ARENA_NEW(&bundle->arena, qd_mapping, 1);
    if (!path || !mapped)
        return qd_fail_memory(err);
    if (!qd_tidy_path(path))
        return qd_fail(err, QD_INVALID_MODEL, "the path leaves the model's folder: it is absolute, or has '..'");
    *file = qd_map_get(&bundle->files_by_path, path);
    if (*file)
        return QD_OK;
    if (bundle->buffers.count > MOST_FILES)
        return qd_fail(err, QD_TOO_LARGE, "the model has over %d data files; save its tensors in one", MOST_FILES);

    QD_TRY(blame_model((bundle->archive ? map_from_archive : map_from_disk)(bundle, path, mapped, err), err));
    if (bundle->source.on_data_file)
        QD_TRY(bundle->source.on_data_file(bundle->source.context, path, mapped, err));
    *file = mapped;
    return qd_map_put(&bundle->files_by_path, path, mapped) ? QD_OK : qd_fail_memory(err);
}

const qd_stash *qd_bundle_stash(const qd_bundle *bundle)
{
    return bundle->bytes > bundle->source.most_held_bytes ? bundle->source.stash : NULL;
}

qd_status qd_bundle_realign(const qd_bundle *bundle, const qd_mapping *elements, qd_tensor *tensor, qd_error *err)
{
    if (bundle->source.is_only_checked && qd_dtype_is_float(tensor->dtype) && elements->bytes >= LEAST_SKIPPED_BYTES) {
        tensor->buffer = qd_buffer_map_zeros(elements->bytes);
        tensor->data = tensor->buffer ? tensor->buffer->data : NULL;
        return tensor->buffer ? QD_OK : qd_fail_memory(err);
    }

    /* Piece by piece, so that not even one large table is resident twice. */
    qd_shape shape = tensor->shape;
    QD_TRY(qd_tensor_init(tensor, tensor->dtype, &shape, err));
    for (size_t done = 0; done < elements->bytes; done += COPY_PIECE_BYTES) {
        size_t bytes = QD_MIN(elements->bytes - done, COPY_PIECE_BYTES);
        memcpy((uint8_t *)tensor->data + done, elements->data + done, bytes);
        qd_buffer_evict(elements->buffer, elements->data + done, bytes);
    }
    qd_status status = qd_tensor_stash(tensor, qd_bundle_stash(bundle), err);
    if (status != QD_OK)
        qd_tensor_deinit(tensor);
    return status;
}
