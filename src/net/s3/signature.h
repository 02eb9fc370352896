/* AWS Signature Version 4. libcurl has one too, but before 8.13 it signs several things wrongly. */
#ifndef QD_NET_S3_SIGNATURE_H
#define QD_NET_S3_SIGNATURE_H

#include <time.h>

#include "base/digest.h"
#include "net/s3/address.h"
#include "net/s3/credentials.h"

enum {
    QD_S3_MOST_SIGNED_HEADERS = 5
};

/* What a signature vouches for. */
typedef struct qd_s3_signed {
    const char *method;
    qd_s3_address address;
    const char *query; /* Encoded, and sorted by name, with "=" after each name; or "". */
    qd_digest payload;
    const char *region;
    time_t moment;
} qd_s3_signed;

/* Gives the headers to send, with Authorization first. Those that it does not need are NULL. */
qd_status qd_s3_sign(const qd_s3_signed *request, const qd_s3_credentials *credentials, qd_arena *arena,
                     const char *headers[QD_S3_MOST_SIGNED_HEADERS], qd_error *err);

#endif
