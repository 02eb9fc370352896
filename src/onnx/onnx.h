/* ONNX files to graphs and back. */
#ifndef QD_ONNX_ONNX_H
#define QD_ONNX_ONNX_H

#include "archive/region.h"
#include "base/file.h"
#include "base/stash.h"
#include "graph/graph.h"

/* Reading */

/* Where a model is, and where its external data may be. */
typedef struct qd_onnx_source {
    const char *path; /* An .onnx file, or a tar or zip of one and its data. */
    /* Whether the folder of an .onnx file is its owner's, and may be searched for its data. Never so of an upload. */
    bool data_is_beside;
    const char *data_path;  /* If set, the file to read in place of any that the model names. */
    const char *outputs[4]; /* Files that the caller will replace, which must not be the model's data; or NULL. */
    /* Whether the model's inputs and outputs may have small types, which only a file of one tensor can carry. */
    bool allows_small_ports;
    /* If set, a model whose files are larger than `most_held_bytes` is too big to hold, and gets this stash. */
    const qd_stash *stash;
    uint64_t most_held_bytes;
    bool is_only_checked; /* It will not be run, so large float weights that would need a copy may read as zeros. */
    /* If set, it is told once of each data file, by its tidy path from the model's folder. */
    qd_status (*on_data_file)(void *context, const char *location, const qd_mapping *file, qd_error *err);
    /* If set, it opens the model and the data beside it, by rules of its own. The region is closed even on failure. */
    qd_status (*open)(void *context, const char *path, qd_region *file, qd_error *err);
    void *context;
} qd_onnx_source;

/* Reads a model into a sorted graph. Weights stay in the mapped files where their alignment allows.
 * Functions are inlined, Constant nodes become constants, and weights that are also listed as inputs are not inputs.
 * It checks the file's structure, not its operators. Messages call the file "the model", not by its path.
 * `*bytes`, unless it is NULL, gets the size of the model and its data files, unpacked. */
qd_status qd_onnx_read(const qd_onnx_source *source, qd_graph **graph, uint64_t *bytes, qd_error *err);

/* The same, for a file or archive that must be complete in itself. */
qd_status qd_onnx_load(const char *path, qd_graph **graph, qd_error *err);

/* Writing. The same graph always gives the same bytes. */

#define QD_DATA_SUFFIX ".data"

typedef enum qd_external_data {
    QD_EXTERNAL_DATA_AUTO, /* Past 2 GB. */
    QD_EXTERNAL_DATA_ALWAYS,
    QD_EXTERNAL_DATA_NEVER,
} qd_external_data;

typedef struct qd_onnx_target {
    const char *path;
    qd_external_data external_data;
    /* If so, external data goes to PATH.data. If not, PATH is then a tar of model.onnx and model.onnx.data. */
    bool data_is_beside;
} qd_onnx_target;

/* A model that has been written, but has not yet replaced anything. Zero it to start. */
typedef struct qd_onnx_draft {
    qd_new_file model;
    qd_new_file data; /* Zeroed unless there is data beside the model. */
    uint64_t bytes;   /* Of the model and its data, less any tar's own. */
} qd_onnx_draft;

/* Deinit the draft even on failure. That removes its files, unless they have been committed. */
qd_status qd_onnx_draft_write(qd_onnx_draft *draft, const qd_graph *graph, const qd_onnx_target *target, qd_error *err);
qd_status qd_onnx_draft_commit(qd_onnx_draft *draft, qd_error *err);
void qd_onnx_draft_deinit(qd_onnx_draft *draft);

/* For reading it back before it is committed. */
qd_onnx_source qd_onnx_draft_source(const qd_onnx_draft *draft);

/* All the steps at once, with data beside the model if it is past 2 GB. */
qd_status qd_onnx_save(const qd_graph *graph, const char *path, qd_error *err);

/* Turns a tar that a draft wrote into the two files that it would have written to `path`, with its data beside. */
qd_status qd_onnx_unpack(const char *tar_path, const char *path, qd_error *err);

/* Single tensors */

/* A file that holds one TensorProto, as in ONNX's test_data_set folders. The caller deinits the tensor. */
qd_status qd_onnx_load_tensor(const char *path, qd_tensor *tensor, qd_error *err);

/* Likewise for a mapped file. The tensor's name, which may be empty, goes in `arena`. */
qd_status qd_onnx_read_tensor(const qd_mapping *file, qd_arena *arena, qd_tensor *tensor, const char **name,
                              qd_error *err);

qd_status qd_onnx_save_tensor(const qd_tensor *tensor, const char *name, const char *path, qd_error *err);

#endif
