#include "archive/folder.h"

#include <errno.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>

static qd_status add_file(qd_archive *archive, const char *name, uint64_t bytes, qd_error *err)
{
    qd_member member = {qd_arena_strdup(&archive->arena, name), QD_MEMBER_FILE, .bytes = bytes};
    return member.name && qd_list_push(&archive->members, member) ? QD_OK : qd_fail_memory(err);
}

static qd_status visit(qd_archive *archive, const FTSENT *entry, qd_error *err)
{
    const char *name = entry->fts_path + strlen(archive->folder);
    name += strspn(name, "/");
    switch (entry->fts_info) {
    case FTS_D:
    case FTS_DP:
        return QD_OK;
    case FTS_F:
        return add_file(archive, name, (uint64_t)entry->fts_statp->st_size, err);
    case FTS_DC:
        return qd_fail(err, QD_INVALID_DATA, "'%s' is a link to a folder above it; remove the link", name);
    case FTS_SLNONE:
        return qd_fail(err, QD_INVALID_DATA, "'%s' is a link to a file that is not there", name);
    case FTS_DEFAULT:
        return qd_fail(err, QD_INVALID_DATA, "'%s' is a device, a pipe or a socket; move it out of the folder", name);
    default:
        errno = entry->fts_errno;
        return qd_fail_errno(err, "cannot read %s", entry->fts_path);
    }
}

static qd_status walk(qd_archive *archive, FTS *tree, qd_error *err)
{
    for (;;) {
        errno = 0;
        FTSENT *entry = fts_read(tree);
        if (!entry)
            return errno == 0 ? QD_OK : qd_fail_errno(err, "cannot read %s", archive->folder);
        if (entry->fts_level > FTS_ROOTLEVEL && entry->fts_name[0] == '.')
            fts_set(tree, entry, FTS_SKIP);
        else
            QD_TRY(visit(archive, entry, err));
    }
}

qd_status qd_folder_list(qd_archive *archive, qd_error *err)
{
    FTS *tree = fts_open((char *[]){archive->folder, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    if (!tree)
        return qd_fail_errno(err, "cannot read %s", archive->folder);
    qd_status status = walk(archive, tree, err);
    fts_close(tree);
    return status;
}
