/* How a callback proves where it came from: HMAC-SHA256 over its timestamp, a dot and its body. */
#ifndef QD_WORKER_SIGNATURE_H
#define QD_WORKER_SIGNATURE_H

#include "store/records.h"

typedef struct qd_secret {
    char bytes[1024];
    size_t count;
} qd_secret;

/* The bytes of a file, less the white space at their end. It is QD_INVALID_REQUEST if they are none, or too many. */
qd_status qd_secret_read(const char *path, qd_secret *secret, qd_error *err);

/* That of the file or, if `path` is NULL, the store's own. */
qd_status qd_secret_get(const char *path, qd_records *records, qd_secret *secret, qd_error *err);

/* Two headers, "Name: value" each. */
typedef struct qd_signature {
    char timestamp[48];
    char digest[96];
} qd_signature;

qd_signature qd_sign(const qd_secret *secret, qd_timestamp moment, const char *body);

#endif
