/* The pass over a file's wire bytes that makes them safe to unpack (wire.h). */
#ifndef QD_ONNX_SCAN_H
#define QD_ONNX_SCAN_H

#include <protobuf-c/protobuf-c.h>

#include "archive/region.h"
#include "base/memory.h"

typedef QD_LIST(uint8_t) qd_skeleton;

/* Checks that the file is a well-formed message of `type`, of bounded depth and size, with no NUL in a string.
 * Appends to `skeleton` a copy in which the contents of each raw_data are a ProtobufCBinaryData that points into the
 * file. The caller frees the skeleton, even on failure. */
qd_status qd_scan(const qd_mapping *file, const ProtobufCMessageDescriptor *type, const char *noun,
                  qd_skeleton *skeleton, qd_error *err);

#endif
