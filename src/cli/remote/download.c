#include "cli/remote/download.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "archive/archive.h"
#include "base/digest.h"
#include "onnx/onnx.h"

typedef struct download {
    qd_link *link;
    const char *output_path;
    qd_new_file file;
    qd_hasher hasher;
    double bytes;
} download;

static qd_status take_piece(void *context, const char *data, size_t bytes, qd_error *err)
{
    download *self = context;
    qd_file_append(&self->file, data, bytes);
    qd_hasher_update(&self->hasher, data, bytes);
    self->bytes += (double)bytes;
    const char *length = qd_http_header(self->link->http, "Content-Length");
    qd_bar_draw(&self->link->bar, "download", length ? self->bytes / fmax(strtod(length, NULL), 1) : 0);
    return qd_file_flush(&self->file, err);
}

static qd_status try_to_fetch(download *self, const char *path, qd_error *err)
{
    qd_file_abandon(&self->file);
    QD_TRY(qd_file_begin(&self->file, self->output_path, err));
    qd_hasher_init(&self->hasher);
    self->bytes = 0;
    return qd_link_try(self->link, &(qd_link_call){"GET", path, .sink = take_piece, .context = self}, NULL, err);
}

static qd_status fetch(download *self, const char *id, qd_error *err)
{
    char path[PATH_MAX];
    QD_TRY(qd_path_format(path, err, "/models/%s/file", id));
    qd_status status;
    do
        status = try_to_fetch(self, path, err);
    while (qd_link_recovers(self->link, status, err));
    QD_TRY(status);
    qd_digest found = qd_hasher_finish(&self->hasher);
    if (strcmp(found.hex, id) != 0)
        return qd_fail(err, QD_DAMAGED, "the download is damaged: its SHA-256 is %s, not %s", found.hex, id);
    return QD_OK;
}

static qd_status install(download *self, qd_error *err)
{
    qd_region fetched;
    qd_status status = qd_region_open(self->file.temporary, "the download", &fetched, err);
    bool is_tar = status == QD_OK && qd_archive_kind_of(&fetched) == QD_ARCHIVE_TAR;
    qd_region_close(&fetched);
    QD_TRY(status);
    return is_tar ? qd_onnx_unpack(self->file.temporary, self->output_path, err)
                  : qd_file_commit(&self->file, QD_NO_SYNC, err);
}

qd_status qd_download_model(qd_link *link, const char *id, const char *output_path, qd_error *err)
{
    download self = {.link = link, .output_path = output_path};
    qd_status status = fetch(&self, id, err);
    if (status == QD_OK)
        status = install(&self, err);
    qd_file_abandon(&self.file);
    return status;
}
