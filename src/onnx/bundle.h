/* The files that make up a model: its own, and those of its external data, in a folder or in an archive. */
#ifndef QD_ONNX_BUNDLE_H
#define QD_ONNX_BUNDLE_H

#include "archive/archive.h"
#include "onnx/onnx.h"

/* With only `model` set, it stands for a file that can have no external data. */
typedef struct qd_bundle {
    qd_mapping model;
    uint64_t bytes;      /* Of the files that have been mapped. */
    uint64_t read_bytes; /* Of external tensors that could not simply be pointed at. */

    qd_onnx_source source;
    qd_archive *archive;
    const char *folder; /* The model's, on the disk or in the archive: empty, or ending in '/'. */
    qd_arena arena;
    qd_map files_by_path;
    QD_LIST(qd_buffer *) buffers;
} qd_bundle;

/* Maps the model. Deinit the bundle even on failure. */
qd_status qd_bundle_init(qd_bundle *bundle, const qd_onnx_source *source, qd_error *err);
void qd_bundle_deinit(qd_bundle *bundle);

/* Maps a file that the model names, once. It refuses a path that leaves the model's folder and, unless the source
 * opens its own files, any link. */
qd_status qd_bundle_map(qd_bundle *bundle, const char *location, const qd_mapping **file, qd_error *err);

/* NULL unless the files mapped so far make the model too big to hold. */
const qd_stash *qd_bundle_stash(const qd_bundle *bundle);

/* Gives a tensor that has its type and shape the elements that lie in one of those files, unaligned. */
qd_status qd_bundle_realign(const qd_bundle *bundle, const qd_mapping *elements, qd_tensor *tensor, qd_error *err);

#endif
