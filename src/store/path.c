#include "store/path.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdalign.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

qd_status qd_local_path_join(qd_local_path *path, const char *folder, const char *name, qd_error *err)
{
    qd_status status = qd_path_format(path->text, err, "%s/%s", folder, name);
    /* Cut short, it could be the path of something that must not be removed. */
    if (status != QD_OK)
        path->text[0] = '\0';
    return status;
}

/* nftw and opendir allocate, and this must also clear up after memory has run out. */
static void remove_tree(int parent, const char *name)
{
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || unlinkat(parent, name, 0) == 0)
        return;
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        return;
    alignas(struct dirent64) char entries[4 * sizeof(struct dirent64)];
    for (ssize_t bytes; (bytes = getdents64(folder, entries, sizeof entries)) > 0;) {
        for (const char *next = entries; next < entries + bytes;) {
            const struct dirent64 *entry = (const struct dirent64 *)next;
            remove_tree(folder, entry->d_name);
            next += entry->d_reclen;
        }
    }
    close(folder);
    unlinkat(parent, name, AT_REMOVEDIR);
}

void qd_local_path_remove(qd_local_path *path)
{
    if (path->text[0])
        remove_tree(AT_FDCWD, path->text);
    path->text[0] = '\0';
}

qd_status qd_local_path_check_writable(const qd_local_path *folder, qd_error *err)
{
    qd_local_path inside;
    QD_TRY(qd_local_path_join(&inside, folder->text, ".", err));
    return access(inside.text, W_OK) == 0 ? QD_OK : qd_fail_errno(err, "cannot write in %s", folder->text);
}
