#include "cli/data_folder.h"

#include "data/collection.h"
#include "net/body.h"

qd_status qd_data_folder_view(const char *path, qd_tar_view *tar, qd_error *err)
{
    qd_collection *files;
    QD_TRY_IN(qd_collection_open_folder(path, &files, err), err, "%s", path);
    qd_status status = QD_OK;
    for (size_t i = 0; i < files->count && status == QD_OK; i++)
        status = qd_tar_view_add_file(tar, path, files->members[i].name, files->members[i].bytes, err);
    qd_collection_destroy(files);
    return status;
}

qd_status qd_data_folder_digest(const char *path, qd_digest *digest, qd_error *err)
{
    qd_tar_view tar = {0};
    qd_status status = qd_data_folder_view(path, &tar, err);
    if (status == QD_OK)
        status = qd_http_body_digest(qd_http_body_of_tar(&tar), digest, err);
    qd_tar_view_deinit(&tar);
    return status;
}
