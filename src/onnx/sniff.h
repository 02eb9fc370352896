/* Recognising the files that people take for an ONNX model. */
#ifndef QD_ONNX_SNIFF_H
#define QD_ONNX_SNIFF_H

#include "archive/region.h"

/* What the file looks like and what to do about it, to follow "it looks like"; NULL if it is nothing familiar.
 * Ask only once the file has failed to load. */
const char *qd_sniff_non_model(const qd_mapping *file);

#endif
