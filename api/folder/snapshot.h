/* Reading a model from a folder that others write in. Its files are copied first: a mapped file that is overwritten
 * would change the weights of a running model, and one that is cut short would end the process. */
#ifndef QD_API_FOLDER_SNAPSHOT_H
#define QD_API_FOLDER_SNAPSHOT_H

#include "base/memory.h"
#include "graph/graph.h"

/* The files that were read, as they were then. Zero it to start. */
typedef QD_LIST(struct qd_stamp) qd_stamps;

void qd_stamps_deinit(qd_stamps *stamps);

/* Whether each path still leads to the same file, unchanged. */
bool qd_stamps_hold(const qd_stamps *stamps);

/* Reads a model and its external data as they all were at one moment. Links are followed, but a file that is not under
 * `root` is QD_INVALID_MODEL. Files that keep changing are QD_UNAVAILABLE. Deinit the stamps even on failure. */
qd_status qd_snapshot_read(const char *root, const char *path, qd_graph **graph, qd_stamps *stamps, qd_error *err);

#endif
