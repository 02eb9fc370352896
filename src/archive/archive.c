#include "archive/archive.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "archive/folder.h"
#include "archive/spill.h"
#include "archive/tar.h"
#include "base/numbers.h"

/* Names */

bool qd_has_suffix(const char *name, const char *suffix)
{
    return strlen(name) >= strlen(suffix) && strcmp(name + strlen(name) - strlen(suffix), suffix) == 0;
}

static bool leads_out(const char *path)
{
    return path[0] == '/' || strcmp(path, "..") == 0 || strncmp(path, "../", 3) == 0 || strstr(path, "/../") ||
           qd_has_suffix(path, "/..");
}

bool qd_tidy_path(char *path)
{
    if (leads_out(path))
        return false;
    char *end = path;
    for (const char *part = path; *part; part += strspn(part, "/")) {
        size_t bytes = strcspn(part, "/");
        if (bytes != 1 || part[0] != '.') {
            if (end > path)
                *end++ = '/';
            memmove(end, part, bytes);
            end += bytes;
        }
        part += bytes;
    }
    *end = '\0';
    return true;
}

bool qd_is_litter(const char *name)
{
    static const char *const patterns[] = {
        "__MACOSX",    "._*",          ".DS_Store",
        "Icon\r",      "Thumbs.db",    "ehthumbs.db",
        "desktop.ini", "$RECYCLE.BIN", "System Volume Information",
    };
    for (const char *part = name;; part++) {
        for (size_t i = 0; i < QD_COUNT(patterns); i++)
            if (fnmatch(patterns[i], part, FNM_CASEFOLD | FNM_PATHNAME | FNM_LEADING_DIR) == 0)
                return true;
        part = strchr(part, '/');
        if (!part)
            return false;
    }
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(((const qd_member *)a)->name, ((const qd_member *)b)->name);
}

/* Listing */

qd_archive_kind qd_archive_kind_of(const qd_region *file)
{
    uint8_t head[QD_TAR_BLOCK_BYTES] = {0};
    qd_error unreadable;
    if (qd_region_read(file, 0, head, QD_MIN(file->bytes, sizeof head), &unreadable) != QD_OK)
        return QD_NO_ARCHIVE;
    if (qd_tar_is_header(head))
        return QD_ARCHIVE_TAR;
    if (qd_zip_number(head, 4) == QD_ZIP_LOCAL_SIGNATURE)
        return QD_ARCHIVE_ZIP;
    return memcmp(head, "\x1f\x8b\x08", 3) == 0 ? QD_ARCHIVE_GZIP : QD_NO_ARCHIVE;
}

static qd_status list_zip(qd_archive *archive, qd_error *err)
{
    qd_zip_member *zipped;
    size_t count;
    QD_TRY(qd_zip_list(&archive->file, &archive->arena, &zipped, &count, err));
    for (size_t i = 0; i < count; i++) {
        qd_member member = {.name = qd_arena_strdup(&archive->arena, zipped[i].name), .bytes = zipped[i].bytes};
        if (!member.name)
            return qd_fail_memory(err);
        /* Some archivers on Windows keep its separator. */
        for (char *at = strchr(member.name, '\\'); at; at = strchr(at, '\\'))
            *at = '/';
        member.zipped = &zipped[i];
        member.kind = qd_has_suffix(member.name, "/") ? QD_MEMBER_FOLDER : QD_MEMBER_FILE;
        if (zipped[i].is_link)
            member.kind = QD_MEMBER_LINK;
        if (!qd_list_push(&archive->members, member))
            return qd_fail_memory(err);
    }
    return QD_OK;
}

static qd_status list_members(qd_archive *archive, const qd_region *file, qd_archive_kind kind, qd_error *err)
{
    if (kind == QD_ARCHIVE_GZIP)
        QD_TRY(qd_spill_gzip(file, &archive->file, err));
    else
        QD_TRY(qd_region_share(file, 0, file->bytes, &archive->file, err));
    if (kind == QD_ARCHIVE_ZIP)
        return list_zip(archive, err);
    if (qd_archive_kind_of(&archive->file) != QD_ARCHIVE_TAR)
        return qd_fail(err, QD_INVALID_DATA, "it is a gzip file, but not of a tar; unpack it");
    return qd_tar_list(archive, err);
}

static bool has_any(const qd_archive *archive, const char *suffix)
{
    for (size_t i = 0; i < archive->members.count; i++)
        if (qd_has_suffix(archive->members.items[i].name, suffix))
            return true;
    return false;
}

/* Checking */

static qd_status tidy_member(qd_member *member, qd_error *err)
{
    if (!qd_tidy_path(member->name))
        return qd_fail(err, QD_INVALID_DATA, "the archive has '%s', a path that leads out of it", member->name);
    if (member->kind == QD_MEMBER_LINK)
        return qd_fail(err, QD_INVALID_DATA,
                       "'%s' in the archive is a link; store the file itself (tar --dereference --hard-dereference)",
                       member->name);
    if (member->kind == QD_MEMBER_SPECIAL)
        return qd_fail(err, QD_INVALID_DATA, "'%s' in the archive is a device, a pipe or a sparse file", member->name);
    return QD_OK;
}

static qd_status tidy_members(qd_archive *archive, const char *suffix, qd_error *err)
{
    qd_member *members = archive->members.items;
    size_t kept = 0;
    uint64_t bytes = 0;
    for (size_t i = 0; i < archive->members.count; i++) {
        QD_TRY(tidy_member(&members[i], err));
        bytes += members[i].bytes;
        if (!archive->folder)
            QD_TRY(qd_spill_check_growth(archive->file.bytes, bytes, err));
        if (members[i].kind == QD_MEMBER_FILE && !qd_is_litter(members[i].name))
            members[kept++] = members[i];
    }
    archive->members.count = kept;
    if (suffix && !has_any(archive, suffix))
        return qd_fail(err, QD_INVALID_DATA, "the archive has no %s file", suffix);

    if (kept > 1)
        qsort(members, kept, sizeof *members, by_name);
    for (size_t i = 1; i < kept; i++)
        if (by_name(&members[i - 1], &members[i]) == 0)
            return qd_fail(err, QD_INVALID_DATA, "the archive has '%s' twice", members[i].name);
    return QD_OK;
}

/* The archive */

qd_status qd_archive_open(const qd_region *file, const char *suffix, qd_archive **archive, qd_error *err)
{
    *archive = NULL;
    qd_archive_kind kind = qd_archive_kind_of(file);
    if (kind == QD_NO_ARCHIVE)
        return QD_OK;
    qd_archive *created = QD_NEW(qd_archive);
    if (!created)
        return qd_fail_memory(err);

    qd_status status = list_members(created, file, kind, err);
    bool is_wanted = kind != QD_ARCHIVE_ZIP || !suffix || has_any(created, suffix);
    if (status == QD_OK && is_wanted)
        status = tidy_members(created, suffix, err);
    if (status == QD_OK && is_wanted)
        *archive = created;
    else
        qd_archive_destroy(created);
    return status;
}

qd_status qd_archive_open_folder(const char *path, qd_archive **archive, qd_error *err)
{
    qd_archive *created = QD_NEW(qd_archive);
    if (!created)
        return qd_fail_memory(err);
    created->file = QD_NO_REGION;
    created->folder = qd_arena_strdup(&created->arena, path);
    qd_status status = created->folder ? qd_folder_list(created, err) : qd_fail_memory(err);
    if (status == QD_OK)
        status = tidy_members(created, NULL, err);
    if (status == QD_OK)
        *archive = created;
    else
        qd_archive_destroy(created);
    return status;
}

void qd_archive_destroy(qd_archive *archive)
{
    if (!archive)
        return;
    qd_region_close(&archive->file);
    qd_free(archive->members.items);
    qd_arena_deinit(&archive->arena);
    qd_free(archive);
}

const qd_member *qd_archive_find(const qd_archive *archive, const char *name)
{
    const qd_member key = {.name = (char *)name};
    return bsearch(&key, archive->members.items, archive->members.count, sizeof key, by_name);
}

qd_status qd_archive_extract(const qd_archive *archive, const qd_member *member, qd_region *contents, qd_error *err)
{
    if (member->zipped)
        return qd_spill_unless_stored(&archive->file, member->zipped, contents, err);
    if (!archive->folder)
        return qd_region_share(&archive->file, member->offset, member->bytes, contents, err);
    *contents = QD_NO_REGION;
    char path[PATH_MAX];
    QD_TRY(qd_path_format(path, err, "%s/%s", archive->folder, member->name));
    return qd_region_open(path, "the file", contents, err);
}

qd_status qd_archive_peek(const qd_archive *archive, const qd_member *member, void *data, size_t bytes, qd_error *err)
{
    if (member->zipped) {
        qd_zip_cursor *cursor;
        QD_TRY(qd_zip_cursor_create(&archive->file, member->zipped, &cursor, err));
        qd_status status = qd_zip_read(cursor, 0, data, bytes, err);
        qd_zip_cursor_destroy(cursor);
        return status;
    }
    qd_region contents;
    qd_status status = qd_archive_extract(archive, member, &contents, err);
    if (status == QD_OK)
        status = qd_region_read(&contents, 0, data, bytes, err);
    qd_region_close(&contents);
    return status;
}
