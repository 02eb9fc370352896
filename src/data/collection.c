#include "data/collection.h"

#include <fnmatch.h>
#include <string.h>

#include "base/numbers.h"

/* Names */

const char *qd_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *qd_suffix_of(const char *path)
{
    const char *dot = strrchr(qd_base_name(path), '.');
    return dot ? dot : path + strlen(path);
}

size_t qd_shared_folder_bytes(const char *path, size_t bytes, const char *other)
{
    while (bytes > 0 && (path[bytes - 1] != '/' || strncmp(path, other, bytes) != 0))
        bytes--;
    return bytes;
}

/* An archive has lost the litter that archivers add already. */
static bool is_stray(const char *path)
{
    static const char *const patterns[] = {
        "readme",         "readme.txt", "readme.rst",       "*.md",   "licen[cs]e",
        "licen[cs]e.txt", "~$*",        "*zone.identifier", "*.onnx", "*.onnx[._]data",
    };
    for (size_t i = 0; i < QD_COUNT(patterns); i++)
        if (fnmatch(patterns[i], qd_base_name(path), FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static bool is_hidden(const char *path)
{
    return path[0] == '.' || strstr(path, "/.");
}

static size_t measure_top(const qd_archive *archive)
{
    const char *first = archive->members.items[0].name;
    size_t bytes = (size_t)(qd_base_name(first) - first);
    for (size_t i = 1; i < archive->members.count; i++)
        bytes = qd_shared_folder_bytes(first, bytes, archive->members.items[i].name);
    return bytes;
}

/* Heads */

qd_status qd_head_read(const qd_region *file, qd_head *head, qd_error *err)
{
    *head = (qd_head){.bytes = QD_MIN(file->bytes, QD_HEAD_BYTES), .file_bytes = file->bytes, .name = ""};
    return qd_region_read(file, 0, head->data, head->bytes, err);
}

bool qd_head_starts_with(const qd_head *head, const char *magic)
{
    return strncmp((const char *)head->data, magic, strlen(magic)) == 0;
}

qd_status qd_collection_head(const qd_collection *collection, const qd_member *member, qd_head *head, qd_error *err)
{
    *head = (qd_head){.bytes = QD_MIN(member->bytes, QD_HEAD_BYTES), .file_bytes = member->bytes, .name = member->name};
    return qd_archive_peek(collection->archive, member, head->data, head->bytes, err);
}

/* The collection */

/* If everything is in a hidden folder, that folder was meant. */
static void drop_strays(qd_archive *archive)
{
    size_t top_bytes = archive->members.count > 0 ? measure_top(archive) : 0;
    size_t kept = 0;
    for (size_t i = 0; i < archive->members.count; i++) {
        const char *name = archive->members.items[i].name;
        if (!is_stray(name) && !is_hidden(name + top_bytes))
            archive->members.items[kept++] = archive->members.items[i];
    }
    archive->members.count = kept;
}

/* Takes over the archive, even on failure. */
static qd_status collect(qd_archive *archive, const char *noun, qd_collection **collection, qd_error *err)
{
    drop_strays(archive);
    bool is_empty = archive->members.count == 0;
    qd_collection *created = is_empty ? NULL : QD_NEW(qd_collection);
    if (!created) {
        qd_archive_destroy(archive);
        return is_empty ? qd_fail(err, QD_INVALID_DATA, "the %s has no data files", noun) : qd_fail_memory(err);
    }
    *created = (qd_collection){archive, archive->members.items, archive->members.count, measure_top(archive)};
    *collection = created;
    return QD_OK;
}

qd_status qd_collection_open_folder(const char *path, qd_collection **collection, qd_error *err)
{
    qd_archive *archive;
    QD_TRY(qd_archive_open_folder(path, &archive, err));
    return collect(archive, "folder", collection, err);
}

qd_status qd_collection_open_archive(const qd_region *file, qd_collection **collection, qd_error *err)
{
    qd_archive *archive;
    QD_TRY(qd_archive_open(file, NULL, &archive, err));
    return archive ? collect(archive, "archive", collection, err) : qd_fail(err, QD_INVALID_DATA, "it is no archive");
}

void qd_collection_destroy(qd_collection *collection)
{
    if (collection)
        qd_archive_destroy(collection->archive);
    qd_free(collection);
}

qd_status qd_collection_extract(const qd_collection *collection, const qd_member *member, qd_region *contents,
                                qd_error *err)
{
    return qd_archive_extract(collection->archive, member, contents, err);
}
