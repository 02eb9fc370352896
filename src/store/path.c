#include "store/path.h"

#include <ftw.h>
#include <stdio.h>

qd_status qd_local_path_join(qd_local_path *path, const char *folder, const char *name, qd_error *err)
{
    if (snprintf(path->text, sizeof path->text, "%s/%s", folder, name) < (int)sizeof path->text)
        return QD_OK;
    path->text[0] = '\0';
    return qd_fail(err, QD_IO_ERROR, "the path %.80s... is too long", folder);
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
