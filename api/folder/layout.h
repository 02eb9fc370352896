/* Where a name's model lies in the folder of --models. The first of these that is there counts:
 *
 *     NAME/VERSION/model.onnx    the highest version, unless one is asked for
 *     NAME/model.onnx
 *     NAME.onnx
 *
 * A folder's only .onnx file stands for its model.onnx, and so does model.onnx/model.onnx. Last, the root itself stands
 * for the folder of `root_name`. Each call looks at the disk anew, and follows links. Safe from any thread. */
#ifndef QD_API_FOLDER_LAYOUT_H
#define QD_API_FOLDER_LAYOUT_H

#include "store/path.h"
#include "store/records.h"

typedef struct qd_layout {
    const char *root;
    const char *root_name; /* May be NULL. */
} qd_layout;

typedef struct qd_placement {
    qd_local_path file;
    int64_t version;    /* 0 if the model has none. */
    qd_local_path home; /* With a version: the folder of all the versions. */
} qd_placement;

/* Version 0 is the current one. What is not there, or is no valid name, is QD_NOT_FOUND. */
qd_status qd_layout_find(qd_layout layout, const char *name, int64_t version, qd_placement *found, qd_error *err);

/* Visits the versions of a model that has some, from the lowest, in records that hold only the number. */
qd_status qd_layout_history(const qd_placement *found, qd_name_visitor *visit, void *context, qd_error *err);

typedef void qd_placement_visitor(void *context, const char *name, const qd_placement *current);

/* Visits each model. Fails if the root cannot be read. */
qd_status qd_layout_list(qd_layout layout, qd_placement_visitor *visit, void *context, qd_error *err);

#endif
