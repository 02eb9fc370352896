/* Getting a job's inputs to the service. Each function sends the file unless the service has it, and gives its id. */
#ifndef QD_CLI_REMOTE_UPLOAD_H
#define QD_CLI_REMOTE_UPLOAD_H

#include "base/digest.h"
#include "cli/remote/link.h"
#include "onnx/onnx.h"

/* A model with data files beside it goes as a tar, which takes no room on the disk. */
qd_status qd_upload_model(qd_link *link, qd_onnx_source source, qd_digest *id, qd_error *err);

/* So does a folder. */
qd_status qd_upload_dataset(qd_link *link, const char *path, qd_digest *id, qd_error *err);

#endif
