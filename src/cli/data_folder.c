#include "cli/data_folder.h"

#include "base/numbers.h"
#include "data/collection.h"

enum {
    PIECE_BYTES = 64 << 10
};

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

static qd_status digest_tar(const qd_tar_view *tar, qd_digest *digest, qd_error *err)
{
    qd_hasher hasher;
    qd_hasher_init(&hasher);
    uint8_t piece[PIECE_BYTES];
    for (uint64_t done = 0; done < qd_tar_view_bytes(tar); done += sizeof piece) {
        size_t bytes = QD_MIN(qd_tar_view_bytes(tar) - done, sizeof piece);
        QD_TRY(qd_tar_view_read(tar, done, piece, bytes, err));
        qd_hasher_update(&hasher, piece, bytes);
    }
    *digest = qd_hasher_finish(&hasher);
    return QD_OK;
}

qd_status qd_data_folder_digest(const char *path, qd_digest *digest, qd_error *err)
{
    qd_tar_view tar = {0};
    qd_status status = qd_data_folder_view(path, &tar, err);
    if (status == QD_OK)
        status = digest_tar(&tar, digest, err);
    qd_tar_view_deinit(&tar);
    return status;
}
