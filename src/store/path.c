#include "store/path.h"

#include <ftw.h>
#include <stdio.h>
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

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk)
{
    (void)facts;
    (void)kind;
    (void)walk;
    remove(path);
    return 0;
}

void qd_local_path_remove(qd_local_path *path)
{
    const int open_folders = 8;
    if (path->text[0])
        nftw(path->text, remove_entry, open_folders, FTW_DEPTH | FTW_PHYS);
    path->text[0] = '\0';
}

qd_status qd_local_path_check_writable(const qd_local_path *folder, qd_error *err)
{
    qd_local_path inside;
    QD_TRY(qd_local_path_join(&inside, folder->text, ".", err));
    return access(inside.text, W_OK) == 0 ? QD_OK : qd_fail_errno(err, "cannot write in %s", folder->text);
}
