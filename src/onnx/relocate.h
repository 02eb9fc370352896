/* Giving a model's one data file another name. */
#ifndef QD_ONNX_RELOCATE_H
#define QD_ONNX_RELOCATE_H

#include "archive/region.h"
#include "base/file.h"

/* Appends the model to `file`, with `location` as that of all its external data. Of a model that quantd wrote, no other
 * byte changes but the lengths. */
qd_status qd_relocate_data(const qd_mapping *model, const char *location, qd_new_file *file, qd_error *err);

#endif
